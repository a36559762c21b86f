"""The same distribution as `scan`, at a cost that does not grow with the rounds."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, UInt32

from jaxrum.engines.engine import Engine, take_rows
from jaxrum.protocol.feedback import Query
from jaxrum.protocol.model import TallySampler

_LANES = 256
_TILE_ENTRIES = 2**16


class Counts(Engine):
    """Draws each row's tally whole, from its exact distribution."""

    sampler: TallySampler

    name: ClassVar[str] = "counts"

    def answer(self, keys: UInt32[Array, "rows 2"], query: Query) -> Array:
        def play(row: Array, live: Array) -> Array:
            rows = take_rows(query, row)
            return self.sampler(keys[row], rows._replace(rounds=jnp.where(live, rows.rounds, 0)))

        fitting = 1 << (_TILE_ENTRIES // self.feedback.k).bit_length()
        lanes = min(_LANES, len(keys), fitting)
        return self._map_rows(query.rounds > 0, lanes, play)

    def seconds(self, rounds: int, rows: int) -> float:
        return rows * self.feedback.k * 1e-7
