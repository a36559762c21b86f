"""The random choices that algorithms make. Each fuses into its caller, as `jax.random` does not."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from jaxrum._random.bits import Stream
from jaxrum._util.fusion import unfused

# Up to this many items, comparing all pairs is quicker than XLA's sort.
_COMPARISON_LIMIT = 256


def _stream(key: Array, shape: tuple[int, ...]) -> Stream:
    return Stream(
        jax.random.key_data(key), jnp.arange(math.prod(shape), dtype=jnp.int32).reshape(shape)
    )


def words(key: Array, shape: tuple[int, ...] = ()) -> UInt32[Array, "..."]:
    """Independent random 32-bit words."""
    return _stream(key, shape).words()[0]


def uniform(key: Array, shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
    """Independent float64 uniforms, strictly inside (0, 1)."""
    return _stream(key, shape).uniforms()[0]


def permutation(key: Array, n: int, slot: ArrayLike = 0) -> Int[Array, " n"]:
    """The numbers 0 to n − 1 in a uniformly random order. Different slots are independent."""
    index_mask = (1 << n.bit_length()) - 1

    def distinct_tickets() -> Array:
        high, low, _, _ = _stream(key, (n,)).words(slot)
        return (high.astype(jnp.int64) << 31 ^ low) & ~index_mask | jnp.arange(n)

    tickets = unfused(distinct_tickets)
    if n > _COMPARISON_LIMIT:
        return (jnp.sort(tickets, stable=False) & index_mask).astype(jnp.int32)
    return _ranks(tickets)


def descending(values: Float[Array, " n"]) -> Int[Array, " n"]:
    """The positions from the greatest value to the least, with equal ones in their own order."""
    n = len(values)
    if n > _COMPARISON_LIMIT:
        return jnp.argsort(-values).astype(jnp.int32)
    position = jnp.arange(n, dtype=jnp.int32)
    return jnp.zeros_like(position).at[_ranks(-values)].set(position, unique_indices=True)


def _ranks(values: Array) -> Int[Array, " n"]:
    """Each value's place in ascending order, with equal ones in their own order."""
    position = jnp.arange(len(values), dtype=jnp.int32)

    def count(ranks: Array, rival: tuple[Array, Array]) -> tuple[Array, None]:
        value, at = rival
        return ranks + ((value < values) | (value == values) & (at < position)), None

    return lax.scan(count, jnp.zeros_like(position), (values, position), unroll=8)[0]


def choose(key: Array, allowed: Bool[Array, "... k"]) -> Int[Array, "..."]:
    """A uniformly random allowed position along the last axis; any position if none is allowed."""
    position = jnp.arange(allowed.shape[-1])
    tickets = allowed.astype(jnp.int64) << 62 | words(key, allowed.shape).astype(jnp.int64) << 30
    return (jnp.max(tickets | position, axis=-1) & (2**30 - 1)).astype(jnp.int32)


def argmax(key: Array, values: Array) -> Int[Array, "..."]:
    """The position of the greatest value along the last axis, with ties broken uniformly."""
    return choose(key, values == values.max(axis=-1, keepdims=True))
