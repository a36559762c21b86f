"""The ratio by Monte Carlo, for a noise with a density."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrum.noise import Noise
from jaxrum.theory.advantage.objective import (
    Curve,
    Slope,
    WithDensity,
    at_least,
    at_most,
    epsilon,
    lead_and_loss,
    ratio_of_means,
    with_window,
)

REPLICATES = 32


class MonteCarlo(WithDensity):
    """Draws j's score above z through the quantile function, and integrates i's exactly.

    No indicator is left to smooth, so the estimate is differentiable and as good in the tail as
    in the middle. Independent stratified replicates give the standard error.
    """

    levels: Float[Array, "replicates strata"]

    def __init__(self, noise: Noise, key: Array, draws: int, fineness: int) -> None:
        super().__init__(noise, fineness)
        strata = -(-draws // REPLICATES)
        jitter = jax.random.uniform(key, (REPLICATES, strata), jnp.float32)
        self.levels = (jnp.arange(strata) + jitter.astype(float)) / strata

    def curve(self, gap: Array) -> Curve:
        def slope(z: Array) -> Slope:
            z = at_least(z, self.knots[0])
            log_tail, hazard = self._at_threshold(z, gap)
            above = at_most(
                at_least(jnp.exp(log_tail) * self.levels, epsilon() ** 2), 1 - epsilon()
            )
            x = self.noise.isf(above)
            means = with_window(self._integrands(x, gap, self.noise.pdf(x)).mean(-1), gap)
            return ratio_of_means(*lead_and_loss(gap, log_tail, hazard, means))

        return slope
