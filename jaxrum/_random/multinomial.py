"""Exact binomial and multinomial draws, for up to 10^15 trials.

`jax.random.binomial` is several times slower, has a wrong Stirling term, loses its acceptance test
to rounding past 10^13 trials, and can loop for ever. The method is the same: Hörmann's BTRS ("The
generation of binomial random variates"), with inversion for small means.
"""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, UInt32

from jaxrum._random.bits import Stream, uniform64
from jaxrum._util.fusion import unfused

_LEAST_BTRS_MEAN = 10
# A count with a mean under 10 passes this with a probability below 10^-18.
_INVERSION_TERMS = 48
_REJECTED = -1.0

# From here on, six terms of Stirling's series are good to 10^-14.
_LEAST_STIRLING = 8
_STIRLING_SERIES = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360
_ATANH_SERIES = tuple(2 / (2 * term + 1) for term in range(12))
_MANTISSA_BITS = 52


def multinomial(
    keys: UInt32[Array, "rows 2"], trials: Int[Array, " rows"], weights: Float[Array, "rows k"]
) -> Int[Array, "rows k"]:
    """Counts for each row, from its key alone. Weights need not sum to 1.

    A row is a chain of binomials. Each row keeps its own place in the chain, so one that has a
    proposal rejected holds up no other. The loop ends whatever the input, NaN included.
    """
    rows, k = weights.shape
    shares = _chain_shares(weights.T).ravel()
    row = jnp.arange(rows, dtype=jnp.int32)

    def attempt(state: tuple[Array, ...]) -> tuple[Array, ...]:
        number, cell, left, counts = state
        at = cell * rows + row
        share = shares.at[at].get(mode="promise_in_bounds")
        a, b, c, d = Stream(keys, number).stacked_words().T
        u, v = uniform64(a, b), uniform64(c, d)
        drawn = unfused(lambda: _propose(u, v, left, jnp.abs(share)))
        accepted = (drawn != _REJECTED) & (cell < k - 1)
        count = jnp.where(accepted, jnp.where(jnp.signbit(share), left - drawn, drawn), 0.0)
        counts = counts.at[at].set(count, unique_indices=True, mode="promise_in_bounds")
        return number + 1, cell + accepted, left - count, counts

    def unfinished(state: tuple[Array, ...]) -> Array:
        _, cell, left, _ = state
        return jnp.any((cell < k - 1) & (left > 0))

    start: tuple[Array, ...] = jnp.int32(0), 0 * row, trials.astype(float), jnp.zeros(k * rows)
    _, _, left, counts = lax.while_loop(unfinished, attempt, start)
    return counts.reshape(k, rows).at[k - 1].set(left).T.astype(jnp.int64)


def _chain_shares(weights: Float[Array, "k rows"]) -> Float[Array, "k rows"]:
    """Each cell's share of the weight from it onwards, or minus the rest's if that is smaller."""
    weights = jnp.where((weights > 0) & jnp.isfinite(weights), weights, 0.0)
    _, later = lax.scan(
        lambda total, weight: (total + weight, total),
        jnp.zeros_like(weights[0]),
        weights,
        reverse=True,
    )
    smaller = jnp.minimum(weights, later)
    share = jnp.where(smaller > 0, smaller / (weights + later), 0.0)
    return jnp.where(later < weights, -share, share)


def _propose(u: Array, v: Array, n: Array, p: Array) -> Array:
    """One try at Binomial(n, p) for p ≤ ½: the count, or `_REJECTED`."""
    mean = n * p
    small = mean < _LEAST_BTRS_MEAN
    inverted = lax.cond(
        jnp.any(small & (mean > 0)), _invert, lambda u, n, p: jnp.zeros_like(u), u, n, p
    )
    return jnp.where(small, inverted, _transformed_rejection(u - 0.5, v, n, p))


def _invert(u: Array, n: Array, p: Array) -> Array:
    """Counts the terms of the distribution function that are below u."""
    odds, count, mass = p / (1 - p), jnp.zeros_like(u), jnp.exp(n * _log_ratio(1 - p, 1.0, -p))
    for x in range(_INVERSION_TERMS):
        count, u, mass = count + (u > mass), u - mass, mass * (odds * (n - x) * (1 / (x + 1)))
    return jnp.minimum(count, n)


def _transformed_rejection(u: Array, v: Array, n: Array, p: Array) -> Array:
    spread = jnp.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    margin = 0.5 - jnp.abs(u)
    count = unfused(lambda: jnp.floor((2 * a / margin + b) * u + n * p + 0.5))
    height = v * (2.83 * b + 5.1) * spread * margin**2 / (b * (a + b * margin**2))
    accepted = (count >= 0) & (count <= n) & (height <= jnp.exp(log_mass_over_mode(count, n, p)))
    return jnp.where(accepted, count, _REJECTED)


def log_mass_over_mode(x: Array, n: Array, p: Array) -> Array:
    """log P(x)/P(mode) under Binomial(n, p), with no term larger than |x − mode| to cancel.

    The mode must be at least 10, and p at most ½.
    """
    mode = jnp.floor((n + 1) * p)
    step = x - mode
    rising, falling = p * (n - x + 1), (1 - p) * (x + 1)
    fewer = jnp.where(2 * x < n, x, n - x)
    return (
        step * _log_ratio(rising, falling, rising - falling)
        - (mode + 0.5) * _log_ratio(x + 1, mode + 1, step)
        - (n - mode + 0.5) * _log_ratio(n - x + 1, n - mode + 1, -step)
        + (_stirling_series(mode) + _stirling_series(n - mode))
        - (_stirling_error(fewer) + _stirling_series(n - fewer))
    )


def _log_ratio(top: Array, bottom: ArrayLike, excess: Array) -> Array:
    """log(top/bottom), as accurate near 0 as `excess`, which is top − bottom.

    XLA's float64 `log` and `log1p` are not vectorised, and took over half the sampler's time.
    """
    top_bits, bottom_bits = (jnp.asarray(x, float).view(jnp.int64) for x in (top, bottom))
    octaves = (top_bits - bottom_bits + (1 << _MANTISSA_BITS - 1)) >> _MANTISSA_BITS
    near = (bottom_bits + (octaves << _MANTISSA_BITS)).view(float)
    s = jnp.where(octaves == 0, excess, top - near) / (top + near)
    return s * _series(_ATANH_SERIES, s * s) + octaves.astype(jnp.int32).astype(float) * math.log(2)


def _stirling_series(x: Array) -> Array:
    r = 1 / (x + 1)
    return r * _series(_STIRLING_SERIES, r * r)


def _stirling_error(x: Array) -> Array:
    """log x! less Stirling's approximation at x + 1. A table's lookup would not be vectorised."""
    error = _stirling_series(x)
    for small in range(_LEAST_STIRLING):
        stirling = (small + 0.5) * math.log(small + 1) - small - 1 + math.log(2 * math.pi) / 2
        error = jnp.where(x == small, math.lgamma(small + 1) - stirling, error)
    return error


def _series(coefficients: tuple[float, ...], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
