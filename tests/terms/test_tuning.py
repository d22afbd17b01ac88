import numpy as np
import pytest

import ggdbayes as gb


@pytest.mark.parametrize("q", [0.5, 1.0])
def test_tuning_beats_a_grid_of_widths_and_shapes(wdbc, q):
    X, y = wdbc
    loc, prior = gb.fit_map(X, y, q=q, lam=2, fit_intercept=False).coef, gb.GGD(q=q, lam=2)

    def estimate(Q):
        error, kl = gb.gibbs_error(X, y, Q, method="clt"), gb.kl(Q, prior, method="bound")
        return gb.pac_bayes_bound(error.value, kl.value, len(y))

    tuned = gb.tune_pac_posterior(X, y, loc, prior)
    rivals = [gb.GGD(loc, q=s, lam=v) for s in (0.4, 0.5, 0.7, 1, 2) for v in np.geomspace(1, 8, 9)]
    assert estimate(tuned) <= min(map(estimate, rivals)) + 1e-6
    assert np.array_equal(tuned.loc, loc)
    assert np.all(tuned.q <= 2)


def test_tuning_refuses_a_prior_for_which_eq_4_is_false(toy):
    with pytest.raises(gb.InputError, match="q ≤ 1"):
        gb.tune_pac_posterior(*toy, [1.0], gb.GGD(q=2, lam=1))
