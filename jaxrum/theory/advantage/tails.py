"""What the ratio needs to know of a standard noise's tails, whether or not the noise says it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxrum.noise import Noise
from jaxrum.noise.distribution import has_quick_quantile, logit_quantile
from jaxrum.noise.inversion import invert_increasing
from jaxrum.noise.scipy_names import family_of

# Knots are quantiles at these log-odds: close where the mass is, and reaching far into both tails.
_INNER = np.array([0.8, 1.65, 2.6, 3.7, 5.0, 6.6, 8.5, 11, 14, 18, 24, 32, 44])
_LOG_ODDS = np.concatenate([-_INNER[::-1], [0.0], _INNER, [60.0]])
_MEDIAN = len(_INNER)
# A user's density may have several modes, which its quantiles alone would step over.
_USER_SUBDIVISION = 6
_EVEN_POINTS = 256
# The far tail is scanned in steps of a thousandth, to e^8 times the distance of its start.
_FAR_REACH, _FAR_POINTS = 8.0, 8192
_PROBE_DISTANCES = (3e1, 1e2, 1e3, 1e4, 1e6, 1e8)


def is_built_in(noise: Noise) -> bool:
    return family_of(noise) is not None


def subdivide(points: Float[Array, " n"], parts: int) -> Array:
    """`points`, with each interval between neighbours cut into equal parts."""
    if parts == 1:
        return points
    inner = points[:-1, None] + jnp.diff(points)[:, None] * (np.arange(parts) / parts)
    return jnp.append(inner.ravel(), points[-1])


def quantiles(noise: Noise, log_odds: Array) -> Array:
    """Finite quantiles, good enough to place a grid. They carry no gradient."""
    fixed = jax.lax.stop_gradient(noise)
    if has_quick_quantile(noise):
        points = logit_quantile(fixed, log_odds)
    else:  # bisection compiles far sooner than the exact inverses
        levels = jnp.minimum(jax.nn.sigmoid(log_odds), 1 - 4 * jnp.finfo(log_odds.dtype).eps)
        points = invert_increasing(fixed.cdf, levels)
    reach = math.sqrt(jnp.finfo(points.dtype).max) / 4
    return jax.lax.stop_gradient(jnp.clip(points, -reach, reach))


def quantile_knots(noise: Noise, fineness: int) -> Array:
    """Increasing points between which the density changes little."""
    knots = quantiles(noise, subdivide(jnp.asarray(_LOG_ODDS.tolist()), fineness))
    return subdivide(knots, 1 if is_built_in(noise) else _USER_SUBDIVISION)


def even_points(noise: Noise) -> Array:
    """Equal steps across the bulk of the noise, which find modes that lie far apart."""
    low, high = quantiles(noise, jnp.array([-14.0, 14.0]))
    return low + (high - low) * np.linspace(0, 1, _EVEN_POINTS)


def least_far_slope(noise: Noise, gap: Array, reach: Any) -> tuple[Array, Array]:
    """The least slope in the far tail, where a mode may be too light for any quantile to show.

    There the ratio is S(z − Δ)/S(z), and S comes from the log density, summed from far out.
    """
    middle, start = quantiles(noise, jnp.array([0.0, 9.0]))
    x = start + (start - middle) * np.expm1(np.linspace(0, _FAR_REACH, _FAR_POINTS))
    log_density = noise.logpdf(x)
    log_density = jnp.where(log_density > -1e12, log_density, -jnp.inf)
    # Each cell is integrated as an exponential, which is exact however steeply it falls.
    higher = jnp.maximum(log_density[:-1], log_density[1:])
    fall = jnp.clip(jnp.nan_to_num(jnp.abs(jnp.diff(log_density)), nan=1.0), 1e-6, 1e12)
    log_mass = higher + jnp.log(jnp.diff(x) * -jnp.expm1(-fall) / fall)
    log_tail, z = jax.lax.cumlogsumexp(log_mass, reverse=True), x[:-1]
    growth = jnp.interp(z - gap, z, jnp.maximum(log_tail, -1e13)) - log_tail
    is_wide = gap > 1e-6 * (start - middle)
    hazard = jnp.exp(log_density[:-1] - log_tail)
    slope = jnp.where(is_wide, jnp.expm1(growth) / jnp.where(is_wide, gap, 1.0), hazard)
    # Near its end the sum lacks the rest of the tail, which can only raise the slope.
    counted = (z - gap >= start) & (z >= reach[0]) & (z <= reach[1]) & (slope >= 0)
    slope = jnp.where(counted & (log_tail > -1e6), slope, jnp.inf)
    return slope.min(), z[jnp.argmin(slope)]


def loses_upper_tail(noise: Noise) -> bool:
    """Whether its tail may run on where 1 − F has been rounded away."""
    top = noise.support[1]
    bounded = isinstance(top, float | int) and math.isfinite(top)
    return not bounded and type(noise).standard_logsf is Noise.standard_logsf


def least_survival() -> float:
    """Below this, 1 − F has too few digits left for the difference of two values."""
    return max(1e-5, math.sqrt(jnp.finfo(jnp.result_type(float)).eps))


def log_survival(noise: Noise, x: Array) -> Array:
    """log(1 − F) at ``x[0]`` and, further down, ``x[1]``, even for a noise that gives only F."""
    if not loses_upper_tail(noise):
        return noise.logsf(x)
    survival, least = 1 - noise.cdf(x), least_survival()
    # Where the two are close both take one formula, so that its error cancels in their ratio.
    lost = (survival[0] < least) & (survival < 10 * least) & ~jnp.isfinite(noise.support[1])
    plain = jnp.where(survival > 0, jnp.log(jnp.where(survival > 0, survival, 1.0)), -jnp.inf)
    return jnp.where(lost, _integrate_tail(noise, x), plain)


def _decay(noise: Noise, x: Array) -> tuple[Array, Array]:
    """log f, and −d log f/dx."""
    log_density, slope = jax.jvp(noise.logpdf, (x,), (jnp.ones_like(x),))
    return log_density, -slope


def _integrate_tail(noise: Noise, x: Array) -> Array:
    """log ∫ f from x up, by the exp-sinh rule, which suits light and heavy tails alike."""
    step = 0.08
    levels = np.arange(-40, 41) * step
    offsets = np.exp(np.pi / 2 * np.sinh(levels))
    log_weights = np.log(step * np.pi / 2 * np.cosh(levels) * offsets)
    decay = jax.lax.stop_gradient(_decay(*jax.lax.stop_gradient((noise, x)))[1])
    length = 1 / jnp.where(decay > 0, decay, 1.0)
    points = x[..., None] + length[..., None] * offsets
    # A formula that overflows far out is not even evaluated there, so gradients stay finite.
    alive = jnp.isfinite(jax.lax.stop_gradient(noise.logpdf(points)))
    terms = noise.logpdf(jnp.where(alive, points, x[..., None])) + log_weights
    return jax.nn.logsumexp(jnp.where(alive, terms, -jnp.inf), axis=-1) + jnp.log(length)


def limiting_hazard(noise: Noise, knots: Array) -> tuple[Array, Array]:
    """The limit of f/(1 − F), and whether it is known rather than estimated."""
    if noise.tail_hazard is not None:
        return jnp.asarray(noise.tail_hazard, dtype=float), jnp.asarray(not noise.approximation)
    # By l'Hôpital's rule it is the limit of −d log f/dx. Take the two furthest usable probes.
    middle = _MEDIAN * (len(knots) - 1) // (len(_LOG_ODDS) - 1)
    spread = knots[middle + middle // 4] - knots[middle]
    probes = knots[middle] + spread * np.array(_PROBE_DISTANCES)
    log_density, decay = jax.lax.stop_gradient(_decay(noise, probes))
    usable = jnp.cumprod(jnp.isfinite(log_density) & jnp.isfinite(decay)).sum()
    last = jnp.maximum(usable - 1, 0)
    falling = decay[last] < 0.999 * decay[jnp.maximum(last - 1, 0)]
    hazard = _decay(noise, jnp.where(usable > 0, probes[last], knots[middle]))[1]
    bounded = jnp.isfinite(noise.support[1])
    estimate = jnp.where(falling, 0.0, jnp.maximum(hazard, 0.0))
    return jnp.where(bounded | (usable == 0), jnp.inf, estimate), bounded
