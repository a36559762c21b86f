"""The reverse search: the other items' utilities that hurt a pair most."""

import dataclasses
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import NDArray

from jaxrum._numerics import quadrature
from jaxrum._util import checks
from jaxrum._util.errors import JaxrumWarning
from jaxrum._util.precision import float64, to_numpy, widen
from jaxrum._util.programs import Effort, program
from jaxrum.noise import Noise, as_noise
from jaxrum.theory.advantage import descent, inputs, tails
from jaxrum.theory.advantage.infimum import UNCONVERGED
from jaxrum.theory.advantage.min_ar import min_ar
from jaxrum.theory.advantage.objective import divide

MOST_ITEMS = 64
_RPROP = optax.rprop(0.1, min_step_size=1e-9, max_step_size=2.0)
# Log-odds of the winning scores at which the others start, and to which they are confined.
_LEVELS = (-9, -6, -4, -2, -1, 0, 1, 2, 3, 4.5, 6, 9, 12)


@dataclasses.dataclass(frozen=True, repr=False)
class WorstContext:
    """`utilities` (i, then j at 0, then the others) give the ratio `value`; `bound` is Lemma 2's.

    Where Lemma 2's infimum is a limit, the others end as far away as the search lets them go.
    """

    value: float
    bound: float
    utilities: NDArray[np.float64]
    converged: bool

    def __repr__(self) -> str:
        others = np.array2string(self.utilities[2:], precision=4, threshold=8)
        return (
            f"ratio {self.value:.8g} against Lemma 2's {self.bound:.8g}, with the other items at "
            f"{others}{'' if self.converged else '. ' + UNCONVERGED}"
        )


def worst_context(
    noise: Noise | str,
    gap: float,
    k: int,
    *,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 80,
) -> WorstContext:
    """Search for the k − 2 utilities that make P(i wins)/P(j wins) least, with θ_i − θ_j = `gap`.

    The distance from `value` to `bound` shows how much Lemma 2 gives away at this subset size.
    `optimizer` is any optax optimiser, and moves the utilities in units of the noise's scale.

    Example:
        >>> found = jaxrum.theory.worst_context("gamma(shape=2)", 0.2, k=4)
        >>> bool(found.value >= found.bound)
        True
    """
    noise, gap = as_noise(noise), checks.positive("gap", gap)
    k, steps = checks.whole("k", k, 3, MOST_ITEMS), checks.whole("steps", steps, 8, 100_000)
    solver = _RPROP if optimizer is None else inputs.optimizer(optimizer)
    bound = float(min_ar(noise, gap).value)
    with float64():
        standard = widen((noise.standard(), gap / noise.scale))
        paths, losses = to_numpy(_descend(*standard, k=k, optimizer=solver, steps=steps))
    start, step = np.unravel_index(np.argmin(losses), losses.shape)
    best, earlier = losses[start, step], losses[start, : steps * 7 // 8].min()
    converged = bool(earlier <= best * (1 + 1e-5))
    if not converged:
        warnings.warn(UNCONVERGED, JaxrumWarning, stacklevel=2)
    others = noise.scale * np.sort(paths[start, step])[::-1]
    return WorstContext(float(np.exp(best)), bound, np.append([gap, 0.0], others), converged)


@program(Effort.PLAIN)
def _descend(
    noise: Noise, gap: Array, *, k: int, optimizer: Any, steps: int
) -> tuple[Array, Array]:
    def loss(others: Array) -> Array:
        wins = quadrature.win_probabilities(noise, jnp.hstack([gap, 0.0, others]))
        return jnp.log(divide(wins[0], wins[1]))

    # At each level, the best of the others typically scores that quantile of the noise.
    typical = np.log(k - 2.0)
    quantiles = tails.quantiles(noise, jnp.array([*_LEVELS, typical, -14.0, 14.0]))
    levels = quantiles[:-3] - quantiles[-3]
    bounds = quantiles[-2] - quantiles[-1], levels[-1]
    level = levels[jnp.argmin(jax.lax.map(lambda x: loss(jnp.full(k - 2, x)), levels))]
    # Equal utilities stay equal under any optimiser, so two starts break the symmetry.
    spreads = np.array([0.0, 0.5, 4.0])[:, None] * np.linspace(0, 1, k - 2)
    starts = jnp.clip(level - spreads, *bounds)
    return jax.lax.map(lambda start: descent.descend(loss, start, bounds, optimizer, steps), starts)
