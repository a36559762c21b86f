"""Race's test: betting against "this item is at least ε below that one". See docs/race.md."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Each bet's odds are B^stake times the null's. Stake 1 suits a tie, and 2 a lead of ε.
_STAKES = np.array([1.0, 2.0, 4.0, 12.0])
_WEIGHTS = np.array([0.3, 0.48, 0.16, 0.06])
# Any lower bound on B is valid, and with this one a single win is already decisive.
_LARGEST_MIN_AR = 1e12
_LARGEST_LOG_ODDS = 3.0


class Bets(NamedTuple):
    """A fixed mixture of bets on the rounds that separate two items. Evidence is its log wealth."""

    log_weight: Float[np.ndarray, " bets"]
    gain: Float[np.ndarray, " bets"]
    """The log of what a win multiplies a bet's wealth by."""
    loss: Float[np.ndarray, " bets"]
    """Minus the same for a defeat."""
    margin: float
    """log B: how far below even the null's log-odds are."""
    threshold: float

    @classmethod
    def against(cls, min_ar: float, chance: float) -> Self:
        """Bets that reach the threshold with at most that `chance` when the odds are ≤ 1/B."""
        margin = math.log(min(min_ar, _LARGEST_MIN_AR))
        # A bolder bet would stake nearly everything, and never recover from one defeat.
        tilt = margin + np.minimum((_STAKES - 1) * margin, _LARGEST_LOG_ODDS)
        loss = np.log1p(np.expm1(tilt) / (1 + math.exp(margin)))
        return cls(np.log(_WEIGHTS), tilt - loss, loss, margin, -math.log(chance))

    def each(self, wins: Array, defeats: Array) -> list[Array]:
        """Each bet's weighted log wealth."""
        terms = zip(self.log_weight, self.gain, self.loss, strict=True)
        return [weight + gain * wins - loss * defeats for weight, gain, loss in terms]

    def evidence(self, wins: Array, defeats: Array) -> Array:
        floor = self.evidence_floor(wins, defeats)
        return floor + jnp.log(sum(jnp.exp(bet - floor) for bet in self.each(wins, defeats)))

    def evidence_floor(self, wins: Array, defeats: Array) -> Array:
        """The best single bet: a lower bound that needs no exponential."""
        first, *rest = self.each(wins, defeats)
        for bet in rest:
            first = jnp.where(bet > first, bet, first)
        return first
