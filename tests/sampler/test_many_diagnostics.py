"""Diagnostics of many weights: equal to ArviZ's, and judged with their number in mind."""

import numpy as np
import pytest
from scipy import signal

from ggdbayes._sampler import arviz_adapter
from ggdbayes._sampler.diagnostics import diagnose


def chains(correlation, count, draws=1000):
    noise = np.random.default_rng(0).normal(size=(4, draws + 100, count))
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)[:, 100:]


def judge(values):
    return diagnose({"coef": values}, [str(j) for j in range(values.shape[-1])], np.zeros(1))


@pytest.mark.arviz
@pytest.mark.parametrize("draws", [8, 11, 301])
def test_batched_diagnostics_equal_arviz(monkeypatch, draws):
    values = np.concatenate([chains(r, 8, draws) for r in (-0.7, 0, 0.6, 0.99)], axis=-1)
    values[..., 0], values[..., 1] = values[..., 0].round(), values[..., 1] > 1
    values[0, :, 2] += 3
    expected = arviz_adapter.convergence_table(values)
    monkeypatch.setattr(arviz_adapter, "MOST_LOOPED", 0)
    for name, found in arviz_adapter.convergence_table(values).items():
        np.testing.assert_allclose(found, expected[name], rtol=1e-9, err_msg=name)


def test_chance_passes_among_many_weights_and_an_unmixed_weight_does_not():
    values = chains(0.55, 2000)
    sound = judge(values)
    assert sound.max_rhat > 1.01 and sound.ok
    worst = int(sound.r_hat.argmax())
    assert not judge(values[..., [worst]]).ok
    values[0, :, 7] += 0.7
    assert "FAILED" in judge(values).verdict


def test_many_slightly_unmixed_weights_fail():
    values = chains(0, 300)
    values[0, :, :10] *= 1.3
    found = judge(values)
    assert found.max_rhat < 1.02 and found.min_ess_bulk > 400 and "limit 1.01)" in found.verdict
