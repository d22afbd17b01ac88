"""NUTS on any NumPyro model whose data are arguments, so that refits reuse compiled code."""

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.hmc_util import build_tree, euclidean_kinetic_energy, velocity_verlet
from numpyro.infer.util import constrain_fn, potential_energy

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._sampler import adaptation
from ggdbayes._sampler.chains import (
    COMPILED_KEPT,
    TRACING,
    Chains,
    Draws,
    Info,
    Settings,
    check_draws_fit,
    running,
    signature,
)

MOST_DEPTH = 10  # At most 1023 gradients a move, as in Stan and NumPyro.
EARLY_DEPTH = 6  # For the first part of warm-up.
TARGET_ACCEPT = 0.95  # At 0.9, a few paths in 4000 diverge on the breast-cancer data.
FIRST_STEP = 0.05  # Where the search for the step size starts.
DENSE_SIZE = 100  # Up to this many parameters, a dense metric costs next to nothing.


class Tuning(NamedTuple):
    """NUTS runs with unit mass on θ, where position = root·θ."""

    step_size: np.float64
    root: jax.Array
    depth: np.int64


@dataclass(frozen=True)
class NutsTransition:
    """A `Transition` on the flat vector of a model's unconstrained latent sites."""

    model: Callable[..., Any]
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    keep: tuple[str, ...] | None

    def unflatten(self, position: jax.Array) -> dict[str, jax.Array]:
        ends = np.cumsum([math.prod(shape) for _, shape in self.shapes])
        return {
            name: position[end - math.prod(shape) : end].reshape(shape)
            for (name, shape), end in zip(self.shapes, ends, strict=True)
        }

    def __call__(
        self, position: jax.Array, key: jax.Array, tuning: Tuning, arguments: Any
    ) -> tuple[jax.Array, Info]:
        root = tuning.root

        def moved(theta: jax.Array) -> jax.Array:
            return position + (root @ theta if root.ndim == 2 else root * theta)

        def potential(theta: jax.Array) -> jax.Array:
            return potential_energy(self.model, arguments, {}, self.unflatten(moved(theta)))

        begin, leapfrog = velocity_verlet(jax.jit(potential), euclidean_kinetic_energy)
        momentum_key, tree_key = jax.random.split(key)
        tree = build_tree(
            leapfrog,
            euclidean_kinetic_energy,
            begin(jnp.zeros_like(position), jax.random.normal(momentum_key, position.shape)),
            jnp.ones_like(position),
            tuning.step_size,
            tree_key,
            max_tree_depth=(tuning.depth, MOST_DEPTH),
        )
        stats = {
            "acceptance_rate": tree.sum_accept_probs / tree.num_proposals,
            "diverging": tree.diverging,
            "energy": tree.z_proposal_energy,
            "lp": -tree.z_proposal_pe,
            "n_steps": tree.num_proposals,
            "step_size": tuning.step_size,
            "tree_depth": tree.depth,
        }
        end = moved(tree.z_proposal)
        values = self.unflatten(end)
        sites = constrain_fn(self.model, arguments, {}, values, return_deterministic=True)
        sites = {name: x for name, x in sites.items() if self.keep is None or name in self.keep}
        return end, Info(sites, stats, position=end, gradient=tree.z_proposal_grad)


def run_nuts(
    model: Callable[..., Any],
    arguments: tuple[Any, ...],
    settings: Settings,
    *,
    keep: tuple[str, ...] | None = None,
    dense_size: int = DENSE_SIZE,
    start_widths: Mapping[str, Any] | None = None,
) -> Generator[Draws, None, None]:
    """Sample ``model(*arguments)``, where `arguments` is a pytree of arrays.

    `keep` names the sites to return; by default, every latent and deterministic site. The metric
    is dense up to `dense_size` parameters. Each unconstrained coordinate starts uniformly within
    its site's entry in `start_widths`, or within 1, of zero.
    """
    with jax.enable_x64(True):
        shapes = _latent_shapes(model, *signature(arguments))
    widths = np.concatenate(
        [np.broadcast_to((start_widths or {}).get(name, 1.0), s).ravel() for name, s in shapes]
    )
    check_draws_fit(settings, len(widths))
    rng = np.random.default_rng(settings.seed)
    starts = list(widths * rng.uniform(-1, 1, (settings.chains, len(widths))))
    root = np.diag(widths) if len(widths) <= dense_size else widths
    with running(NutsTransition(model, shapes, keep), starts, arguments, settings) as chains:
        yield from chains.lengthening(_warm_up(chains, root, settings), settings.thin or 1)


def _warm_up(chains: Chains, root: Array, settings: Settings) -> Tuning:
    step = adaptation.StepSize(FIRST_STEP, settings.target_accept or TARGET_ACCEPT)
    ends = adaptation.window_ends(settings.warmup)
    positions: list[Array] = []
    gradients: list[Array] = []
    device_root = jax.device_put(root)
    for done in range(1, settings.warmup + 1):
        depth = EARLY_DEPTH if done <= adaptation.EARLY_SHARE * settings.warmup else MOST_DEPTH
        tuning = Tuning(np.float64(step.current), device_root, np.int64(depth))
        info = chains.run(tuning, 1, warm_up=True)
        if not np.isfinite(info.stats["lp"]).all():
            raise InputError(
                "the model's log density is not finite where the chains start; "
                "standardise X, or choose a less extreme prior"
            )
        step.update(float(info.stats["acceptance_rate"].mean()))
        if done <= max(ends):
            positions.extend(info.position[:, 0])
            gradients.extend(info.gradient[:, 0])
        if done in ends and len(positions) >= adaptation.LEAST_WINDOW:
            dense, in_theta = root.ndim == 2, np.array(gradients)
            in_position = np.linalg.solve(root.T, in_theta.T).T if dense else in_theta / root
            root = adaptation.learn_root(np.array(positions), in_position, dense)
            device_root = jax.device_put(root)
            step.restart()
            positions, gradients = [], []
    return Tuning(np.float64(step.average), device_root, np.int64(MOST_DEPTH))


@lru_cache(maxsize=COMPILED_KEPT)
def _latent_shapes(
    model: Callable[..., Any], structure: Any, leaves: Any
) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Each latent site's name and unconstrained shape, found without running any arithmetic."""

    def unconstrained(*arguments: Any) -> dict[str, Any]:
        started = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_feasible)
        return {
            name: biject_to(site["fn"].support).inv(site["value"])
            for name, site in handlers.trace(started).get_trace(*arguments).items()
            if site["type"] == "sample" and not site["is_observed"]
        }

    with TRACING:
        values = jax.eval_shape(unconstrained, *jax.tree.unflatten(structure, leaves))
    return tuple((name, value.shape) for name, value in values.items())
