"""Measure where the paper's eqs. (3) and (4) can be trusted: tables, and a picture for each kind
of data."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import load, parser, print_header, print_row, standardised
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from scipy import sparse, stats

import ggdbayes as gb

KINDS = {"dense": "wdbc", "wide": "leukemia", "sparse": "sms_spam"}
COLOURS = {0.1: "#d55e00", 0.25: "#e69f00", 0.5: "#009e73", 1.0: "#0072b2"}
FEATURE_COUNTS = [1, 10, 100, 1000, 10_000]
LEAST_ERROR = 1e-6  # Pictures stop here, well above the exact method's numerical error.


def panels(title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(12, 3.9), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(1, 3)


def ratio_axes(axes: Any, title: str, xlabel: str, ylabel: str, ticks: list[float]) -> None:
    """A logarithmic axis of ratios, with the line of agreement."""
    axes.axhline(1, color="black", linewidth=0.7)
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel, yscale="log", yticks=ticks)
    axes.set_ylim(ticks[0] * 0.9, ticks[-1])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.legend()


def with_sd(loc: Any, q: float, sd: float) -> Any:
    return gb.GGD(loc, q=q, scale=sd / stats.gennorm.std(q))


def errors(X: Any, y: np.ndarray, Q: Any) -> tuple[Any, Any]:
    """The Gibbs error by eq. (3), and exact."""
    clt, exact = (gb.gibbs_error(X, y, Q, method=m, progress=False) for m in ("clt", "exact"))
    return clt, exact


def kl_ratio(Q: Any, P: Any) -> np.ndarray:
    return gb.kl(Q, P, method="bound").per_coordinate / gb.kl(Q, P).per_coordinate


def equal_features_ratio(q: float, count: int, margins: np.ndarray) -> np.ndarray:
    """Eq. (3) over exact for rows of equal features, at margins in standard deviations."""
    X = np.column_stack([np.full((len(margins), count), count**-0.5), margins])
    log_scale = np.full(count + 1, -np.log(stats.gennorm.std(q)))
    log_scale[-1] = -300  # The last weight carries the margin, and no noise.
    Q = gb.GGD(np.append(np.zeros(count), 1), q=q, log_scale=log_scale)
    clt, exact = errors(X, np.ones(len(X)), Q)
    return clt.per_row / exact.per_row


def synthetic() -> Figure:
    figure, (by_margin, by_count, by_shift) = panels("Synthetic: one row of equal features")
    margins, shifts = np.linspace(0.01, 4.5, 90), np.geomspace(1e-2, 1e3, 60)
    counts = np.unique(np.geomspace(1, 10_000, 25).astype(int))
    print_header("q̃", *(f"m = {count}" for count in FEATURE_COUNTS))
    for q, colour in COLOURS.items():
        cells = (equal_features_ratio(q, count, np.array([1.0, 4.0])) for count in FEATURE_COUNTS)
        print_row(q, *(f"{near:.3g}, {far:.2g}" for near, far in cells))
        style = {"color": colour, "label": f"q̃ = {q:g}"}
        by_margin.plot(margins, equal_features_ratio(q, 30, margins), **style)
        by_count.plot(counts, [equal_features_ratio(q, c, np.ones(1))[0] for c in counts], **style)
        loc = shifts * stats.gennorm.ppf(0.75, q)
        ratios = kl_ratio(gb.GGD(loc, q=q, scale=1), gb.GGD(q=q, scale=1))
        by_shift.plot(shifts, ratios, color=colour, label=f"q = {q:g}")
    print()
    print_header("q", "Shift 0.1", "Shift 1", "Shift 10", "Shift 100")
    for q in COLOURS:
        loc = np.array([0.1, 1, 10, 100]) * stats.gennorm.ppf(0.75, q)
        ratios = kl_ratio(gb.GGD(loc, q=q, scale=1), gb.GGD(q=q, scale=1))
        print_row(q, *(f"{ratio:.3g}" if ratio < 1000 else f"{ratio:.0f}" for ratio in ratios))
    print()
    margin_label = "margin, in standard deviations of the noise"
    ratio_axes(by_margin, "30 features", margin_label, "eq. (3) / exact", [0.001, 0.01, 0.1, 1, 10])
    ratio_axes(by_count, "Margin of 1 sd", "features", "eq. (3) / exact", [1, 2, 5, 10, 20, 50])
    shift_label = "shift, in medians of |w| under the prior"
    ratio_axes(
        by_shift, "Q is the prior, shifted", shift_label, "eq. (4) / exact", [1, 10, 100, 1000]
    )
    by_count.set_xscale("log")
    by_shift.set_xscale("log")
    return figure


def real(kind: str, name: str, X: Any, y: np.ndarray) -> tuple[Figure, list[str]]:
    """The Q and prior of the paper's certificate at each prior q, and other Q at their centres."""
    figure, (by_row, by_width, by_weight) = panels(
        f"{kind.capitalize()}: {name}, {X.shape[0]} × {X.shape[1]}"
    )
    centre = None
    for q, colour in COLOURS.items():
        certificate = gb.certify(
            X, y, method="paper", prior_q=[q], standardize=False, progress=False
        )
        matrix, Q, P = certificate.transform(X), certificate.posterior, certificate.prior
        clt, exact = errors(matrix, y, Q)
        bound_kl, exact_kl = gb.kl(Q, P, method="bound"), gb.kl(Q, P)
        print_row(
            name,
            q,
            f"{Q.q.flat[0]:.2f}",
            np.count_nonzero(Q.loc[:-1]),
            f"{clt.value:.4f}",
            f"{exact.value:.4f}",
            f"{np.abs(clt.per_row - exact.per_row).max():.3f}",
            f"{bound_kl.value:.1f}",
            f"{exact_kl.value:.1f}",
        )
        centre = Q.loc if centre is None else centre
        if exact_kl.value > 1:  # Otherwise the tuning gave up, and Q is the prior.
            style = {
                "color": colour,
                "label": f"prior q = {q:g}",
                "s": 12,
                "linewidths": 0,
                "zorder": 2 - q,
            }
            by_row.scatter(exact.per_row, np.maximum(clt.per_row, LEAST_ERROR / 10), **style)
            moved = Q.loc != 0
            by_weight.scatter(exact_kl.per_coordinate[moved], kl_ratio(Q, P)[moved], **style)

    typical = np.median(np.abs(matrix @ centre)) / np.sqrt(np.median((matrix * matrix).sum(axis=1)))
    widths, spans = np.geomspace(0.03, 10, 16), []
    for q, colour in COLOURS.items():
        pairs = (errors(matrix, y, with_sd(centre, q, width * typical)) for width in widths)
        ratios = [clt.value / exact.value for clt, exact in pairs]
        by_width.plot(widths, ratios, color=colour, label=f"q̃ = {q:g}")
        spans.append(f"{min(ratios):.2f} to {max(ratios):.2f}")

    limits = (LEAST_ERROR, 1.5)
    by_row.plot(limits, limits, color="black", linewidth=0.7)
    by_row.set(
        xscale="log", yscale="log", xlim=limits, ylim=limits, title="Each row, at the tuned Q"
    )
    by_row.set(xlabel="exact error", ylabel="eq. (3)")
    by_row.legend()
    width_label = "typical noise over typical margin"
    ratio_axes(
        by_width, "Mean error, at other Q", width_label, "eq. (3) / exact", [0.8, 1, 2, 3, 6]
    )
    weight_title = "Each non-zero weight, at the tuned Q"
    ratio_axes(by_weight, weight_title, "exact KL, nats", "eq. (4) / exact", [1, 1.5, 2, 3, 6])
    by_width.set_xscale("log")
    return figure, spans


def correlated_fit(folder: Path) -> None:
    """The Gibbs error of a posterior's draws and of two fits to them, and at a certificate's Q."""
    print_header("Data", "tuned", "fitted", "correlated", "draws", "sharp", "sharp, by eq. (3)")
    for name in ("wdbc", "colon"):
        X, y = load(folder, name)
        X, model = standardised(X), {"q": 0.5, "lam": 2.0, "progress": False}
        posterior = gb.sample_posterior(X, y, draws=500, **model)
        sharp = gb.certify(X, y, method="tight", progress=False)
        checks = gb.check_approximations(X, y, posterior=posterior, sharp=sharp, **model)
        table = checks.table.query("term == 'error'").set_index("Q")
        values = table.exact.fillna(table.sampled)[
            ["tuned", "fitted", "correlated", "draws", "sharp"]
        ]
        print_row(name, *(f"{value:.3f}" for value in (*values, table.analytic["sharp"])))
        print(checks.verdict, file=sys.stderr)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--out", type=Path, default=Path("docs/img"), help="folder for pictures")
    arguments.add_argument("--draws", action="store_true", help="measure the fits to draws instead")
    options = arguments.parse_args()
    if options.draws:
        correlated_fit(options.data)
        return
    options.out.mkdir(parents=True, exist_ok=True)
    synthetic().savefig(options.out / "approximations-synthetic.png", dpi=90)
    print_header(
        "Data",
        "Prior q",
        "Tuned q̃",
        "Features",
        "Eq. (3)",
        "Exact error",
        "Worst row's gap",
        "Eq. (4)",
        "Exact KL",
    )
    spans = {}
    for kind, name in KINDS.items():
        X, y = load(options.data, name)
        figure, spans[name] = real(kind, name, X if sparse.issparse(X) else standardised(X), y)
        figure.savefig(options.out / f"approximations-{kind}.png", dpi=90)
    print()
    print_header("Data", *(f"q̃ = {q:g}" for q in COLOURS))
    for name, cells in spans.items():
        print_row(name, *cells)


if __name__ == "__main__":
    main()
