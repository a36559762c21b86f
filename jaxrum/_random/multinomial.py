"""Exact binomial and multinomial draws, for up to 10^15 trials.

`jax.random.binomial` is several times slower, has a wrong Stirling term, loses its acceptance test
to rounding past 10^13 trials, and can loop for ever. The method is the same: Hörmann's BTRS ("The
generation of binomial random variates"), with inversion for small means.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxrum._random.bits import uniform64, words_of
from jaxrum._random.logarithm import log_ratio, series
from jaxrum._util import devices
from jaxrum._util.fusion import lanes_last, unfused
from jaxrum._util.programs import Effort, program

# The sampler tries this many binomials at a time on a CPU. Each lane owns a column of a tile, and
# keeps the draws that it still owes as the bits of one word.
_LANES, _DEPTH = 512, 64
_SMALLEST_CAPACITY = 2**16
_NODE_STRIDE = 0x1E3779B97F4A7C15

_LEAST_BTRS_MEAN = 10
# A count with a mean under 10 passes this with a probability below 10^-18.
_INVERSION_TERMS = 48
_REJECTED = -1.0

# From here on, six terms of Stirling's series are good to 10^-14.
_LEAST_STIRLING = 8
_STIRLING_SERIES = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360


class Splits(NamedTuple):
    """Multinomials as trees of binomials, in flat arrays that know neither the rows nor the cells.

    A queue starts with each row's trials. A level of the tree takes a block of counts from its
    front, and puts their left parts and then their right parts at its back. The last are the cells.
    """

    seeds: Int[Array, " capacity"]
    shares: Float[Array, " capacity"]
    """The left part's share of each split, or minus the right part's if that is smaller."""
    trials: Float[Array, " capacity"]
    rows: Int[Array, ""]
    splits: Int[Array, ""]


def multinomial(
    keys: UInt32[Array, "rows 2"], trials: Int[Array, " rows"], weights: Float[Array, "rows k"]
) -> Int[Array, "rows k"]:
    """Counts for each row, from its key alone. Weights need not sum to 1.

    A weight that is negative or not finite counts as 0, so the loop ends whatever the input.
    """
    return _of_all_lanes(keys, trials, weights)


@lanes_last
def _of_all_lanes(keys: Array, trials: Array, weights: Array) -> Array:
    """Under `vmap`, every lane's rows join one queue."""
    rows, k, lanes = weights.shape
    keys, weights = (x.swapaxes(1, 2).reshape(rows * lanes, -1) for x in (keys, weights))
    drawn = read(draw(plan(keys, trials.ravel(), weights, shared=False)), rows * lanes, k)
    return drawn.reshape(rows, lanes, k).swapaxes(1, 2)


def plan(keys: Array, trials: Array, weights: Array, *, shared: bool) -> Splits:
    """The splits to draw. `shared` pads them, so that every shape calls one compiled `draw`."""
    rows, k = weights.shape
    splits = (k - 1) * rows
    if shared:
        capacity = _SMALLEST_CAPACITY * devices.breadth()
        while capacity < splits:
            capacity *= 4
    else:
        lanes = min(_LANES * devices.breadth(), rows * -(-k // 2))
        capacity = lanes * -(-splits // lanes)
    seed = keys[:, 0].astype(jnp.int64) << 32 | keys[:, 1].astype(jnp.int64)
    seeds = seed + jnp.arange(k - 1)[:, None] * _NODE_STRIDE
    columns = unfused(lambda: (seeds, _shares(weights.T), trials.astype(float)))
    seeds, shares, trials = (_lengthened(column.ravel(), capacity) for column in columns)
    return Splits(seeds, shares, trials, jnp.int32(rows), jnp.int32(splits))


def _lengthened(values: Array, length: int) -> Array:
    """`jnp.pad`, which XLA would not vectorise."""
    return jnp.concatenate([values, jnp.zeros(length - len(values), values.dtype)])


def read(queue: Array, rows: int, k: int) -> Int[Array, "rows k"]:
    return queue[(k - 1) * rows : (2 * k - 1) * rows].reshape(k, rows).T.astype(jnp.int64)


def _shares(weights: Float[Array, "k rows"]) -> Float[Array, "k-1 rows"]:
    """Undo the tree's levels, from the cells back to the root."""
    weights, levels = jnp.where((weights > 0) & jnp.isfinite(weights), weights, 0.0), []
    while (width := len(weights)) > 1:
        pairs = width - (1 << (width - 1).bit_length() - 1)
        unsplit, left, right = jnp.split(weights, [width - 2 * pairs, width - pairs])
        smaller = jnp.where(left < right, left, right)
        share = jnp.where(smaller > 0, smaller / (left + right), 0.0)
        levels.append(jnp.where(right < left, -share, share))
        weights = jnp.concatenate([left + right, unsplit])
    return jnp.concatenate(levels[::-1])


def _tile(capacity: int) -> tuple[int, int]:
    lanes = min(_LANES * devices.breadth(), capacity)
    return min(_DEPTH, -(-capacity // lanes)), lanes


@program(Effort.TUNED)
def draw(splits: Splits) -> Float[Array, " room"]:
    """The whole queue."""
    depth, lanes = _tile(len(splits.seeds))
    lane, row = jnp.arange(lanes, dtype=jnp.int32), np.arange(depth, dtype=np.int32)[:, None]
    queue = _lengthened(splits.trials, 3 * len(splits.seeds) + (depth + 2) * lanes)
    spare = len(queue) - 2 * lanes + lane

    def draw_tile(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        start, front, back, queue = carry
        end = jnp.minimum(back, splits.splits)
        trials = lax.dynamic_slice_in_dim(queue, start, depth * lanes).reshape(depth, lanes)
        owes = (trials > 0) & (start + row * lanes + lane < end)

        def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            owed, tries, queue = carry
            lowest = lax.population_count(~owed & (owed - 1)).astype(jnp.int32)
            at = start + lowest * lanes + lane
            seed, share, n = unfused(
                lambda: [x.at[at].get(mode="clip") for x in (splits.seeds, splits.shares, queue)]
            )
            n = jnp.where(owed == 0, 0.0, n)
            drawn = _attempt(seed, tries, n, jnp.abs(share))
            left = jnp.where(jnp.signbit(share), n - drawn, drawn)
            # A rejected draw is written too, and a later try writes over it.
            first = jnp.where(owed == 0, spare, at + (back - front))
            second = jnp.where(owed == 0, spare + lanes, first + (end - front))
            queue = queue.at[jnp.concatenate([first, second])].set(
                jnp.concatenate([left, n - left]), unique_indices=True, mode="promise_in_bounds"
            )
            accepted = drawn != _REJECTED
            return jnp.where(accepted, owed & (owed - 1), owed), (tries + 1) * ~accepted, queue

        owed = jnp.sum(owes.astype(jnp.int64) << row.astype(np.int64), axis=0)
        queue = lax.while_loop(lambda c: jnp.any(c[0] != 0), attempt, (owed, 0 * lane, queue))[2]
        start = jnp.minimum(start + depth * lanes, end)
        is_level_done = start == end
        back = jnp.where(is_level_done, back + 2 * (end - front), back)
        return start, jnp.where(is_level_done, end, front), back, queue

    first: Any = jnp.int32(0), jnp.int32(0), splits.rows, queue
    return lax.while_loop(lambda carry: carry[0] < splits.splits, draw_tile, first)[3]


def _attempt(seed: Array, tries: Array, n: Array, p: Array) -> Array:
    def uniforms() -> tuple[Array, Array]:
        a, b, c, d = words_of((seed >> 32).astype(jnp.uint32), seed.astype(jnp.uint32), tries)
        return uniform64(a, b), uniform64(c, d)

    return _propose(*unfused(uniforms), n, p)


def _propose(u: Array, v: Array, n: Array, p: Array) -> Array:
    """One try at Binomial(n, p) for p ≤ ½: the count, or `_REJECTED`."""
    mean = n * p
    small = mean < _LEAST_BTRS_MEAN
    inverted = lax.cond(
        jnp.any(small & (mean > 0)), _invert, lambda u, n, p: jnp.zeros_like(u), u, n, p
    )
    tried = lax.cond(
        jnp.all(small), lambda u, *_: jnp.zeros_like(u), _transformed_rejection, u - 0.5, v, n, p
    )
    return jnp.where(small, inverted, tried)


def _invert(u: Array, n: Array, p: Array) -> Array:
    """Counts the terms of the distribution function that are below u."""
    odds, count, mass = p / (1 - p), jnp.zeros_like(u), jnp.exp(n * log_ratio(1 - p, 1.0, -p))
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
        step * log_ratio(rising, falling, rising - falling)
        - (mode + 0.5) * log_ratio(x + 1, mode + 1, step)
        - (n - mode + 0.5) * log_ratio(n - x + 1, n - mode + 1, -step)
        + (_stirling_series(mode) + _stirling_series(n - mode))
        - (_stirling_error(fewer) + _stirling_series(n - fewer))
    )


def _stirling_series(x: Array) -> Array:
    r = 1 / (x + 1)
    return r * series(_STIRLING_SERIES, r * r)


def _stirling_error(x: Array) -> Array:
    """log x! less Stirling's approximation at x + 1. A table's lookup would not be vectorised."""
    error = _stirling_series(x)
    for small in range(_LEAST_STIRLING):
        stirling = (small + 0.5) * math.log(small + 1) - small - 1 + math.log(2 * math.pi) / 2
        error = jnp.where(x == small, math.lgamma(small + 1) - stirling, error)
    return error
