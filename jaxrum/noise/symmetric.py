"""Noises that are symmetric about their middle."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.scipy import special
from jaxtyping import Array

from jaxrum.noise.distribution import Noise


class _AboutZero(Noise):
    """The upper tail mirrors the lower one."""

    def standard_logsf(self, x: Array) -> Array:
        return self.standard_logcdf(-x)

    def standard_isf(self, v: Array) -> Array:
        return -self.standard_ppf(v)


class Normal(_AboutZero):
    """The normal distribution; `scale` is its standard deviation. This gives Thurstone's model.

    Example:
        >>> round(jaxrum.noise.Normal(loc=1).moments()[0], 4)
        1.0
    """

    name: ClassVar[str] = "normal"

    @property
    def tail_hazard(self) -> float:
        return math.inf

    def standard_logpdf(self, x: Array) -> Array:
        return -x * x / 2 - math.log(2 * math.pi) / 2

    def standard_cdf(self, x: Array) -> Array:
        return jax.lax.erfc(-x * math.sqrt(0.5)) / 2

    def standard_logcdf(self, x: Array) -> Array:
        # log_ndtr loses relative accuracy on the right, and at its default order on the far left.
        left = special.log_ndtr(jnp.where(x < 0, x, 0.0), series_order=8)
        right = jnp.log1p(-self.standard_cdf(-jnp.where(x < 0, 0.0, x)))
        return jnp.where(x < 0, left, right)

    def standard_ppf(self, u: Array) -> Array:
        return special.ndtri(u)


class Logistic(_AboutZero):
    """F(x) = 1/(1 + e^(−x)).

    Example:
        >>> round(jaxrum.noise.Logistic(loc=1).moments()[0], 4)
        1.0
    """

    name: ClassVar[str] = "logistic"

    @property
    def tail_hazard(self) -> float:
        return 1.0

    def standard_logpdf(self, x: Array) -> Array:
        return jax.nn.log_sigmoid(x) + jax.nn.log_sigmoid(-x)

    def standard_cdf(self, x: Array) -> Array:
        return jax.nn.sigmoid(x)

    def standard_logcdf(self, x: Array) -> Array:
        return jax.nn.log_sigmoid(x)

    def standard_ppf(self, u: Array) -> Array:
        return special.logit(u)


class Laplace(_AboutZero):
    """f(x) = e^(−|x|)/2.

    Example:
        >>> round(jaxrum.noise.Laplace(loc=1).moments()[0], 4)
        1.0
    """

    name: ClassVar[str] = "laplace"

    @property
    def kinks(self) -> tuple[float]:
        return (0.0,)

    @property
    def tail_hazard(self) -> float:
        return 1.0

    def standard_logpdf(self, x: Array) -> Array:
        return -jnp.abs(x) - math.log(2)

    def standard_cdf(self, x: Array) -> Array:
        tail = jnp.exp(jnp.where(x < 0, x, -x)) / 2
        return jnp.where(x < 0, tail, 1 - tail)

    def standard_logcdf(self, x: Array) -> Array:
        right = jnp.log1p(-jnp.exp(-jnp.where(x < 0, 0.0, x)) / 2)
        return jnp.where(x < 0, x - math.log(2), right)

    def standard_ppf(self, u: Array) -> Array:
        depth = jnp.log(2 * jnp.where(u < 0.5, u, 1 - u))
        return jnp.where(u < 0.5, depth, -depth)


class Uniform(Noise):
    """Uniform on (`loc`, `loc` + `scale`).

    Example:
        >>> round(jaxrum.noise.Uniform(scale=4).moments()[0], 4)
        2.0
    """

    name: ClassVar[str] = "uniform"

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def tail_hazard(self) -> float:
        return math.inf

    def standard_logpdf(self, x: Array) -> Array:
        return jnp.zeros_like(x)

    def standard_cdf(self, x: Array) -> Array:
        return x

    def standard_ppf(self, u: Array) -> Array:
        return u

    def standard_isf(self, v: Array) -> Array:
        return 1 - v
