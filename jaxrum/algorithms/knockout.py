"""The knock-out tournament of Seq-PB and Divide-and-Battle, which differ only in schedule."""

import abc
import math
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxrum._random import draws
from jaxrum._util.errors import JaxrumError
from jaxrum.algorithms.schedule import Schedule, shapes
from jaxrum.protocol.algorithm import Algorithm, Workload
from jaxrum.protocol.feedback import ROUND_LIMIT, Query
from jaxrum.protocol.problem import Problem


class Plan(NamedTuple):
    """A schedule as arrays. They are traced, so every schedule of one shape shares a program."""

    rounds: Int[np.ndarray, " phases"]
    epsilon: Float[np.ndarray, " phases"]


class KnockoutState(NamedTuple):
    phase: Int[Array, ""]
    items: Int[Array, " n"]
    """The survivors come first."""
    reserve: Int[Array, " k"]
    """Random distinct items, of which the eliminated ones pad the last group."""


class Knockout(Algorithm):
    """Split the survivors into groups of k, keep one item of each, and repeat."""

    plan: Plan | None = eqx.field(default_factory=lambda: None, init=False, repr=False)

    @abc.abstractmethod
    def phases(self, n: int) -> Schedule:
        """The schedule for n items. Nothing is run."""

    def prepare(self, problem: Problem) -> Self:
        schedule = self.phases(problem.n)
        if schedule.rounds > ROUND_LIMIT:
            raise JaxrumError(
                f"the schedule needs about 10^{math.log10(schedule.rounds):.1f} rounds a run, past "
                f"the limit of 10^{math.log10(ROUND_LIMIT):.0f}: raise epsilon, or use a budget"
            )
        plan = Plan(
            np.array([phase.rounds for phase in schedule.phases], dtype=np.int64),
            np.array([phase.epsilon for phase in schedule.phases]),
        )
        return eqx.tree_at(lambda self: self.plan, self, plan, is_leaf=lambda node: node is None)

    def workload(self, n: int) -> Workload:
        schedule = self.phases(n)
        return Workload(rounds=schedule.rounds, rows=schedule.groups)

    def init(self, key: Array, n: int) -> KnockoutState:
        order, reserve = jax.vmap(lambda slot: draws.permutation(key, n, slot))(jnp.arange(2))
        return KnockoutState(jnp.int32(0), order, reserve[: self.feedback.k])

    def ask(self, key: Array, state: KnockoutState) -> Query:
        n, k = len(state.items), self.feedback.k
        _, groups, padded = self._shape(state)
        subsets = state.items[: n - n % k].reshape(-1, k)
        finalists, _, has_padded_phase = list(shapes(n, k))[-1]
        if has_padded_phase and finalists < k:
            final = _pad(state.items[:finalists], state.reserve)
            subsets = subsets.at[0].set(jnp.where(padded, final, subsets[0]))
        rounds = jnp.take(self._plan.rounds, state.phase, mode="clip")
        return Query(subsets, jnp.where(jnp.arange(len(subsets)) < groups, rounds, 0))

    def tell(self, key: Array, state: KnockoutState, query: Query, tally: Array) -> KnockoutState:
        if self.feedback.kind == "winner":
            position = draws.argmax(key, tally)
        else:
            epsilon = jnp.take(self._plan.epsilon, state.phase, mode="clip")
            holds_its_own = tally >= (1 - epsilon) / 2 * (tally + tally.mT)
            position = draws.choose(key, holds_its_own.all(axis=-1))
        kept = jnp.take_along_axis(query.subsets, position[:, None], axis=1)[:, 0]
        _, groups, _ = self._shape(state)
        # Only the first phase has all n items, so only the front of the list needs rewriting.
        slot = jnp.arange(len(kept) + len(state.items) % self.feedback.k)
        unplayed = jnp.take(state.items, slot + groups * (self.feedback.k - 1), mode="clip")
        front = jnp.where(slot < groups, jnp.take(kept, slot, mode="clip"), unplayed)
        return state._replace(phase=state.phase + 1, items=state.items.at[: len(slot)].set(front))

    def done(self, state: KnockoutState) -> Bool[Array, ""]:
        return state.phase >= len(self._plan.rounds)

    def best(self, state: KnockoutState) -> Int[Array, ""]:
        return state.items[0]

    def survivors(self, state: KnockoutState) -> Bool[Array, " n"]:
        n = len(state.items)
        return jnp.zeros(n, bool).at[state.items].max(jnp.arange(n) < self._shape(state)[0])

    @property
    def _plan(self) -> Plan:
        if self.plan is None:
            raise JaxrumError("call `prepare` on this algorithm before driving it by hand")
        return self.plan

    def _shape(self, state: KnockoutState) -> Array:
        """The present phase's survivors, groups and whether it is padded."""
        table = np.array([*shapes(len(state.items), self.feedback.k), (1, 0, False)])
        return jnp.take(table, state.phase, axis=0, mode="clip")


def _pad(finalists: Int[Array, " s"], reserve: Int[Array, " k"]) -> Int[Array, " k"]:
    """The finalists, then the first of the reserve that are not among them."""
    eliminated = (reserve[:, None] != finalists).all(axis=1)
    slot = jnp.where(eliminated, len(finalists) + jnp.cumsum(eliminated) - 1, len(reserve))
    return reserve.at[: len(finalists)].set(finalists).at[slot].set(reserve, mode="drop")
