"""A noise known only by its draws, and the smoothed Monte Carlo estimate of its ratio."""

import math
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError
from jaxrum._util.precision import is_traced
from jaxrum.theory.advantage.objective import (
    Curve,
    Objective,
    Slope,
    at_least,
    at_most,
    epsilon,
    ratio_of_means,
)

LEAST_SAMPLES = 1000
# Above the top 5% of the samples, a search would find their sampling error and little else.
_TOP_LEVEL = 0.95


class SampledNoise(eqx.Module):
    """A noise known by independent `samples`. It serves the Monte Carlo estimate only.

    The ratio computed is that of the noise plus `bandwidth` times a standard Gumbel variable.
    The default bandwidth is 0.7 n^(−1/5) times the lesser of the samples' standard deviation and
    their interquartile range over 1.349. Results are differentiable in the samples.
    """

    samples: Any
    bandwidth: Any

    def __init__(self, samples: ArrayLike, *, bandwidth: ArrayLike | None = None) -> None:
        if np.ndim(samples) != 1 or np.size(samples) < LEAST_SAMPLES:
            raise JaxrumError(
                f"samples must be a flat list of at least {LEAST_SAMPLES:,} draws of the noise, "
                f"got shape {np.shape(samples)}"
            )
        xp: Any = jnp if is_traced(samples) else np
        self.samples = samples if xp is jnp else checks.item_values("samples", samples)
        if bandwidth is None:
            lower, upper = xp.quantile(self.samples, np.array([0.25, 0.75]))
            if xp is np and lower == upper:
                raise JaxrumError("most of the samples are equal: give a bandwidth to smooth them")
            spread = xp.minimum(xp.std(self.samples), (upper - lower) / 1.349)
            bandwidth = 0.7 * spread * len(self.samples) ** -0.2
        known = not is_traced(bandwidth)
        self.bandwidth = checks.positive("bandwidth", bandwidth) if known else bandwidth

    @classmethod
    def from_sampler(
        cls,
        sampler: Callable[[Array, tuple[int, ...]], ArrayLike],
        key: Array,
        *,
        draws: int = 100_000,
        bandwidth: ArrayLike | None = None,
    ) -> Self:
        """Take `draws` samples from ``sampler(key, shape)``, such as `jax.random.normal`."""
        return cls(
            sampler(key, (checks.whole("draws", draws, LEAST_SAMPLES),)), bandwidth=bandwidth
        )


class Smoothed(Objective):
    """Pairs the samples at random. Given a pair, Gumbel smoothing has a closed form."""

    pairs: Array

    def __init__(self, noise: SampledNoise, key: Array) -> None:
        self.loc, self.scale = jax.lax.stop_gradient(noise.samples[0]), jnp.asarray(noise.bandwidth)
        standard = (jax.random.permutation(key, noise.samples) - self.loc) / self.scale
        self.pairs = standard[: len(standard) // 2 * 2].reshape(2, -1)
        quantiles = jax.lax.stop_gradient(jnp.quantile(standard, np.linspace(0, _TOP_LEVEL, 17)))
        self.knots = quantiles.at[0].add(-4.0)  # where a Gumbel variable's F is 1e-24
        self.hazard, self.tail_known = jnp.asarray(jnp.nan), jnp.asarray(False)
        self.top = self.knots[-1]

    def curve(self, gap: Array) -> Curve:
        gap = at_least(gap, epsilon() ** (1 / 3))
        first, second = self.pairs + gap, self.pairs[::-1]  # each sample plays i once and j once
        lead, loss = jnp.tanh((first - second) / 2) / gap, jax.nn.sigmoid(second - first)
        best = jnp.logaddexp(first, second)

        def slope(z: Array) -> Slope:
            clears = -jnp.expm1(-jnp.exp(at_most(best - z, math.log(50))))
            return ratio_of_means((lead * clears).mean(0), (loss * clears).mean(0))

        return slope
