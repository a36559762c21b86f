"""A float64 logarithm that XLA vectorises."""

import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

_ATANH_SERIES = tuple(2 / (2 * term + 1) for term in range(12))
_MANTISSA_BITS = 52


def log_ratio(top: Array, bottom: ArrayLike, excess: Array) -> Array:
    """log(top/bottom), as accurate near 0 as `excess`, which is top − bottom.

    XLA's float64 `log` and `log1p` are not vectorised, and took over half the sampler's time.
    """
    top_bits, bottom_bits = (jnp.asarray(x, float).view(jnp.int64) for x in (top, bottom))
    octaves = (top_bits - bottom_bits + (1 << _MANTISSA_BITS - 1)) >> _MANTISSA_BITS
    near = (bottom_bits + (octaves << _MANTISSA_BITS)).view(float)
    s = jnp.where(octaves == 0, excess, top - near) / (top + near)
    return s * series(_ATANH_SERIES, s * s) + octaves.astype(jnp.int32).astype(float) * math.log(2)


def series(coefficients: tuple[float, ...], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
