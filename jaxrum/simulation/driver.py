"""The one loop between an algorithm and an engine, for many runs at once.

Runs occupy lanes, and `vmap` steps them together. From the host, each call in `Driver.step` is a
program of its own, so an algorithm and a sampler compile apart, and their costs add. Where a step
is too small for that, or the caller is tracing, the same calls fuse into one loop.
"""

import time
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from jaxrum._util import devices
from jaxrum._util.errors import JaxrumError
from jaxrum._util.programs import Effort, program
from jaxrum._util.pytrees import QuickModule
from jaxrum.engines import Engine
from jaxrum.protocol.algorithm import Algorithm, Workload
from jaxrum.simulation import referee, step
from jaxrum.simulation.referee import Referee
from jaxrum.simulation.step import Rule, Runs, Status

# Lanes times the numbers in one run's state, query and tally: about what the cache holds.
_LANE_ENTRIES, _ENGINE_ENTRIES = 2**18, 2**16
_RUN_ENTRY_LIMIT = 2**27
# An idle lane costs as much as a busy one, at every step. So runs of many steps get fewer lanes.
_MOST_LANES = {"fused": 512, "open-ended": 2048, "scheduled": 8192}
# Past this, a step's own cost dwarfs the cost of taking it, and more lanes gain nothing.
_SECONDS_A_STEP, _FEWEST_LANES = 2e-4, 16
# The fused loop returns to the host about this often, so that Ctrl-C is heard.
SECONDS_A_CALL = 0.2


class Lanes(NamedTuple):
    runs: Runs
    instances: Any
    memory: Any
    observed: dict[str, Any]


class Driver(QuickModule):
    """Runs a rule against an engine, under a referee. Call its methods in float64."""

    rule: Rule
    engine: Engine
    referee: Referee
    width: int = eqx.field(static=True)
    """The number of lanes. It never depends on the number of runs, so neither does any run."""

    @classmethod
    def of(cls, rule: Rule, engine: Engine, judge: Referee, work: Workload, features: Any) -> Self:
        rows, entries = np.asarray(step.sizes(rule, features)).tolist()
        if entries > _RUN_ENTRY_LIMIT:
            raise JaxrumError(
                f"one run of this algorithm on {rule.n:,} items holds {entries:,} numbers, past "
                f"the limit of {_RUN_ENTRY_LIMIT:,}: use fewer items, a smaller k, or m = 1"
            )
        kind = "fused" if engine.is_small else "scheduled" if work.rounds else "open-ended"
        fitting = min(_LANE_ENTRIES / entries, _ENGINE_ENTRIES / max(1, engine.entries(rows)))
        if work.seconds_a_round:
            fitting = min(fitting, max(_FEWEST_LANES, _SECONDS_A_STEP / work.seconds_a_round))
        lanes = int(min(fitting, _MOST_LANES[kind], engine.most_lanes) * devices.breadth())
        return cls(rule, engine, judge, 1 << max(0, lanes.bit_length() - 1))

    def begin(
        self, key: UInt32[Array, "2"], numbers: Int[Array, " lanes"], is_used: Bool[Array, " lanes"]
    ) -> Lanes:
        keys, instances = step.run_keys(key, numbers), self.referee.instances
        own, features = instances.own(keys), None
        if type(self.rule.algorithm).start is not Algorithm.start:
            features = referee.features(instances, own, keys)
        runs = step.begin(self.rule, keys, is_used, features)
        observed = referee.start(self.referee, own, runs.state) if self.referee.observers else {}
        return Lanes(runs, own, self.engine.begin(keys), observed)

    def step(self, lanes: Lanes) -> Lanes:
        runs, own, memory, observed = lanes
        asked = step.ask(self.rule, runs)
        tally, memory = self.engine.answer(memory, asked.keys, asked.query)
        runs = step.tell(self.rule, runs, asked, tally)
        if observed:
            observed = referee.observe(self.referee, own, observed, runs.state, asked, tally)
        return Lanes(runs, own, memory, observed)

    def advance(self, lanes: Lanes, enough: int) -> Lanes:
        """On the host: step until no more than `enough` runs are still going."""
        steps = 8
        while np.sum(np.asarray(lanes.runs.status) == Status.RUNNING) > enough:
            if not self.engine.is_small:
                lanes = self.step(lanes)
                continue
            began = time.perf_counter()
            lanes = jax.block_until_ready(_fused(self, lanes, np.int64(enough), np.int64(steps)))
            steps = steps_for_next_call(steps, time.perf_counter() - began)
        return lanes

    def call_every_stage(self, key: Any) -> None:
        """Once each, for `programs.rehearse`."""
        numbers: Any = np.zeros(self.width, np.int64)
        lanes = self.begin(key, numbers, numbers > 0)
        once = np.int64(1)
        self.outcomes(_fused(self, lanes, once, once) if self.engine.is_small else self.step(lanes))

    def outcomes(self, lanes: Lanes) -> dict[str, Any]:
        runs = lanes.runs
        judged = referee.judge(self.referee, lanes.instances, lanes.observed, runs.state)
        known = self.engine.report(lanes.memory)
        return judged | {"rounds": runs.rounds, "status": runs.status, "engine": known}

    def trace(self, key: Array, runs: int) -> dict[str, Any]:
        """The outcomes of the first runs, as one traced computation."""
        width = min(runs, self.width)
        numbers = jnp.arange(runs + -runs % width).reshape(-1, width)

        def wave(numbers: Array) -> dict[str, Any]:
            lanes = self.begin(key, numbers, numbers < runs)
            return self.outcomes(_fused(self, lanes, 0, np.iinfo(np.int64).max))

        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:runs], lax.map(wave, numbers))


def steps_for_next_call(steps: int, seconds: float) -> int:
    return int(np.clip(steps * SECONDS_A_CALL / max(seconds, 1e-6), 1, 16 * steps))


@program(Effort.TUNED)
def _fused(driver: Driver, lanes: Lanes, enough: Any, steps: Any) -> Lanes:
    def goes_on(carry: tuple[Array, Lanes]) -> Array:
        running = jnp.sum(carry[1].runs.status == Status.RUNNING, dtype=jnp.int32)
        return (carry[0] < steps) & (running > enough)

    return lax.while_loop(goes_on, lambda c: (c[0] + 1, driver.step(c[1])), (jnp.int64(0), lanes))[
        1
    ]
