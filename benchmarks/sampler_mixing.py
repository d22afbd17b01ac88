"""Diagnostics of `sample_posterior` at its defaults, over q and over kinds of data.

The data are wdbc (tall), the first 200 genes of colon (wide), the 150 commonest words in 1000 of
the SMS messages (sparse, 0/1), and 100 simulated rows of 5 features (separable).
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
from common import load, parser, print_header, print_row, standardised

import ggdbayes as gb


def data_sets(folder: Path) -> dict[str, tuple[Any, np.ndarray]]:
    (wdbc, tumour), (colon, tissue), (sms, spam) = (
        load(folder, name) for name in ("wdbc", "colon", "sms_spam")
    )
    words = (sms[:1000] > 0).astype(float)
    simulated = np.random.default_rng(0).normal(size=(100, 5))
    return {
        "tall": (standardised(wdbc), tumour),
        "wide": (standardised(colon)[:, :200], tissue),
        "sparse": (words[:, np.argsort(-words.sum(axis=0), kind="stable")[:150]], spam[:1000]),
        "separable": (simulated, simulated[:, 0] > simulated[:, 1]),
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--kinds", nargs="+", default=["tall", "wide", "sparse", "separable"])
    # Each lam makes the prior's median |w| about 0.5 to 3.
    options.add_argument("--priors", nargs="+", default=["0.2,4", "0.5,2", "1,1", "2,0.5"])
    args = options.parse_args()
    sets = data_sets(args.data)
    print_header("Data", "q", "lam", "CPU seconds", "R-hat", "Least ESS", "Divergences", "Passed")
    for kind in args.kinds:
        for q, lam in (map(float, prior.split(",")) for prior in args.priors):
            start = time.process_time()
            posterior = gb.sample_posterior(*sets[kind], q=q, lam=lam, progress=False)
            seconds, found = round(time.process_time() - start), posterior.diagnostics
            least = round(min(found.min_ess_bulk, found.min_ess_tail))
            rhat = f"{found.max_rhat:.4f}"
            print_row(kind, q, lam, seconds, rhat, least, found.divergences, found.ok)


if __name__ == "__main__":
    main()
