"""A user's NumPyro model, made to fit any subset of the rows with one compiled sampler.

It runs in the precision that the user's JAX is set to. JAX remembers the 32-bit or 64-bit form of
each NumPy array that a traced function closes over, so a function that its user has also run would
fail in the other precision.
"""

import uuid
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import init_to_feasible
from numpyro.primitives import Messenger

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.memory import check_fits
from ggdbayes._base.text import preview
from ggdbayes._data.matrices import dense
from ggdbayes._ggd.ggd import GGD
from ggdbayes._ggd.reparam import GGDReparam
from ggdbayes._model.families.binomial import Binomial
from ggdbayes._sampler.chains import TRACING, Draws, Settings
from ggdbayes._sampler.evidence.bridge import LogEvidence, bridge_evidence
from ggdbayes._sampler.model import NormedGGD
from ggdbayes._sampler.nuts import run_nuts
from ggdbayes._sampler.runs import map_draws
from ggdbayes._study.comparison.rows import MaskedRows

NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


@dataclass(frozen=True)
class MaskedModel:
    """The user's function as a model of (X, y, mask), with its GGD sites reparameterised.

    Compiled code is looked up by equality. A function that has been sent to a worker is a new
    object each time, so `token` stands for it. `data`, if given, replaces X and y by constants.
    """

    token: str
    function: Callable[..., Any] = field(compare=False)
    data: tuple[Array, Array] | None = field(default=None, compare=False)

    def __call__(self, X: Any, y: Any, mask: Any) -> None:
        with _MaskLabels(mask), handlers.reparam(config=_reparam_for):
            self.function(*(self.data or (X, y)))


class _MaskLabels(Messenger):
    """Drops rows from the observed Bernoulli site. NumPyro's `mask` would drop priors too."""

    def __init__(self, mask: Any) -> None:
        super().__init__()
        self.mask = mask

    def process_message(self, msg: Any) -> None:
        if _is_data(msg):
            labels = _innermost(msg["fn"])
            if not isinstance(labels, dist.BernoulliLogits | dist.BernoulliProbs):
                raise InputError(
                    f"the observed site {msg['name']!r} is a {type(labels).__name__}; "
                    "observe y through one Bernoulli site"
                )
            shapes = {jnp.shape(msg["value"]), labels.batch_shape} - {(), (1,)}
            if shapes != {self.mask.shape} or msg["scale"] is not None:
                raise InputError(
                    f"the site {msg['name']!r} must have one unweighted term for each of the "
                    f"{len(self.mask)} rows, but has shapes {sorted(shapes)} or a scale; correct it"
                )
            msg["labels"] = labels
            msg["fn"] = labels.expand(self.mask.shape).mask(self.mask)


@dataclass(frozen=True, eq=False)
class UserModel:
    """A `Candidate` for a function ``model(X, y=None)``.

    `traceable` is false if the function needs the values of X or y, as NumPy calls do. Then each
    fit compiles afresh. `normalised` is false if its prior may not integrate to 1. `float64`
    is the user's setting, which worker processes would not inherit.
    """

    masked: MaskedModel
    float64: bool
    latent: tuple[str, ...] = ()
    traceable: bool = True
    normalised: bool = True
    prior_text: str = "own model"

    @classmethod
    def checked(cls, function: Callable[..., Any], rows: MaskedRows) -> "UserModel":
        check_fits("a dense copy of X", rows.X.shape[0] * rows.X.shape[1], "use built-in models")
        model = cls(MaskedModel(uuid.uuid4().hex, function), jnp.result_type(float) == np.float64)
        try:
            try:
                return model.inspected(rows)
            except NEEDS_VALUES:
                return replace(model, traceable=False).inspected(rows)
        except InputError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise InputError(f"model(X, y) failed ({cause}); correct the function") from error

    def lengthening(self, rows: MaskedRows, settings: Settings) -> Generator[Draws, None, None]:
        settings = replace(settings, float64=self.float64)
        return run_nuts(*self._bound(rows), settings, keep=self.latent)

    def scores(self, rows: MaskedRows, draws: Draws, at: Array) -> Array:
        return np.asarray(self._mapped(_logits, rows, draws)[..., at])

    def sites(self, rows: MaskedRows, draws: Draws) -> Mapping[str, Array]:
        return dict(self._mapped(_named_sites, rows, draws))

    def evidence(self, rows: MaskedRows, draws: Draws, settings: Settings) -> LogEvidence:
        if not self.normalised:
            fault = "a factor or an improper prior leaves its prior without a known constant"
            return LogEvidence("bridge", np.nan, np.nan, fault)
        with jax.enable_x64(self.float64):
            return bridge_evidence(*self._bound(rows), draws.sites, draws.diverging, settings.seed)

    def _mapped(self, function: Callable[..., Any], rows: MaskedRows, draws: Draws) -> Any:
        model, arguments = self._bound(rows)
        with jax.enable_x64(self.float64):
            return map_draws(function, model, draws.sites, arguments)

    def _bound(self, rows: MaskedRows) -> tuple[MaskedModel, tuple[Array, Array, Array]]:
        if not isinstance(rows.family, Binomial):
            raise InputError("a function of your own must model two classes; use built-in models")
        X, y = dense(rows.X), (rows.family.signs > 0).astype(np.int64)
        # A model may read y outside its likelihood, so training labels stand in for held-out ones.
        y[~rows.training] = np.resize(y[rows.training], np.sum(~rows.training))
        model = self.masked
        if not self.traceable:
            model = MaskedModel(uuid.uuid4().hex, model.function, (X.copy(), y.copy()))
        return model, (X, y, rows.training)

    def inspected(self, rows: MaskedRows) -> "UserModel":
        model, arguments = self._bound(rows)
        sites: list[dict[str, Any]] = []

        def observed(*arguments: Any) -> list[Any]:
            started = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_feasible)
            trace = handlers.trace(started).get_trace(*arguments)
            sites.extend(site for site in trace.values() if site["type"] == "sample")
            return [site["value"] for site in sites if _is_data(site)]

        with TRACING, jax.enable_x64(self.float64):
            values = jax.jit(observed)(*arguments)
        if len(values) != 1 or not np.array_equal(values[0], arguments[1]):
            raise InputError(
                f"it must observe y as given at one Bernoulli site, and observes {len(values)} "
                'sites; end it with numpyro.sample("y", dist.Bernoulli(logits=...), obs=y)'
            )
        latent = {site["name"]: site["fn"] for site in sites if not site["is_observed"]}
        if discrete := [name for name, fn in latent.items() if fn.support.is_discrete]:
            raise InputError(
                f"NUTS cannot sample the discrete site {preview(discrete)}; sum it out"
            )
        if not latent:
            raise InputError("it has no latent site; give its weights a prior with numpyro.sample")
        unknown = dist.Unit | dist.ImproperUniform | dist.MaskedDistribution
        normalised = not any(
            isinstance(_innermost(site["fn"]), unknown) or site["scale"] is not None
            for site in sites
            if not _is_data(site)
        )
        return replace(self, latent=tuple(latent), normalised=normalised)


def _innermost(fn: Any) -> Any:
    while isinstance(fn, dist.Independent | dist.ExpandedDistribution):
        fn = fn.base_dist
    return fn


def _is_data(site: Mapping[str, Any]) -> bool:
    """Whether a site is observed, and is not a `numpyro.factor`."""
    observed = site["type"] == "sample" and site["is_observed"]
    return bool(observed) and not isinstance(_innermost(site["fn"]), dist.Unit)


def _reparam_for(site: Mapping[str, Any]) -> GGDReparam | None:
    latent_ggd = not site["is_observed"] and isinstance(_innermost(site["fn"]), GGD | NormedGGD)
    return GGDReparam() if latent_ggd else None


def _named_sites(model: MaskedModel, sites: Mapping[str, Any], arguments: Any) -> Any:
    """The latent and deterministic sites as the user named them, without `GGDReparam`'s own."""
    trace = handlers.trace(handlers.substitute(model, data=sites)).get_trace(*arguments)
    values = {
        name: site["value"] for name, site in trace.items() if site["type"] == "deterministic"
    }
    own = {f"{name}_base" for name in values} & set(sites)
    own |= {name.removesuffix("_base") + "_norm" for name in own}
    return values | {name: x for name, x in sites.items() if name not in own}


def _logits(model: MaskedModel, sites: Mapping[str, Any], arguments: Any) -> Any:
    trace = handlers.trace(handlers.substitute(model, data=sites)).get_trace(*arguments)
    (labels,) = (site["labels"] for site in trace.values() if "labels" in site)
    return jnp.broadcast_to(labels.logits, arguments[1].shape)
