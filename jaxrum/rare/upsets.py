"""The proposal for fixed schedules, in which one group that goes wrong is enough.

Each row that holds a good item is, independently and with a tuned chance, tilted just far enough
for one of its items to draw level with the top.
"""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxrum.protocol.feedback import Feedback, Query
from jaxrum.rare.alternatives import ahead_in_cells

# Later steps share the last one's chances.
STEPS = 24
_LEAST_CHANCE, _MOST_CHANCE = 0.01, 0.9
# Within a kind, an upset is drawn about as often as it happens, but a little more evenly.
_TEMPERING = 0.8


class Upsets(eqx.Module):
    """Its methods describe one step of one run. An upset's kind is whether its item is good."""

    is_good: Bool[np.ndarray, " n"]
    chances: Float[np.ndarray, "steps 2"]
    feedback: Feedback = eqx.field(static=True)

    @classmethod
    def of(cls, is_good: np.ndarray, feedback: Feedback) -> Self:
        return cls(is_good, np.full((STEPS, 2), 0.3), feedback)

    def tuned(self, used: np.ndarray, offered: np.ndarray) -> Self:
        """With each kind's chance set to how often the failing runs used it, where they could."""
        share = (used + 0.01 * self.chances) / (offered + 0.01)
        chances = np.clip(share, _LEAST_CHANCE * np.minimum(1, 1 / (offered + 0.01)), _MOST_CHANCE)
        return type(self)(self.is_good, chances, self.feedback)

    def tilted(self, luck: Float[Array, " rows"], step: Array, query: Query, truth: Array) -> Array:
        shifts, chances, _ = self._options(step, query, truth)
        passed = luck[:, None] >= jnp.cumsum(chances, axis=1)
        chosen = jnp.take_along_axis(shifts, passed.sum(axis=1)[:, None, None], axis=1, mode="clip")
        return truth * jnp.exp(jnp.where(passed[:, -1:], 0.0, chosen[:, 0]))

    def account(
        self, step: Array, query: Query, truth: Array, statistics: Array
    ) -> tuple[Array, Array]:
        """ln q/p of the step's tallies, and how far each kind was used and offered."""
        shifts, chances, kinds = self._options(step, query, truth)
        terms = jnp.log(chances) + (shifts * statistics[:, None]).sum(axis=2)
        of_rows = jnp.logaddexp(jax.nn.logsumexp(terms, axis=1), jnp.log1p(-chances.sum(axis=1)))
        used = (kinds * jnp.exp(terms - of_rows[:, None])).sum(axis=(1, 2))
        usage = jnp.stack([used, kinds.any(axis=2).sum(axis=1)])
        is_now = jnp.arange(STEPS) == jnp.minimum(step, STEPS - 1)
        return of_rows.sum(), usage[:, None] * is_now[:, None]

    def _options(self, step: Array, query: Query, truth: Array) -> tuple[Array, Array, Array]:
        """For each row and place: ln q/p of each cell, the upset's chance, and its kind."""
        is_filled = jnp.ones(query.subsets.shape, bool) if query.mask is None else query.mask
        is_good = self.is_good[query.subsets] & is_filled
        truth = jnp.where(query.rounds[:, None] > 0, truth, 1 / truth.shape[1])
        shifts, is_behind = jax.vmap(self._levelled)(truth)
        weights = truth[:, None] * jnp.exp(shifts)
        shifts -= jnp.log(weights.sum(axis=2, keepdims=True))
        cost = query.rounds[:, None] * (weights * shifts).sum(axis=2) / weights.sum(axis=2)

        is_open = is_behind & is_filled & (is_good.any(axis=1) & (query.rounds > 0))[:, None]
        kinds = is_open & jnp.stack([~is_good, is_good])
        within = jnp.where(
            kinds, jax.nn.softmax(-_TEMPERING * cost * jnp.ones((2, 1, 1)), where=kinds), 0.0
        )
        chances = (self.chances[jnp.minimum(step, STEPS - 1)][:, None, None] * within).sum(axis=0)
        chances /= jnp.maximum(chances.sum(axis=1, keepdims=True) / _MOST_CHANCE, 1)
        return shifts, chances, kinds

    def _levelled(self, truth: Float[Array, " cells"]) -> tuple[Array, Array]:
        """``[k, cells]`` shifts that bring each place level with the top, and which are behind."""
        if self.feedback.m == 1:  # it and all above the new level get their geometric mean
            logs = jnp.log(jnp.maximum(truth, 1e-300))
            is_above = logs >= logs[:, None]
            tops = (is_above * logs).sum(axis=1) + logs[:, None]
            is_higher = logs > logs[:, None]
            level = jnp.max(
                tops / (is_above.sum(axis=1) + 1), axis=1, where=is_higher, initial=-jnp.inf
            )
            level = jnp.maximum(level, logs)[:, None]
            is_moved = (logs > level) | jnp.eye(len(logs), dtype=bool)
            is_behind = (truth > 0) & is_higher.any(axis=1)
            return jnp.where(is_moved & is_behind[:, None], level - logs, 0.0), is_behind
        ahead = jnp.asarray(ahead_in_cells(self.feedback), float)
        pairs = jnp.tensordot(truth, ahead, 1)
        top = pairs.sum(axis=1).argmax()
        is_behind = (pairs[:, top] > 0) & (pairs[top] > pairs[:, top])
        lead = jnp.where(is_behind, jnp.log(pairs[top] / pairs[:, top]), 0.0)
        return (lead / 2 * (ahead[:, :, top] - ahead[:, top, :])).T, is_behind
