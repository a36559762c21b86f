"""The slides' procedure for P1 or P2, which knows the matrix up to a permutation of the items."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

import jaxrum


class TwoStepState(NamedTuple):
    step: Int[Array, ""]
    wins: Int[Array, " n"]
    finalists: Int[Array, "2"]
    """The favourite comes first."""


def screening_duels(n: int, delta: float) -> int:
    """By Hoeffding, enough to keep every score on its side of a gap of 1/4, but for δ/2."""
    return math.ceil(32 * math.log(2 * n / delta))


def final_duels(n: int, epsilon: float, delta: float, *, spread: bool) -> int:
    """Likewise, for each finalist against each other item.

    On P1, each of fewer than 2n chances must be known to ε/2. On P2, two pooled ones differ by ε/n.
    """
    if spread:
        return math.ceil((n / epsilon) ** 2 * math.log(2 / delta) / (n - 2))
    return math.ceil(2 * math.log(4 * n / delta) / epsilon**2)


class TwoStep(jaxrum.Algorithm):
    """Find the two strong items from random duels, then duel both against all the others."""

    screening: int
    """Each item's duels in the first step."""
    final: int
    """Each finalist's duels against each other item."""
    spread: bool
    """Judge by all the final duels, as on P2, and not by the best result, as on P1."""

    @property
    def feedback(self) -> jaxrum.Feedback:
        return jaxrum.Feedback.top(2)

    def init(self, key: Array, n: int) -> TwoStepState:
        return TwoStepState(jnp.int64(0), jnp.zeros(n, jnp.int64), jnp.arange(2, dtype=jnp.int32))

    def ask(self, key: Array, state: TwoStepState) -> jaxrum.Query:
        n = len(state.wins)
        row = jnp.arange(2 * n)
        item = row % n
        opponent = (item + 1 + jax.random.randint(key, row.shape, 0, n - 1, jnp.int32)) % n
        screening = jnp.stack([item, opponent], axis=1), row < n
        is_other = (item[:, None] != state.finalists).all(axis=1)
        final = jnp.stack([state.finalists[row // n], item], axis=1), is_other * self.final
        first_step = state.step < self.screening
        return jaxrum.Query(
            *(jnp.where(first_step, *pair) for pair in zip(screening, final, strict=True))
        )

    def tell(
        self, key: Array, state: TwoStepState, query: jaxrum.Query, tally: Array
    ) -> TwoStepState:
        won = tally[:, 0].reshape(2, -1)
        wins = state.wins + won[0]
        luck = jax.random.uniform(key, (len(wins) + 2,), jnp.float32) / 2  # to break ties
        scores = wins + luck[2:].astype(float)
        top = jnp.argmax(scores)
        leaders = jnp.stack([top, jnp.argmax(scores.at[top].set(-1))]).astype(jnp.int32)
        winner = jnp.argmax(
            jnp.where(self.spread, won.sum(axis=1), won.max(axis=1)) + luck[:2].astype(float)
        )
        judged = jnp.where(winner, state.finalists[::-1], state.finalists)
        return TwoStepState(
            state.step + 1, wins, jnp.where(state.step < self.screening, leaders, judged)
        )

    def done(self, state: TwoStepState) -> Bool[Array, ""]:
        return state.step > self.screening

    def best(self, state: TwoStepState) -> Int[Array, ""]:
        return state.finalists[0]

    def caveats(self, problem: jaxrum.Problem, model: Any) -> tuple[str, ...]:
        return ("This procedure is right only on the one matrix that it was sized for.",)
