"""The ground truth: every round is drawn."""

import functools
import operator
from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, UInt32

from jaxrum._random.bits import Stream, derive
from jaxrum._util.fusion import unfused
from jaxrum.engines.engine import Engine, take_rows
from jaxrum.protocol.feedback import Query
from jaxrum.protocol.model import RoundSampler

# A row's rounds are cut into blocks, each with a key, and `lax.scan` walks a block a slab at a
# time. A block's counts fit in a byte, so 32 or 64 lanes are added at once.
_SLAB = 16
_BLOCK = 15 * _SLAB
# A slab of this many draws stays in the cache, and outweighs the cost of starting its loops.
_SLAB_DRAWS = 2**16


class Scan(Engine):
    """Plays blocks of rounds side by side, from many rows of many runs."""

    sampler: RoundSampler
    single_rounds: bool = eqx.field(static=True, default=False)

    name: ClassVar[str] = "scan"

    def answer(self, keys: UInt32[Array, "rows 2"], query: Query) -> Array:
        if self.single_rounds:
            rounds = jnp.zeros((1, len(keys)), jnp.int32)
            tally = self._count(self._rounds_of(query)(Stream(keys, rounds)), rounds < query.rounds)
            return self._by_row(tally, query).astype(self.feedback.tally_dtype)

        blocks = -(-query.rounds // _BLOCK)
        ends, lanes = jnp.cumsum(blocks), self._lanes

        def add_tile(tile: Array, tally: Array) -> Array:
            work = tile * lanes + jnp.arange(lanes)
            row = jnp.minimum(jnp.searchsorted(ends, work, side="right"), len(keys) - 1)
            block, rows = work - (ends - blocks)[row], take_rows(query, row)
            # Even shares, since a tile takes as long as its longest block.
            share = (rows.rounds + blocks[row] - 1 - block) // jnp.maximum(blocks[row], 1)
            left = jnp.where(work < ends[-1], share, 0).astype(jnp.int32)
            part = self._play_block(derive(keys[row], block), rows._replace(rounds=left))
            return tally.at[row].add(part.astype(tally.dtype), indices_are_sorted=True)

        # The trip count is traced, so idle rows cost nothing and no number of rounds recompiles.
        return lax.fori_loop(0, -(-ends[-1] // lanes), add_tile, self._no_tally(len(keys)))

    def seconds(self, rounds: int, rows: int) -> float:
        k = self.feedback.k
        ranking, setting_up = (1.5 + k / 20, 20 + 2 * k) if self.feedback.m > 1 else (0, 20)
        each = 1.5 * self.sampler.slowness + ranking
        return k * (rounds * each + (0 if self.single_rounds else rows * setting_up)) * 1e-9

    @property
    def _lanes(self) -> int:
        fitting = 1 << (_SLAB_DRAWS // (_SLAB * self.feedback.k)).bit_length()
        return min(max(32, fitting // (2 if self.feedback.m > 1 else 1)), 1024)

    def _rounds_of(self, query: Query) -> Callable[[Stream], Array]:
        return self.sampler.for_subsets(
            query.subsets.T, None if query.mask is None else query.mask.T
        )

    def _play_block(self, keys: Array, query: Query) -> Array:
        play = self._rounds_of(query)
        longest = query.rounds.max()

        def add_slab(tally: Array, start: Array) -> Array:
            rounds = start + lax.broadcasted_iota(jnp.int32, (_SLAB, len(keys)), 0)
            return tally + self._count(play(Stream(keys, rounds)), rounds < query.rounds)

        def step(tally: Array, start: Array) -> tuple[Array, None]:
            return lax.cond(start < longest, add_slab, lambda tally, _: tally, tally, start), None

        counter = jnp.uint8 if self.feedback.tally_dtype is np.int64 else jnp.float64
        empty = jnp.zeros((*self.feedback.tally_shape, len(keys)), counter)
        tally, _ = lax.scan(step, empty, jnp.arange(0, _BLOCK, _SLAB, dtype=jnp.int32))
        return self._by_row(tally, query)

    def _count(self, outcomes: Array, played: Bool[Array, "rounds lanes"]) -> Array:
        """The tally of a slab, with lanes last."""
        k, m = self.feedback.k, self.feedback.m
        narrow = jnp.int8 if k <= jnp.iinfo(jnp.int8).max else jnp.int32
        if self.feedback.kind == "winner":
            wins = jnp.where(played, outcomes, -1).astype(narrow)
            positions = np.arange(k, dtype=narrow)[:, None]
            return unfused(lambda: _total([win == positions for win in wins], jnp.uint8))
        if self.feedback.kind == "ranking":
            places = jnp.where(played, jnp.minimum(outcomes, m), m).astype(narrow).swapaxes(0, 1)
            return unfused(lambda: _total([place[:, None] < place for place in places], jnp.uint8))
        return _total(list(jnp.where(played, outcomes, 0)), jnp.float64)[None]

    def _by_row(self, tally: Array, query: Query) -> Array:
        tally = jnp.moveaxis(tally, -1, 0)
        if query.mask is None or self.feedback.kind != "ranking":
            return tally
        return jnp.where(query.mask[:, :, None] & query.mask[:, None, :], tally, 0)


def _total(terms: list[Array], dtype: type) -> Array:
    """A sum written out term by term, which XLA's CPU compiler vectorises, unlike `jnp.sum`."""
    return functools.reduce(operator.add, (term.astype(dtype) for term in terms))
