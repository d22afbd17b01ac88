"""One Q from useless to sharp: both shortcuts as it narrows, and why it may be a coin."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._bounds.terms.divergence import exact_kl
from ggdbayes._bounds.terms.margins import log_row_norms, signed_margins
from ggdbayes._bounds.terms.risk import errors_by_width
from ggdbayes._ggd.characteristic import STEP
from ggdbayes._ggd.formulas import log_sd
from ggdbayes._study.certificates.search.paper import COIN, why_a_coin
from ggdbayes._study.checks.tables import Record, Subject, judged
from ggdbayes._study.checks.terms import eq_4, has_exact_error

WIDTHS = 20  # About as many widths are tried, evenly spaced in their logarithm.
# The range runs from noise that is this many times the median margin, in its typical size, down
# to noise whose standard deviation is this share of it.
WIDEST, NARROWEST = 10.0, 0.03
MOST_CELLS = 2000  # e^250 either way. Further widths would overflow.
SHARP_SHARE = 0.25  # A Q classifies well within this share of the way from its centre to a coin.


def _cells(subject: Subject) -> Array:
    """The widths to try, as multiples of `STEP` in their logarithm. They include Q's own, 0."""
    X, Q = subject.X, subject.coordinates()
    margins = np.abs(signed_margins(X, subject.signs, Q.loc)[0])
    if not (used := margins > 0).any():
        return np.zeros(1, int)
    # At small q the standard deviation is far above the typical size, here the geometric mean.
    sizes = log_sd(Q.q, Q.log_scale), Q.log_scale + special.digamma(1 / Q.q) / Q.q
    low, high = (
        np.median(np.log(share * margins[used]) - log_row_norms(X, size)[used]) / STEP
        for share, size in zip((NARROWEST, WIDEST), sizes, strict=True)
    )
    cells = np.clip(np.linspace(high, low, WIDTHS), -MOST_CELLS, MOST_CELLS)
    return np.unique(np.append(cells.round(), 0)).astype(int)[::-1]


def width_records(subject: Subject) -> Iterator[Record]:
    """Two rows, the error and the KL, for each width from the widest down."""
    if not has_exact_error(subject.coordinates()):
        return
    Q, cells = subject.coordinates(), _cells(subject)
    errors = (rows.mean(axis=1) for rows in errors_by_width(subject.X, subject.signs, Q, cells))
    for cell, analytic, exact in zip(cells, *errors, strict=True):
        scaled = Q._replace(log_scale=Q.log_scale + STEP * cell)
        point = {"Q": subject.name, "width": float(np.exp(STEP * cell))}
        yield point | judged("error", float(analytic), float(exact))
        yield point | judged("KL", eq_4(scaled, subject.P), exact_kl(scaled, subject.P).value)


def coin_note(subject: Subject, error: float, widths: list[Record]) -> str:
    """Why Q's `error` is about a coin's; empty if it is not."""
    if error < COIN:
        return ""
    Q = subject.coordinates()
    centre = float(np.mean(subject.signs * (subject.X @ Q.loc) <= 0))
    note = why_a_coin(Q, subject.P, error, centre, len(Q.loc) - subject.has_intercept)
    if centre >= COIN or not Q.loc[: len(Q.loc) - subject.has_intercept].any():
        return note + (" Try a smaller lam." if subject.name == "tuned" else "")
    wanted = centre + SHARP_SHARE * (0.5 - centre)
    for sharper, kl in zip(widths[::2], widths[1::2], strict=True):
        if sharper["exact"] <= wanted:
            unit = "rows" if subject.row_weights is None else "groups"
            note += (
                f" Narrowing them all to an error of {sharper['exact']:.2g} would cost "
                f"{kl['exact']:,.0f} nats; on {subject.observations:,} {unit}, eq. (2) is above a "
                f"half beyond {subject.observations * np.log(2):,.0f}."
            )
            break
    return note
