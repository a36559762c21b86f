"""Float32 logarithms and normal quantiles, as polynomials good to a few units in the last place.

XLA's `log` spends half its time on zeros, infinities and NaN, which a uniform draw never is, and
its `log1p` and `ndtri` are several times slower again.
"""

import itertools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt32
from numpy.polynomial import chebyshev
from scipy import special

from jaxrum._random.bits import uniform32

Float32 = Float[Array, "..."]

_ROOT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)
_MANTISSA_BITS = 23


def _polynomial(
    function: Callable[[np.ndarray], np.ndarray], low: float, high: float, degree: int
) -> Callable[[Float32], Float32]:
    """The Chebyshev interpolant of `function`."""
    middle, radius = (high + low) / 2, (high - low) / 2
    nodes = chebyshev.chebpts1(degree + 1)
    series = chebyshev.chebfit(nodes, function(middle + radius * nodes), degree)
    coefficients = (chebyshev.cheb2poly(series) / radius ** np.arange(degree + 1)).astype(
        np.float32
    )

    def evaluate(x: Float32) -> Float32:
        # Estrin's scheme: Horner's would leave the CPU waiting on one long chain.
        power, terms = x - np.float32(middle), list(coefficients)
        while len(terms) > 1:
            pairs = itertools.zip_longest(terms[::2], terms[1::2])
            terms = [even if odd is None else power * odd + even for even, odd in pairs]
            power *= power
        return terms[0]

    return evaluate


_log1p_over_x = _polynomial(lambda x: np.log1p(x) / x, math.sqrt(0.5) - 1, math.sqrt(2) - 1, 8)


def _reduce(x: Float32) -> tuple[Array, Float32]:
    """e and r with x = 2^e (1 + r), and 1 + r between √½ and √2."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    exponent = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    return exponent, lax.bitcast_convert_type(bits - (exponent << _MANTISSA_BITS), jnp.float32) - 1


def _assemble(exponent: Array, r: Float32) -> Float32:
    return r * _log1p_over_x(r) + exponent.astype(jnp.float32) * np.float32(math.log(2))


def log(x: Float32) -> Float32:
    """log x, for a positive, finite x."""
    return _assemble(*_reduce(x))


def log1m(v: Float32) -> Float32:
    """log(1 − v) for 0 < v < 1, accurate however small v is."""
    exponent, r = _reduce(1 - v)
    return _assemble(exponent, jnp.where(exponent == 0, -v, r))


# Giles, "Approximating the erfinv function": the quantile over 1 − 2v is smooth in
# w = −log(4v(1 − v)). In √(w + 2), one polynomial reaches from the middle to v = 2^-32.
_DEPTH_OFFSET = 2


def _normal_slope_at(root: np.ndarray) -> np.ndarray:
    product = np.exp(_DEPTH_OFFSET - root**2)
    centred = np.sqrt(1 - product)
    return -special.ndtri(product / (2 + 2 * centred)) / centred


_normal_slope = _polynomial(
    _normal_slope_at, math.sqrt(_DEPTH_OFFSET), math.sqrt(_DEPTH_OFFSET + 30 * math.log(2)), 15
)


def normal_isf(v: Float32) -> Float32:
    """The standard normal quantile with probability v above it, for v from 2^-32."""
    return (1 - 2 * v) * _normal_slope(jnp.sqrt(_DEPTH_OFFSET - log(4 * v * (1 - v))))


_cosine_of_root = _polynomial(lambda x: np.cos(np.sqrt(x)), 0, math.pi**2 / 4, 4)
_sinc_of_root = _polynomial(lambda x: np.sinc(np.sqrt(x) / math.pi), 0, math.pi**2 / 4, 4)


def normal_pair(length: UInt32[Array, "..."], turn: UInt32[Array, "..."]) -> tuple[Float32, ...]:
    """Two independent standard normals from two words, by Box and Muller's method."""
    radius = jnp.sqrt(-2 * log(uniform32(length)))
    # Half a circle. The bit that `uniform32` leaves chooses which half.
    radius = lax.bitcast_convert_type(radius.view(jnp.uint32) ^ length << 31, jnp.float32)
    angle = turn.astype(jnp.int32).astype(jnp.float32) * np.float32(math.pi * 2.0**-32)
    return radius * _cosine_of_root(angle**2), radius * angle * _sinc_of_root(angle**2)
