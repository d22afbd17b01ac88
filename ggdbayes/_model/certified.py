"""A certificate's parts as plain data. The methods make them, and storage saves them."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ggdbayes._base.arrays import Array
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.coordinates import Coordinates

Label: TypeAlias = str | float


def class_risks(count: int) -> tuple[str, ...]:
    """The names of the risks among the rows of each class, in the order of the labels."""
    if count == 2:
        return "error in the negative class", "error in the positive class"
    return tuple(f"error in class {k + 1} of {count}" for k in range(count))


@dataclass(frozen=True)
class Steering:
    """The MAP fits that a search starts from. Without `lam` there is a whole path of them.

    With `ridge`, a hold-out model is cross-validated along a path at q = 2 as well.
    """

    q: float
    lam: float | None = None
    max_features: int | None = None
    ridge: bool = False


@dataclass(frozen=True)
class Settings:
    """What is fixed before the data are seen.

    `prior_q` is empty without a GGD prior. `steering` is None where format 1 did not save it.
    `max_class_error` holds one label, with the error that is allowed among rows of that class.
    Covariates and groups are settings too, and come with the design.
    """

    method: str
    delta: float
    seed: int
    standardize: bool
    fit_intercept: bool
    prior_q: tuple[float, ...]
    steering: Steering | None
    per_class: bool = False
    max_class_error: dict[Label, float] | None = None
    correlated: bool = False


class Correlation(NamedTuple):
    """The sorted indices of jointly Gaussian weights, and their covariance's Cholesky factor."""

    support: Array
    factor: Array


@dataclass(frozen=True, eq=False)
class Model:
    """The weights, with any intercept last, and for a Gibbs bound P and Q.

    Several classes have a row of weights each. With a `correlation`, `posterior` holds Q's
    marginals.
    """

    weights: Array
    prior: Coordinates | None = None
    posterior: Coordinates | None = None
    correlation: Correlation | None = None


@dataclass(frozen=True, eq=False)
class Claim:
    """One bound, and what it is made of.

    Attributes
    ----------
    risk
        What is bounded. "error" is the share of new rows that the classifier gets wrong, and
        `class_risks` are the same among the rows of one class.
    rows
        The indices of the rows on which it was measured.
    empirical_error, nats
        That measurement and the charges added to it, each with its numerical error included.
    delta_shares
        The parts of δ that it spends. Those of claims made together add up to at most δ.
    bound, gibbs_bound
        For the classifier, and for weights drawn from Q if there is one.
    """

    risk: str
    rows: Array
    empirical_error: float
    nats: dict[str, float]
    delta_shares: dict[str, float]
    bound: float
    gibbs_bound: float | None = None


@dataclass(frozen=True)
class Grouping:
    """The groups of the certified rows: the column that held them, their number and their hash."""

    column: str | None
    count: int
    hash: str


@dataclass(frozen=True)
class Observed:
    """Of the bound's rows in each class, how many `predict` gets wrong."""

    errors: tuple[int, ...]
    rows: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Certified:
    """Everything in a certificate. The first claim is always on the error over all rows.

    `labels` are the negative label and then the positive one, or several in sort order. `made_by`
    is the release that fitted the model. It and `unordered_hash` are empty, and `observed` is None,
    where an older file did not save them.
    """

    settings: Settings
    encoder: Encoder
    model: Model
    claims: tuple[Claim, ...]
    labels: Array
    n_rows: int
    majority_error: float
    data_hash: str
    unordered_hash: str
    notes: tuple[str, ...]
    covariates: tuple[str, ...] = ()
    grouping: Grouping | None = None
    observed: Observed | None = None
    made_by: str = ""
