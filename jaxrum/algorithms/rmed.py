"""RMED1, the relative minimum empirical divergence."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrum._random import draws
from jaxrum.algorithms import regret
from jaxrum.algorithms.chernoff import bernoulli_divergence
from jaxrum.algorithms.regret import RegretRule
from jaxrum.protocol.feedback import Query


class RMEDState(NamedTuple):
    labels: Int[Array, " n"]
    """The items in a random order. All else is by place in it, so ties favour no item."""
    wins: Int[Array, "n n"]
    terms: Float[Array, "n n"]
    """N_ij·d(p_ij, ½) where j is a threat to i. Row i sums to I_i."""
    pair: Int[Array, "2"]
    """The next duel."""
    waiting: Bool[Array, " n"]
    """Those still to have their turn in this pass."""
    following: Bool[Array, " n"]
    """Those that have joined the next pass."""
    t: Int[Array, ""]


class RMED(RegretRule):
    """Give a turn to each item that may yet be the best, against the item likeliest to refute that.

    Args:
        budget: Play exactly this many rounds.
        growth: Repeat each pair for this share of its rounds so far. By default, one at a time.

    Example:
        >>> rule, model = jaxrum.RMED(500), jaxrum.RUM([2, 0, 0])
        >>> result = jaxrum.simulate(0, rule, model, runs=50, checkpoints=[500])
        >>> bool(result.curve.regret[0] < 100)
        True

    References:
        Komiyama, Honda, Kashima and Nakagawa, "Regret Lower Bound and Optimal Algorithm in Dueling
        Bandit Problem" (2015): RMED1, with f(n) = 0.3·n^1.01.
    """

    budget: int = regret.budget_field()

    name: ClassVar[str] = "rmed"

    def init(self, key: Array, n: int) -> RMEDState:
        wins, everyone = jnp.zeros((n, n), jnp.int32), jnp.ones(n, bool)
        first_pair, labels = jnp.arange(2, dtype=jnp.int32), draws.permutation(key, n)
        return RMEDState(
            labels, wins, wins.astype(jnp.float32), first_pair, everyone, ~everyone, jnp.int32(0)
        )

    def ask(self, key: Array, state: RMEDState) -> Query:
        i, j = state.pair
        return self._play(state.labels[state.pair], state.t, state.wins[i, j] + state.wins[j, i])

    def tell(self, key: Array, state: RMEDState, query: Query, tally: Array) -> RMEDState:
        (i, j), n, t = state.pair, len(state.labels), state.t + query.rounds[0]
        item, pairs = jnp.arange(n, dtype=jnp.int32), n * (n - 1) // 2
        wins = regret.with_duels(state.wins, query._replace(subsets=state.pair[None]), tally)
        won, lost = state.wins[i, j] + tally[0, 0], state.wins[j, i] + tally[0, 1]
        term = (won + lost) * bernoulli_divergence(
            won / jnp.maximum(won + lost, 1), jnp.float64(0.5)
        )
        term = jnp.where(i == j, 0, term).astype(jnp.float32)
        terms = jnp.where((item[:, None] == i) & (item == j), term * (won <= lost), state.terms)
        terms = jnp.where((item[:, None] == j) & (item == i), term * (lost <= won), terms)
        divergence = terms.sum(axis=1)

        is_plausible = (
            divergence - divergence.min() <= jnp.log(t.astype(jnp.float32)) + 0.3 * n**1.01
        )
        waiting = state.waiting & ((item != i) | (t <= pairs))
        following = (state.following | (~waiting & is_plausible)) & waiting.any()
        waiting = jnp.where(waiting.any(), waiting, state.following | is_plausible)

        # Every pair is played once, in order, before the passes begin.
        opening = jnp.where(j + 1 < n, jnp.stack([i, j + 1]), jnp.stack([i + 1, i + 2]))
        pair = jnp.where(
            t < pairs, opening, _duel(wins, jnp.argmax(waiting), jnp.argmin(divergence))
        )
        return RMEDState(state.labels, wins, terms, pair.astype(jnp.int32), waiting, following, t)

    def best(self, state: RMEDState) -> Int[Array, ""]:
        return state.labels[jnp.argmin(state.terms.sum(axis=1))]


def _duel(wins: Array, turn: Array, favourite: Array) -> Array:
    """The item meets the favourite, unless only others threaten it: then the worst of those."""
    won, lost = wins[turn].astype(jnp.float32), wins[:, turn].astype(jnp.float32)
    is_threat = (won <= lost) & (jnp.arange(len(wins)) != turn)
    worst = jnp.argmin(jnp.where(is_threat, won / (won + lost), jnp.inf))
    return jnp.stack([turn, jnp.where(is_threat[favourite] | ~is_threat.any(), favourite, worst)])
