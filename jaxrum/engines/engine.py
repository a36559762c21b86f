"""What engines share: their interface, and the packing of the rows with work into even tiles."""

import abc
from collections.abc import Callable
from typing import ClassVar

import chex
import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from jaxrum.protocol.feedback import Feedback, Query


class Engine(eqx.Module):
    """Turns queries into tallies for one model and one kind of feedback. It knows no algorithm."""

    feedback: Feedback = eqx.field(static=True)

    name: ClassVar[str]
    exact: ClassVar[bool] = True

    @abc.abstractmethod
    def answer(self, keys: UInt32[Array, "rows 2"], query: Query) -> Array:
        """A tally for each row, which depends on that row and its key alone.

        The rows of many runs come together, so that no run waits for another's longer rows.
        """

    @abc.abstractmethod
    def seconds(self, rounds: int, rows: int) -> float:
        """Roughly what that many rounds, spread over that many rows, cost on one CPU core."""

    def _map_rows(
        self,
        wanted: Bool[Array, " rows"],
        lanes: int,
        play: Callable[[Int[Array, " lanes"], Bool[Array, " lanes"]], Array],
    ) -> Array:
        """`play(row, live)` for the wanted rows, `lanes` at a time, and zeros for the others.

        The trip count is traced, so idle rows cost nothing.
        """
        rows = len(wanted)
        ends = jnp.cumsum(wanted, dtype=jnp.int32)
        slot = jnp.where(wanted, ends - 1, rows + lanes)
        queue = jnp.full(rows + lanes, rows, jnp.int32)
        queue = queue.at[slot].set(jnp.arange(rows, dtype=jnp.int32), mode="drop")

        def fill_tile(tile: Array, tally: Array) -> Array:
            row = lax.dynamic_slice_in_dim(queue, tile * lanes, lanes)
            part = play(jnp.minimum(row, rows - 1), row < rows)
            chex.assert_shape(part, (lanes, *self.feedback.tally_shape))
            return tally.at[row].set(part.astype(tally.dtype), mode="drop")

        return lax.fori_loop(0, -(-ends[-1] // lanes), fill_tile, self._no_tally(rows))

    def _no_tally(self, rows: int) -> Array:
        return jnp.zeros((rows, *self.feedback.tally_shape), self.feedback.tally_dtype)


def take_rows(query: Query, row: Int[Array, "..."]) -> Query:
    mask = None if query.mask is None else query.mask[row]
    return Query(query.subsets[row], query.rounds[row], mask)
