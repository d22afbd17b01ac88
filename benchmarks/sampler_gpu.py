"""Vectorised chains on JAX's default device, beside untuned NUTS and a run on the CPU.

q = 0.5 and no intercept. Each run is a fresh process, timed from launch to exit. Without a GPU it
still runs, slowly; try --sets wdbc --chains 4.
"""

import sys

from common import load, parser, standardised
from sampler import disagreement, print_columns, report, run_workers

CASES = {"colon": (5.0, 128), "mnist_4v9": (3.0, 64), "wdbc": (2.0, 128)}  # lam and chains.
LENGTH = {"warmup": 300, "draws": 200}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=list(CASES), default=["colon", "mnist_4v9"])
    options.add_argument("--chains", type=int, help="instead of each set's own number")
    args = options.parse_args()
    print_columns()
    notes = []
    for name in args.sets:
        X, y = load(args.data, name)
        data = (X / 255 if name.startswith("mnist") else standardised(X), y)
        lam, chains = CASES[name]
        run = LENGTH | {"q": 0.5, "lam": lam, "chains": args.chains or chains, "seed": 0}
        on_cpu = run | {"sampler": "ggdbayes", "chains": 4, "warmup": 100, "seed": 1}
        plans = {
            "ggdbayes, vectorised": (run | {"sampler": "ggdbayes", "vectorized": True}, {}),
            "untuned NUTS, vectorised": (run | {"sampler": "untuned_nuts"}, {}),
            "ggdbayes, 4 CPU chains": (on_cpu, {"JAX_PLATFORMS": "cpu"}),
        }
        results, rates = [], []
        for label, (plan, env) in plans.items():
            results.append(run_workers(sys.executable, data, [plan], env))
            rates.append(report(name, label, results[-1][0], results[-1][2])[0])
        notes.append(
            f"{name}: {rates[0] / rates[1]:.1f} times untuned NUTS in least ESS a second; means "
            f"differ from the CPU's by at most {disagreement(results[0], results[2]):.1f} "
            "standard errors."
        )
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
