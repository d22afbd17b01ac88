"""`tight` with and without a full covariance, on the matrices of certificates.py."""

import time

from certificates import DELTA, REFERENCE, prepared
from common import load, parser, print_header, print_row

import ggdbayes as gb


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=list(REFERENCE))
    arguments.add_argument("--only-correlated", action="store_true", help="skip the plain bound")
    args = arguments.parse_args()
    options = {"method": "tight", "delta": DELTA, "standardize": False, "progress": False}
    print_header("data", "tight", "correlated", "prior q", "weights correlated", "CPU seconds")
    for name in args.sets:
        X, y = load(args.data, name)
        X = prepared(name, X)
        plain = "" if args.only_correlated else gb.certify(X, y, **options).gibbs_bound
        start = time.process_time()
        c = gb.certify(X, y, correlated=True, **options)
        seconds, joint = round(time.process_time() - start), c.model.correlation
        count = f"{len(joint.support) if joint else 0} of {len(c.weights)}"
        print_row(name, plain, c.gibbs_bound, float(c.model.prior.q[0]), count, seconds)


if __name__ == "__main__":
    main()
