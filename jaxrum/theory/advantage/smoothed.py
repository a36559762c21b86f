"""The smoothed Monte Carlo estimate of the ratio, for a noise known only by its draws."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxrum.noise.sampled import TOP_LEVEL, SampledNoise
from jaxrum.theory.advantage.objective import (
    Curve,
    Objective,
    Slope,
    at_least,
    at_most,
    epsilon,
    ratio_of_means,
)


class Smoothed(Objective):
    """Pairs the samples at random. Given a pair, Gumbel smoothing has a closed form."""

    pairs: Array

    def __init__(self, noise: SampledNoise, key: Array) -> None:
        self.loc, self.scale = jax.lax.stop_gradient(noise.samples[0]), jnp.asarray(noise.bandwidth)
        standard = (jax.random.permutation(key, noise.samples) - self.loc) / self.scale
        self.pairs = standard[: len(standard) // 2 * 2].reshape(2, -1)
        quantiles = jax.lax.stop_gradient(jnp.quantile(standard, np.linspace(0, TOP_LEVEL, 17)))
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
