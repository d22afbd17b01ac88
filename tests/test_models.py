"""The gallery's programs run as scripts, and recover the weights that they simulate."""

import runpy
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from numpyro.handlers import reparam
from numpyro.infer.util import log_density

import ggdbayes as gb
from ggdbayes._sampler.model import normal_model

PROGRAMS = sorted((Path(__file__).parents[1] / "models").glob("*.py"))


@pytest.fixture(autouse=True)
def quick_compile():
    """These runs are short, so optimising their code would take longer than it saves."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program_runs_and_recovers_its_truth(path, capsys):
    names = runpy.run_path(str(path), run_name="__main__")
    assert "Use it" in names["__doc__"]
    assert "coef[0" in capsys.readouterr().out
    coef, truth = np.asarray(names["mcmc"].get_samples()["coef"]), names["truth"]
    assert np.all(np.abs(coef.mean(axis=0) - truth) < 3.5 * coef.std(axis=0))
    assert np.all(coef.std(axis=0) < np.abs(truth).max() / 2)
    assert np.mean(names["mcmc"].get_extra_fields()["diverging"]) <= 0.01


def test_the_gallery_has_seven_programs():
    assert len(PROGRAMS) == 7


def test_the_papers_model_is_the_built_in_one(toy):
    X, y = toy[0], (toy[1] > 0).astype(int)
    copy = runpy.run_path(str(PROGRAMS[0].with_name("lq_logistic.py")))["model"]
    models = copy, reparam(partial(gb.logistic_model, q=0.5, lam=2.0), {"coef": gb.GGDReparam()})
    point = {"coef_base": np.array([0.7]), "intercept": -0.3}
    ours, theirs = jax.jit(lambda: [log_density(m, (X, y), {}, point)[0] for m in models])()
    assert float(ours) == pytest.approx(float(theirs), rel=1e-6)


def test_the_default_sparse_prior_is_that_of_sample_posterior():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 200)), np.arange(8) % 2
    prior = gb.sample_posterior(X, y, chains=1, draws=4, warmup=1, progress=False).prior
    copy = runpy.run_path(str(PROGRAMS[0].with_name("default_sparse_prior.py")))["model"]

    @jax.jit
    def gap(q, norm, coef_base):
        point = {"q": q, "coef_base": coef_base, "intercept": -0.3}
        ours, sites = log_density(copy, (X, y), {}, point | {"norm": norm})
        lam = sites["lam"]["value"]
        arguments = X, y, prior.q, prior.lam, prior.intercept
        theirs, _ = log_density(normal_model, arguments, {}, point | {"lam": lam})
        # One samples the norm and the other lam, which is proportional to norm^(−q).
        return ours - theirs - jax.numpy.log(q * lam / norm)

    with jax.enable_x64(True):
        for q in (0.0201, 0.05, 0.2, 0.7, 1.99):
            for norm in (0.2, 3.0, 50.0):
                # The package lets neighbouring ranks share a quantile, which moves the fifth digit.
                assert abs(gap(q, norm, rng.normal(size=200))) < 1e-4, (q, norm)
