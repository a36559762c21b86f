"""The random choices that algorithms make. Each fuses into its caller, as `jax.random` does not."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from jaxrum._random import polynomials
from jaxrum._random.bits import Stream, derive, uniform32
from jaxrum._random.logarithm import series
from jaxrum._util.fusion import lanes_last, unfused

# Up to this many items, a loop over them is quicker than XLA's sort.
_COMPARISON_LIMIT = 256
# Up to this many, one draw and a running count are quicker than a ticket for each.
_COUNTING_LIMIT = 16
# A gamma draw is rejected under 1 time in 20, so only a shape of NaN comes this far.
_MOST_TRIES = 32
_LOG_SERIES = tuple(-((-1) ** power) / power for power in range(4, 15))


def _stream(key: Array, shape: tuple[int, ...]) -> Stream:
    return Stream(
        jax.random.key_data(key), jnp.arange(math.prod(shape), dtype=jnp.int32).reshape(shape)
    )


def words(key: Array, shape: tuple[int, ...] = ()) -> UInt32[Array, "..."]:
    """Independent random 32-bit words."""
    return _stream(key, shape).words()[0]


def split(key: Array, count: int) -> list[Array]:
    """Independent keys."""
    data = jax.random.key_data(key)
    return [jax.random.wrap_key_data(derive(data, i), impl="threefry2x32") for i in range(count)]


def uniform(key: Array, shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
    """Independent float64 uniforms, strictly inside (0, 1)."""
    return _stream(key, shape).uniforms()[0]


def permutation(key: Array, n: int, slot: ArrayLike = 0) -> Int[Array, " n"]:
    """The numbers 0 to n − 1 in a uniformly random order. Different slots are independent."""
    index, index_mask = np.arange(n, dtype=np.int32)[:, None], (1 << n.bit_length()) - 1

    def by_sorting(key: Array, slot: Array) -> Array:
        def distinct_tickets() -> Array:
            high, low, _, _ = Stream(key.T, index).words(slot)
            return (high.astype(jnp.int64) << 31 ^ low) & ~index_mask | index

        return (jnp.sort(unfused(distinct_tickets).T, stable=False).T & index_mask).astype(
            jnp.int32
        )

    def by_swapping(key: Array, slot: Array) -> Array:
        """Fisher and Yates: each item takes a random place so far, whose holder goes to the end."""
        lanes = key.shape[1]

        def random_places() -> Array:
            place = Stream(key.T, index).uniforms(slot)[0] * (index + 1)
            return place.astype(jnp.int32) * lanes + jnp.arange(lanes, dtype=jnp.int32)

        def insert(item: Array, order: Array) -> Array:
            at, new = places[item], jnp.full(lanes, item, jnp.int32)
            holders = unfused(lambda: order.at[at].get(mode="promise_in_bounds"))
            order = lax.dynamic_update_slice_in_dim(order, holders, item * lanes, 0)
            return order.at[at].set(new, unique_indices=True, mode="promise_in_bounds")

        places = unfused(random_places)
        return lax.fori_loop(1, n, insert, jnp.zeros(n * lanes, jnp.int32)).reshape(n, lanes)

    order = by_swapping if n <= _COMPARISON_LIMIT else by_sorting
    return lanes_last(order)(jax.random.key_data(key), slot)


def descending(values: Float[Array, " n"]) -> Int[Array, " n"]:
    """The positions from the greatest value to the least, with equal ones in their own order."""
    n = len(values)
    if n > _COMPARISON_LIMIT:
        return jnp.argsort(-values).astype(jnp.int32)
    position = jnp.arange(n, dtype=jnp.int32)
    return jnp.zeros_like(position).at[_ranks(-values)].set(position, unique_indices=True)


@lanes_last
def _ranks(values: Array) -> Int[Array, "n lanes"]:
    """Each value's place in ascending order, with equal ones in their own order."""
    position = jnp.arange(len(values), dtype=jnp.int32)[:, None]

    def add(ranks: Array, rival: tuple[Array, Array]) -> tuple[Array, None]:
        value, at = rival
        return ranks + ((value < values) | (value == values) & (at < position)), None

    rivals = values, jnp.arange(len(values), dtype=jnp.int32)
    return lax.scan(add, jnp.zeros(values.shape, jnp.int32), rivals, unroll=8)[0]


def choose(key: Array, allowed: Bool[Array, "... k"]) -> Int[Array, "..."]:
    """A uniformly random allowed position along the last axis; any position if none is allowed."""
    return _choose(jax.random.key_data(key), allowed)


@lanes_last
def _choose(key: Array, allowed: Array) -> Array:
    index = jnp.arange(math.prod(allowed.shape[:-1]), dtype=jnp.int32).reshape(
        *allowed.shape[:-1], 1
    )
    if (k := allowed.shape[-2]) <= _COUNTING_LIMIT:
        so_far = list(itertools.accumulate(jnp.unstack(allowed.astype(jnp.int32), axis=-2)))
        luck = Stream(key.T, index[..., 0, :]).uniforms()[0]
        passed = (luck * jnp.where(so_far[-1] > 0, so_far[-1], k)).astype(jnp.int32)
        chosen = sum((count <= passed).astype(jnp.int32) for count in so_far)
        return jnp.where(so_far[-1] > 0, chosen, passed)
    position = jnp.arange(k)[:, None]

    def tickets() -> Array:
        luck = Stream(key.T, index).words()[0].astype(jnp.int64)
        return allowed.astype(jnp.int64) << 62 | luck << 30 | position

    return (jnp.max(unfused(tickets), axis=-2) & (2**30 - 1)).astype(jnp.int32)


def argmax(key: Array, values: Array) -> Int[Array, "..."]:
    """The position of the greatest value along the last axis, with ties broken uniformly."""
    return choose(key, values == values.max(axis=-1, keepdims=True))


def normal(key: Array, shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
    """Independent standard normals, good to float32."""
    return polynomials.normal_isf(uniform32(words(key, shape))).astype(float)


def beta(key: Array, a: ArrayLike, b: ArrayLike) -> Float[Array, "..."]:
    """Independent Beta(a, b) draws, for a and b from 1 up."""
    first, second = _gamma(jax.random.key_data(key), jnp.stack(jnp.broadcast_arrays(a, b)) * 1.0)
    return first / (first + second)


@lanes_last
def _gamma(key: Array, shape: Array) -> Array:
    """Marsaglia and Tsang, "A Simple Method for Generating Gamma Variables" (2000)."""
    index = jnp.arange(math.prod(shape.shape[:-1]), dtype=jnp.int32).reshape(*shape.shape[:-1], 1)
    d = shape.astype(float) - 1 / 3
    narrow = d.astype(jnp.float32)
    spread = lax.rsqrt(9 * narrow)

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        tries, drawn = carry
        # Slot 0 is left for the other draws that share this key.
        first, second, _, _ = Stream(key.T, index).words(tries + 1)
        y = unfused(lambda: spread * polynomials.normal_isf(uniform32(first)))
        accepted = (y > -1) & (polynomials.log(uniform32(second)) < 3 * narrow * _past_cubic(y))
        return tries + 1, jnp.where((drawn == -1) & accepted, y, drawn)

    def owes(carry: tuple[Array, Array]) -> Array:
        least = functools.reduce(jnp.minimum, jnp.unstack(carry[1]))
        return (least.min() == -1) & (carry[0] < _MOST_TRIES)

    owed = jnp.full(shape.shape, -1, jnp.float32)
    return d * (1 + lax.while_loop(owes, attempt, (jnp.int32(0), owed))[1].astype(float)) ** 3


def _past_cubic(y: Array) -> Array:
    """log(1 + y) − y + y²/2 − y³/3, without cancelling near 0."""
    whole = polynomials.log(jnp.maximum(1 + y, 1e-9)) - y * (1 - y * (1 / 2 - y / 3))
    return jnp.where(jnp.abs(y) < 1 / 4, y**4 * series(_LOG_SERIES, y), whole)
