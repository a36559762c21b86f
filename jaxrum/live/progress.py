"""One run of an algorithm, stepped from the host with the keys that the driver would use."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrum._random.bits import derive
from jaxrum._util.precision import float64, widen
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.feedback import ROUND_LIMIT, Query
from jaxrum.simulation.driver import IDLE_STEP_LIMIT, Slot, Status, step_key


class Progress(NamedTuple):
    """A run between two queries' tallies."""

    state: Any
    query: Query
    """The rounds to play next, if the run is still going."""
    step: int
    rounds: int
    """Those of the earlier queries."""
    status: int
    best: int


@dataclasses.dataclass(frozen=True)
class Stepper:
    """Given the tallies of run 0 of `simulate`, it repeats that run exactly."""

    algorithm: Algorithm
    key: NDArray[np.uint32]
    n: int

    def start(self) -> Progress:
        with float64():
            return self._until_a_question(_init(widen(self.algorithm), self.key, self.n), 0, 0)

    def advance(self, progress: Progress, tally: NDArray[Any]) -> Progress:
        state, query, step, rounds, _, _ = progress
        with float64():
            state = _tell(widen(self.algorithm), self.key, step, state, query, tally)
            return self._until_a_question(state, step + 1, rounds + int(query.rounds.sum()))

    def empty_tally(self, query: Query) -> NDArray[Any]:
        feedback = self.algorithm.feedback
        return np.zeros((len(query.rounds), *feedback.tally_shape), feedback.tally_dtype)

    @property
    def max_rounds(self) -> int:
        return getattr(self.algorithm, "max_rounds", None) or ROUND_LIMIT

    def _until_a_question(self, state: Any, first_step: int, rounds: int) -> Progress:
        """Pass over any queries that ask for no rounds."""
        algorithm = widen(self.algorithm)
        for step in range(first_step, first_step + IDLE_STEP_LIMIT + 1):
            query, done, best = jax.device_get(_look(algorithm, self.key, step, state))
            asked = query.rounds.sum(dtype=float)
            if done or query.rounds.any():
                break
            state = _tell(algorithm, self.key, step, state, query, self.empty_tally(query))
        if done:
            status = Status.FINISHED
        elif asked == 0 or query.rounds.min() < 0:
            status = Status.STALLED
        else:
            status = Status.CAPPED if rounds + asked > self.max_rounds else Status.RUNNING
        return Progress(state, query, step, rounds, int(status), int(best))


@functools.partial(jax.jit, static_argnames="n")
def _init(algorithm: Algorithm, key: Any, n: int) -> Any:
    return algorithm.init(step_key(derive(key, 0), 0, Slot.INIT), n)


@jax.jit
def _look(algorithm: Algorithm, key: Any, step: Any, state: Any) -> tuple[Query, Any, Any]:
    query = algorithm.ask(step_key(derive(key, 0), step, Slot.ASK), state)
    return query, algorithm.done(state), algorithm.best(state)


@jax.jit
def _tell(algorithm: Algorithm, key: Any, step: Any, state: Any, query: Query, tally: Any) -> Any:
    return algorithm.tell(step_key(derive(key, 0), step, Slot.TELL), state, query, tally)
