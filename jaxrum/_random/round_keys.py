"""JAX keys that draw from `bits`, for the `jax.random` calls in a user's choice model.

JAX's own keys make their bits in a loop of their own, several times slower than these.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array

from jaxrum._random.bits import Stream, Words, stack, threefry, threefry_2x32
from jaxrum._util.fusion import lanes_last

# The counter's last word, apart from the two that `bits` uses.
_SPLIT, _FOLD = np.uint32(3), np.uint32(4)


def _words(key: Array, index: Any, purpose: np.uint32) -> Words:
    zero = np.uint32(0)
    return threefry((key[0], key[1], key[2], zero), (index.astype(jnp.uint32), zero, zero, purpose))


def _indices(shape: tuple[int, ...]) -> Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _random_bits(key: Array, bit_width: int, shape: tuple[int, ...]) -> Array:
    @lanes_last
    def bits(first: Array, second: Array, round_number: Array) -> Array:
        low, high = threefry_2x32((first, second), (round_number, _indices(shape)[..., None]))
        if bit_width == 64:
            return high.astype(jnp.uint64) << 32 | low.astype(jnp.uint64)
        return high.astype(f"uint{bit_width}")

    return bits(*key)


_IMPLEMENTATION = define_prng_impl(
    key_shape=(3,),
    seed=lambda seed: jnp.zeros(3, jnp.uint32).at[0].set(seed.astype(jnp.uint32)),
    split=lambda key, shape: stack(_words(key, _indices(shape), _SPLIT)[:3]),
    random_bits=_random_bits,
    fold_in=lambda key, data: stack(_words(key, data, _FOLD)[:3]),
    name="jaxrum_round",
    tag="round",
)


def round_keys(stream: Stream) -> Array:
    """An independent key for each round of a stream."""
    words = jnp.broadcast_arrays(stream.key[..., 0], stream.key[..., 1], stream.rounds)
    data = stack(tuple(word.astype(jnp.uint32) for word in words))
    return jax.random.wrap_key_data(data, impl=_IMPLEMENTATION)
