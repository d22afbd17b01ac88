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


def test_the_gallery_has_six_programs():
    assert len(PROGRAMS) == 6


def test_the_papers_model_is_the_built_in_one(toy):
    X, y = toy[0], (toy[1] > 0).astype(int)
    copy = runpy.run_path(str(PROGRAMS[0].with_name("lq_logistic.py")))["model"]
    models = copy, reparam(partial(gb.logistic_model, q=0.5, lam=2.0), {"coef": gb.GGDReparam()})
    point = {"coef_base": np.array([0.7]), "intercept": -0.3}
    ours, theirs = jax.jit(lambda: [log_density(m, (X, y), {}, point)[0] for m in models])()
    assert float(ours) == pytest.approx(float(theirs), rel=1e-6)
