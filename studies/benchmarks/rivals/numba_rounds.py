"""Winners of a RUM in Numba, twice: as loops over rounds, and rewritten to vectorise.

Both take the shortcuts that jaxrum's kernels take. Their generator is Blackman and Vigna's
xoshiro128+, which is quicker than a counter-based one because it keeps a state.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_LANES = 1024
f32, u32 = np.float32, np.uint32
_inline = numba.njit(inline="always", fastmath=True, error_model="numpy")
_compiled = numba.njit(fastmath=True, error_model="numpy")


@_inline
def _next(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, ...]:
    """A uniform, and the next state."""
    v = f32(np.int32(u32(a + d) >> u32(1))) * f32(2.0**-31) + f32(2.0**-32)
    shifted = u32(b << u32(9))
    c, d = u32(c ^ a), u32(d ^ b)
    return v, u32(a ^ d), u32(b ^ c), u32(c ^ shifted), u32(u32(d << u32(11)) | (d >> u32(21)))


def _offsets(utilities: np.ndarray, noise: str) -> np.ndarray:
    shifts = utilities - utilities.max()
    return (np.exp(-shifts) if noise in ("gumbel", "exponential") else shifts).astype(f32)


def looping(utilities: np.ndarray, noise: str) -> Callable[[int], np.ndarray]:
    """One round at a time, with the library's logarithm and its ziggurat for normals."""
    kind = ["uniform", "exponential", "gumbel", "normal"].index(noise)

    @_compiled
    def wins(rng: Any, offsets: np.ndarray, rounds: int) -> np.ndarray:
        a, b, c, d = rng.integers(1, 2**32, 4).astype(u32)
        total = np.zeros(len(offsets), np.int64)
        for _ in range(rounds):
            top, winner = f32(-1e30), 0
            for item, offset in enumerate(offsets):
                if kind == 3:
                    score = offset + f32(rng.standard_normal())
                else:
                    v, a, b, c, d = _next(a, b, c, d)
                    score = offset - v if kind == 0 else offset * (-v if kind == 1 else math.log(v))
                winner = item if score > top else winner
                top = max(top, score)
            total[winner] += 1
        return total

    rng = np.random.Generator(np.random.SFC64(0))
    return lambda rounds: wins(rng, _offsets(utilities, noise), rounds)


@_inline
def _log(x: Any) -> Any:
    """A logarithm that LLVM can vectorise: the exponent, plus a series in (m − 1)/(m + 1)."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    mantissa = np.int32(bits - np.int32(exponent << np.int32(23))).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    series = f32(2) + s * s * (f32(2 / 3) + s * s * (f32(2 / 5) + s * s * f32(2 / 7)))
    return s * series + f32(exponent) * f32(math.log(2))


@_inline
def _cosine(u: Any) -> Any:
    """cos(πu) for u in (0, 1), as a sine's series about the middle."""
    x = (f32(0.5) - u) * f32(math.pi)
    total = f32(1)
    for divisor in (110.0, 72.0, 42.0, 20.0, 6.0):
        total = f32(1) - x * x * f32(1 / divisor) * total
    return x * total


def vectorised(utilities: np.ndarray, noise: str) -> Callable[[int], np.ndarray]:
    """A generator in each of 1,024 lanes, and polynomials for the library's functions."""
    kind = ["uniform", "exponential", "gumbel", "normal"].index(noise)

    @_compiled
    def wins(state: np.ndarray, offsets: np.ndarray, rounds: int) -> np.ndarray:
        s0, s1, s2, s3 = state[0].copy(), state[1].copy(), state[2].copy(), state[3].copy()
        total = np.zeros(len(offsets), np.int64)
        top, winner = np.empty(_LANES, f32), np.zeros(_LANES, np.int32)
        for _ in range(rounds // _LANES):
            top[:] = -1e30
            for item, offset in enumerate(offsets):
                for lane in range(_LANES):
                    v, a, b, c, d = _next(s0[lane], s1[lane], s2[lane], s3[lane])
                    if kind == 3:
                        u, a, b, c, d = _next(a, b, c, d)
                        score = offset + np.sqrt(f32(-2) * _log(v)) * _cosine(u)
                    else:
                        score = offset - v if kind == 0 else offset * (-v if kind == 1 else _log(v))
                    s0[lane], s1[lane], s2[lane], s3[lane] = a, b, c, d
                    winner[lane] = np.int32(item) if score > top[lane] else winner[lane]
                    top[lane] = max(top[lane], score)
            for lane in range(_LANES):
                total[winner[lane]] += 1
        return total

    rng = np.random.default_rng(0)
    return lambda rounds: wins(
        rng.integers(1, 2**32, (4, _LANES), u32), _offsets(utilities, noise), rounds
    )
