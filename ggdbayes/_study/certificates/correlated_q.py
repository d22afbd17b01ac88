"""A certificate's correlated Q as a NumPyro distribution."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from ggdbayes._base.arrays import Array
from ggdbayes._ggd.formulas import Numeric
from ggdbayes._ggd.ggd import GGD
from ggdbayes._model.certified import Correlation
from ggdbayes._model.coordinates import Coordinates


class CorrelatedGGD(dist.Distribution):
    """A Gaussian with a full covariance on some coordinates, and independent GGDs on the others.

    Attributes
    ----------
    marginals : GGD
        The law of each coordinate on its own.
    indices, gaussian : array and MultivariateNormal
        The correlated coordinates, and their joint law.
    """

    support = dist.constraints.real_vector
    pytree_data_fields = ("marginals", "indices", "gaussian")

    def __init__(self, marginals: GGD, indices: Array, gaussian: dist.MultivariateNormal) -> None:
        self.marginals, self.indices, self.gaussian = marginals, indices, gaussian
        super().__init__(event_shape=marginals.batch_shape)

    @property
    def loc(self) -> Numeric:
        """The centre."""
        return self.marginals.loc

    @property
    def mean(self) -> Numeric:
        return self.marginals.mean

    @property
    def variance(self) -> Numeric:
        return self.marginals.variance

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        on, off = jax.random.split(key)
        draws = self.marginals.sample(off, sample_shape)
        return jnp.asarray(draws.at[..., self.indices].set(self.gaussian.sample(on, sample_shape)))

    def log_prob(self, value: Numeric) -> jax.Array:
        off = self.marginals.log_prob(value).at[..., self.indices].set(0).sum(axis=-1)
        return jnp.asarray(off + self.gaussian.log_prob(value[..., self.indices]))


def correlated_distribution(Q: Coordinates, correlation: Correlation) -> dist.Distribution:
    """A `MultivariateNormal` if every weight is correlated, and otherwise a `CorrelatedGGD`."""
    support, factor = correlation
    with jax.enable_x64(True):
        gaussian = dist.MultivariateNormal(Q.loc[support], scale_tril=factor)
    if len(support) == len(Q.loc):
        return gaussian
    return CorrelatedGGD(Q.distribution(), support, gaussian)
