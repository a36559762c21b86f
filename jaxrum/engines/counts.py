"""The same distribution as `scan`, at a cost that does not grow with the rounds."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrum._util import devices
from jaxrum._util.precision import is_traced
from jaxrum._util.programs import Effort, call, program
from jaxrum.engines.engine import Engine, Rows, by_lane, listed, map_rows, marked
from jaxrum.protocol.by_run import ByRun
from jaxrum.protocol.feedback import Query
from jaxrum.protocol.samplers import TallyLaw

_TILE_ROWS, _TILE_SECONDS = 256, 2e-3
_SECONDS_A_CELL = 4e-8


class Counts(Engine):
    """Draws each row's tally whole, from its exact law.

    A subclass may draw from another law by `proposal`, and keep what it learns by `remember`.
    """

    laws: ByRun

    name: ClassVar[str] = "counts"

    @property
    def law(self) -> TallyLaw:
        """Without the leaves that depend on the run."""
        return self.laws.shared

    @property
    def is_small(self) -> bool:
        return self.law.is_small

    def begin(self, run_keys: Array) -> Any:
        return self.laws.own(run_keys)

    def answer(self, memory: Any, keys: Array, query: Query) -> tuple[Array, Any]:
        effort = Effort.PRODUCTS if self.law.seconds(self.feedback.k) else Effort.PLAIN
        truth = call(effort, _truth, self, memory, keys, query)
        plan = _plan(self, memory, keys, query, truth, staged=not is_traced(keys))
        return _read(self, memory, query, truth, self.law.draw(plan))

    def proposal(
        self, memory: Any, keys: Array, query: Query, truth: Float[Array, "lanes rows cells"]
    ) -> Float[Array, "lanes rows cells"]:
        """The parameters to draw from."""
        return truth

    def remember(self, memory: Any, query: Query, truth: Array, statistics: Array) -> Any:
        return memory

    def seconds(self, rounds: int, rows: int) -> float:
        k = self.feedback.k
        return rows * (self.law.cells(k) * _SECONDS_A_CELL + self.law.seconds(k))

    def entries(self, rows: int) -> int:
        return rows * self.law.cells(self.feedback.k) + self.laws.size

    def parameters(self, memory: Any, rows: Rows) -> Float[Array, "rows cells"]:
        """The model's own, for each row that has rounds."""

        def compute(rows: Rows) -> Array:
            subsets, _, mask = rows.query
            if self.laws.source is None:
                return self.law.parameters(subsets, mask)
            one_each = jax.tree.map(lambda column: column[:, None], (subsets, mask))
            return self.laws.map(type(self.law).parameters, rows.own(memory), *one_each)[:, 0]

        k, count = self.feedback.k, len(rows.lane)
        if not (seconds := self.law.seconds(k)):
            return compute(rows)
        fitting = 1 << int(_TILE_SECONDS / seconds).bit_length()
        tile = min(count, devices.breadth() * min(_TILE_ROWS, fitting))
        blank = jnp.ones((count, self.law.cells(k)))
        return map_rows(rows.query.rounds > 0, tile, lambda row: compute(rows.take(row)), blank)


def _truth(engine: Counts, memory: Any, keys: Array, query: Query) -> Array:
    return engine.parameters(memory, Rows.of(keys, query))


@program(Effort.PLAIN)
def _plan(
    engine: Counts, memory: Any, keys: Array, query: Query, truth: Array, *, staged: bool
) -> Any:
    rows = Rows.of(keys, query)
    proposal = engine.proposal(memory, keys, query, by_lane(truth, len(keys)))
    return engine.law.plan(rows.keys, rows.query.rounds, listed(proposal), staged=staged)


@program(Effort.RISING)
def _read(engine: Counts, memory: Any, query: Query, truth: Array, drawn: Array) -> Any:
    lanes, law = len(query.rounds), engine.law
    statistics = law.statistics(drawn, *truth.shape)
    is_sound = ~jnp.isnan(truth[:, 0]) | (listed(query.rounds) == 0)
    truth, statistics = by_lane(truth, lanes), by_lane(statistics, lanes)
    own = None if engine.laws.source is None else memory
    tally = listed(engine.laws.map(type(law).tally, own, statistics, query.mask))
    tally = marked(tally.astype(engine.feedback.tally_dtype), is_sound)
    return by_lane(tally, lanes), engine.remember(memory, query, truth, statistics)
