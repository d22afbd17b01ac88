"""Time the exact KL and Gibbs error, and set them against sampling to ±1e-4.

Times are CPU seconds on one thread. The cost of sampling is extrapolated from a short run, for
two 95% intervals. The rigorous one counts binomial trials, by the faster of two samplers. The
approximate one is ±1.96 standard errors of the mean over draws that are scored on every row.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from common import load, parser, print_header, print_row, standardised
from scipy import sparse
from threadpoolctl import threadpool_limits

import ggdbayes as gb

NAMES = ["leukemia", "sms_spam", "wdbc", "adult", "mnist_1v7"]
PRIOR_Q = 0.25
DRAWS_PER_VARIANCE = (1.96 / 1e-4) ** 2
TRIAL_ENTRIES = 20_000_000  # About a second of sampling.


def timed(
    call: Callable[..., Any], *args: Any, repeats: int = 3, **kwargs: Any
) -> tuple[Any, float]:
    """The result, and the least of a few CPU times."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = call(*args, **kwargs)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def row_trials(X: Any, y: np.ndarray, Q: Any, trials: int) -> float:
    """The other way to sample: each trial draws a row, and weights for its non-zeros only."""
    rng = np.random.default_rng(0)
    rows = rng.integers(len(y), size=trials)
    part = X[rows]
    q, scale = Q.q.flat[0], Q.scale.flat[0]
    noise = rng.uniform(-scale, scale, part.nnz) * rng.standard_gamma(1 + 1 / q, part.nnz) ** (
        1 / q
    )
    part.data *= Q.loc[part.indices] + noise
    return float(np.mean(y[rows] * part.sum(axis=1) <= 0))


def gibbs_row(name: str, X: Any, y: np.ndarray) -> None:
    """Q is the one that the paper's method tunes for its certificate."""
    certificate = gb.certify(
        X, y, method="paper", prior_q=[PRIOR_Q], standardize=False, progress=False
    )
    X, Q = certificate.transform(X), certificate.posterior
    exact, seconds = timed(gb.gibbs_error, X, y, Q, progress=False)
    sampled, sampling = timed(
        gb.gibbs_error, X, y, Q, method="sampled", draws=4000, progress=False, repeats=1
    )
    approximate = sampling * DRAWS_PER_VARIANCE * sampled.standard_error**2
    entries = sparse.csr_array(X)
    trials = TRIAL_ENTRIES * len(y) // entries.nnz
    trial_seconds = timed(row_trials, entries, y, Q, trials, repeats=1)[1] / trials
    trial_seconds = min(trial_seconds, sampling / sampled.draws)
    rigorous = trial_seconds * DRAWS_PER_VARIANCE * exact.value * (1 - exact.value)
    print_row(
        name,
        f"{X.shape[0]} × {X.shape[1] - 1}",
        exact.value,
        f"{exact.numerical_error:.0e}",
        f"{(sampled.value - exact.value) / sampled.standard_error:+.1f}",
        f"{seconds:.3f}",
        *(f"{cost:.1f} ({cost / seconds:.1f}×)" for cost in (rigorous, approximate)),
    )


def kl_rows() -> None:
    rng = np.random.default_rng(0)
    P = gb.GGD(q=0.5, lam=2)
    for coordinates, moved, gaussian in [
        (10**6, 100, False),
        (5000, 5000, True),
        (5000, 5000, False),
    ]:
        loc, q, lam = np.zeros(coordinates), np.full(coordinates, 0.5), np.full(coordinates, 2.0)
        loc[:moved], lam[:moved] = rng.normal(size=moved), rng.uniform(1, 5, moved)
        q[:moved] = 2 if gaussian else rng.uniform(0.2, 2, moved)
        seconds = timed(gb.kl, gb.GGD(loc, q=q, lam=lam), P)[1]
        print_row(coordinates, moved, "2" if gaussian else "each its own", f"{seconds:.3f}")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--names", nargs="+", default=NAMES)
    options = arguments.parse_args()
    print_header("Coordinates", "That differ from the prior", "Their q", "Seconds")
    kl_rows()
    print()
    print_header(
        "Data",
        "n × m",
        "Exact error",
        "Stated error",
        "Sampled − exact, in MCSE",
        "Exact, s",
        "Rigorous ±1e-4, s",
        "Approximate ±1e-4, s",
    )
    for name in options.names:
        X, y = load(options.data, name)
        gibbs_row(name, X if sparse.issparse(X) else standardised(X), y)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
