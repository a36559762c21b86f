"""Rounds of a RUM in NumPy, with the shortcuts that jaxrum's kernels take.

It uses NumPy's quickest generator, in float32, on blocks that stay in the cache.
"""

import numpy as np
from numpy.typing import NDArray

_BLOCK_DRAWS = 2**16


class Rounds:
    """Plays one subset, a block of rounds at a time. Arrays are ``[k, block]``."""

    def __init__(self, utilities: NDArray[np.float64], noise: str) -> None:
        self.bits = np.random.SFC64(0)
        self.noise, self.k = noise, len(utilities)
        self.block = _BLOCK_DRAWS // self.k // 64 * 64
        shifts = (utilities - utilities.max())[:, None]
        offsets = {
            "gumbel": np.exp(-shifts),
            "exponential": -np.exp(-shifts),
            "uniform": shifts * 2**31,
            "normal": shifts,
        }
        self.offsets = offsets[noise].astype(np.float32)
        self.scores = np.empty((self.k, self.block), np.float32)
        self.flags = np.empty((self.k, self.block), bool)

    def draw(self) -> NDArray[np.float32]:
        x = self.scores
        words = self.bits.random_raw(x.size // 2).view(np.int32).reshape(x.shape)
        words &= 2**31 - 1
        np.copyto(x, words, casting="unsafe")
        if self.noise == "uniform":
            return np.subtract(self.offsets, x, out=x)
        if self.noise == "exponential":
            return np.multiply(x, self.offsets, out=x)
        x += 0.5
        x *= np.float32(2.0**-31)
        if self.noise == "gumbel":
            return np.multiply(np.log(x, out=x), self.offsets, out=x)
        # Box and Muller's method is vectorised, and so quicker than NumPy's own ziggurat.
        radius, angle = x.reshape(2, -1)
        length = np.sqrt(-2 * np.log(radius, out=radius), out=radius).copy()
        angle *= np.float32(2 * np.pi)
        np.multiply(np.cos(angle, out=radius), length, out=radius)
        np.multiply(np.sin(angle, out=angle), length, out=angle)
        return np.add(x, self.offsets, out=x)

    def wins(self, blocks: int) -> NDArray[np.int64]:
        total = np.zeros(self.k, np.int64)
        for _ in range(blocks):
            scores = self.draw()
            total += count(np.equal(scores, scores.max(axis=0), out=self.flags))
        return total

    def pairs(self, blocks: int, m: int) -> NDArray[np.int64]:
        total = np.zeros((self.k, self.k), np.int64)
        for _ in range(blocks):
            scores = self.draw()
            places = np.zeros(scores.shape, np.int8)
            for rival in scores:
                places += np.greater(rival, scores, out=self.flags).view(np.int8)
            np.minimum(places, m, out=places)
            for row, place in zip(total, places, strict=True):
                row += count(np.less(place, places, out=self.flags))
        return total


def count(flags: NDArray[np.bool_]) -> NDArray[np.int64]:
    packed = np.packbits(flags.ravel()).view(np.uint64).reshape(len(flags), -1)
    return np.bitwise_count(packed).sum(axis=1, dtype=np.int64)
