"""The one loop between an algorithm and an engine, for many runs at once.

Runs occupy lanes, and `vmap` steps them together. A lane whose run has stopped takes the next run,
so a slow run holds up one lane only. Every key derives from the run's number, so a run's outcome
does not depend on its lane or on its neighbours.
"""

import enum
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int, UInt32

from jaxrum._random.bits import derive
from jaxrum._util.errors import JaxrumError
from jaxrum.engines import Engine
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.feedback import Query

IDLE_STEP_LIMIT = 1000
_MOST_LANES = 512
# Lanes times the numbers in one run's state, query and tally: about what the cache holds.
_LANE_ENTRIES = 2**18
_RUN_ENTRY_LIMIT = 2**27


class Status(enum.IntEnum):
    """How a run ended."""

    FINISHED = 0
    CAPPED = 1
    """Its next query would have passed the cap on rounds."""
    STALLED = 2
    """It kept asking for no rounds, or asked for a negative number."""
    RUNNING = 3


class Slot(enum.IntEnum):
    """The independent keys of one step. The query's rows take theirs from `ROWS` upwards."""

    INIT = 0
    ASK = 1
    TELL = 2
    ROWS = 3


class Outcomes(NamedTuple):
    item: Int[Array, " runs"]
    rounds: Int[Array, " runs"]
    status: Int[Array, " runs"]
    lost_phase: Int[Array, " runs"]


class Lanes(NamedTuple):
    run: Int[Array, " lanes"]
    key: UInt32[Array, "lanes 2"]
    state: Any
    step: Int[Array, " lanes"]
    idle_steps: Int[Array, " lanes"]
    rounds: Int[Array, " lanes"]
    status: Int[Array, " lanes"]
    lost_phase: Int[Array, " lanes"]


def step_key(run_key: UInt32[Array, "... 2"], step: Any, slot: Slot) -> Array:
    """The JAX key that an algorithm's method gets at this step of a run."""
    return jax.random.wrap_key_data(derive(run_key, step, int(slot)), impl="threefry2x32")


class Driver(eqx.Module):
    """Runs a prepared algorithm against an engine. Its methods are traced, in float64."""

    algorithm: Algorithm
    engine: Engine
    max_rounds: Int[ArrayLike, ""]
    best_items: Bool[ArrayLike, " n"] | None
    """Given when the phase that loses the best item is wanted."""
    n: int = eqx.field(static=True)

    def run(self, key: UInt32[Array, "2"], first: Array, count: Array, capacity: int) -> Outcomes:
        """Runs `first` to `first + count − 1`, at the front of arrays of length `capacity`."""
        width = self._lane_count()

        def refill_and_advance(
            carry: tuple[Array, Lanes, Outcomes],
        ) -> tuple[Array, Lanes, Outcomes]:
            started, lanes, outcomes = carry
            free = lanes.status != Status.RUNNING
            run = started + jnp.cumsum(free) - 1
            starts = free & (run < count)
            lanes = _select(starts, self._start(derive(key, first + run), run), lanes)
            started += starts.sum()
            # Starting runs costs a pass over all lanes, so wait until a quarter are free.
            enough = jnp.where(started < count, 3 * width // 4, 0)
            lanes = lax.while_loop(
                lambda lanes: jnp.sum(lanes.status == Status.RUNNING) > enough,
                lambda lanes: self._step(lanes),
                lanes,
            )
            item = jax.vmap(self.algorithm.best)(lanes.state)
            latest = Outcomes(item, lanes.rounds, lanes.status, lanes.lost_phase)
            outcomes = jax.tree.map(
                lambda old, new: old.at[lanes.run].set(new.astype(old.dtype), mode="drop"),
                outcomes,
                latest,
            )
            return started, lanes, outcomes

        def unfinished(carry: tuple[Array, Lanes, Outcomes]) -> Array:
            started, lanes, _ = carry
            return (started < count) | jnp.any(lanes.status == Status.RUNNING)

        nowhere = jnp.full(width, capacity)
        shapes = jax.eval_shape(lambda: self._start(jnp.zeros((width, 2), jnp.uint32), nowhere))
        empty = jax.tree.map(jnp.zeros_like, shapes)._replace(run=nowhere)
        dtypes = jnp.int32, jnp.int64, jnp.int8, jnp.int32
        blank = Outcomes(*(jnp.zeros(capacity, dtype) for dtype in dtypes))
        return lax.while_loop(unfinished, refill_and_advance, (jnp.int64(0), empty, blank))[2]

    def _lane_count(self) -> int:
        key = jax.eval_shape(jax.random.key, 0)
        state = jax.eval_shape(lambda key: self.algorithm.init(key, self.n), key)
        query = jax.eval_shape(lambda *given: self.algorithm.ask(*given), key, state)
        check_query_shape(query, self.engine.feedback.k)
        tally = len(query.rounds) * math.prod(self.engine.feedback.tally_shape)
        entries = tally + sum(leaf.size for leaf in jax.tree.leaves((state, query)))
        if entries > _RUN_ENTRY_LIMIT:
            raise JaxrumError(
                f"one run of this algorithm on {self.n:,} items holds {entries:,} numbers, past "
                f"the limit of {_RUN_ENTRY_LIMIT:,}: use fewer items, a smaller k, or m = 1"
            )
        return min(_MOST_LANES, 1 << max(0, (_LANE_ENTRIES // entries).bit_length() - 1))

    def _start(self, keys: UInt32[Array, "lanes 2"], run: Int[Array, " lanes"]) -> Lanes:
        state = jax.vmap(lambda key: self.algorithm.init(key, self.n))(step_key(keys, 0, Slot.INIT))
        status = jnp.where(jax.vmap(self.algorithm.done)(state), Status.FINISHED, Status.RUNNING)
        zeros = jnp.zeros(len(keys), jnp.int64)
        return Lanes(run, keys, state, zeros, zeros, zeros, status.astype(jnp.int32), zeros)

    def _step(self, lanes: Lanes) -> Lanes:
        algorithm = self.algorithm
        query = jax.vmap(algorithm.ask)(step_key(lanes.key, lanes.step, Slot.ASK), lanes.state)
        # Summed in floating point, where a runaway request cannot wrap round.
        asked = jnp.sum(query.rounds.astype(float), axis=1)
        idle_steps = jnp.where(asked == 0, lanes.idle_steps + 1, 0)
        stalled = (idle_steps > IDLE_STEP_LIMIT) | ~jnp.all(query.rounds >= 0, axis=1)
        capped = lanes.rounds + asked > self.max_rounds
        running = lanes.status == Status.RUNNING
        plays = running & ~stalled & ~capped

        rounds = jnp.where(plays[:, None], query.rounds, 0).astype(jnp.int64)
        tally = self._answer(lanes, query._replace(rounds=rounds))
        tell_key = step_key(lanes.key, lanes.step, Slot.TELL)
        state = jax.vmap(algorithm.tell)(tell_key, lanes.state, query, tally)
        state = _select(plays, state, lanes.state)

        status = jnp.select(
            [~running, stalled, capped, jax.vmap(algorithm.done)(state)],
            [lanes.status, Status.STALLED, Status.CAPPED, Status.FINISHED],
            Status.RUNNING,
        )
        step = lanes.step + plays
        return lanes._replace(
            state=state,
            step=step,
            idle_steps=idle_steps,
            rounds=lanes.rounds + rounds.sum(axis=1),
            status=status.astype(jnp.int32),
            lost_phase=self._lost_phase(state, step, lanes.lost_phase),
        )

    def _answer(self, lanes: Lanes, query: Query) -> Array:
        width, rows = query.rounds.shape
        keys = derive(lanes.key[:, None], lanes.step[:, None], int(Slot.ROWS) + jnp.arange(rows))
        flat = jax.tree.map(lambda x: x.reshape(width * rows, *x.shape[2:]), (keys, query))
        return self.engine.answer(*flat).reshape(width, rows, *self.engine.feedback.tally_shape)

    def _lost_phase(self, state: Any, step: Array, earlier: Array) -> Array:
        if self.best_items is None:
            return earlier
        survivors = jax.vmap(self.algorithm.survivors)(state)
        if survivors is None:
            raise JaxrumError("this algorithm eliminates no items, so it has no lost phase")
        return jnp.where((earlier == 0) & ~(survivors & self.best_items).any(axis=1), step, earlier)


def check_query_shape(query: Any, k: int) -> None:
    if not isinstance(query, Query):
        raise JaxrumError(f"`ask` must return a jaxrum.Query, got {type(query).__name__}")
    if query.rounds.ndim != 1 or query.subsets.shape != (len(query.rounds), k):
        raise JaxrumError(
            f"a query needs subsets of shape [rows, {k}] and rounds of shape [rows], "
            f"got {list(query.subsets.shape)} and {list(query.rounds.shape)}"
        )


def _select(chosen: Bool[Array, " lanes"], new: Any, old: Any) -> Any:
    def select(new: Array, old: Array) -> Array:
        return jnp.where(jnp.expand_dims(chosen, range(1, old.ndim)), new, old)

    return jax.tree.map(select, new, old)
