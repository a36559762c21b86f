"""What a round shows and reveals, and how an algorithm asks for rounds."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Int

from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError

# Counts up to here are exact in float64, which the samplers compute in.
ROUND_LIMIT = 10**15


@dataclasses.dataclass(frozen=True)
class Feedback:
    """What one round shows and reveals, and so what a row of the tally holds.

    ===========  =====================================  ========================================
    kind         one round                              a row of the tally
    ===========  =====================================  ========================================
    ``winner``   the best of k items (a duel: k = 2)    ``[k]`` wins
    ``ranking``  the top m of k items, in order         ``[k, k]`` rounds with i in the top m
                                                        and above j
    ``rating``   one item's rating                      ``[1]`` the sum of the ratings
    ``borda``    one item against a random other one    ``[1]`` wins, as a float
    ===========  =====================================  ========================================

    A subset's items are distinct, unless `repeats` is set. Each copy then scores independently.

    Example:
        >>> print(jaxrum.Feedback.top(4, m=2))
        the top 2 of 4 items
    """

    kind: Literal["winner", "ranking", "rating", "borda"]
    k: int = 1
    m: int = 1
    repeats: bool = False

    def __post_init__(self) -> None:
        for name in ("k", "m"):
            object.__setattr__(self, name, checks.whole(name, getattr(self, name), least=0))
        checks.one_of("kind of feedback", self.kind, ("winner", "ranking", "rating", "borda"))
        if self.m > self.k:
            raise JaxrumError(
                f"m = {self.m} is more than the k = {self.k} items of a subset: choose m ≤ {self.k}"
            )
        if self.m < 1 or (self.k > 1) != self.is_choice or (self.m > 1) != (self.kind == "ranking"):
            raise JaxrumError(
                f"{self.kind} feedback cannot have k = {self.k} and m = {self.m}: write "
                "Feedback.top(k, m) with k ≥ 2, Feedback('rating') or Feedback('borda')"
            )

    @classmethod
    def top(cls, k: int, m: int = 1, *, repeats: bool = False) -> "Feedback":
        """The top m of k items: the winner when m = 1, otherwise a ranking."""
        return cls("winner" if checks.whole("m", m) == 1 else "ranking", k, m, repeats)

    @property
    def is_choice(self) -> bool:
        """Whether a round compares the items of a subset."""
        return self.kind in ("winner", "ranking")

    @property
    def tally_shape(self) -> tuple[int, ...]:
        return (self.k, self.k) if self.kind == "ranking" else (self.k,)

    @property
    def tally_dtype(self) -> type:
        return np.int64 if self.is_choice else np.float64

    def __str__(self) -> str:
        return {
            "winner": f"the winner of {self.k} items",
            "ranking": f"the top {self.m} of {self.k} items",
            "rating": "ratings",
            "borda": "duels against random opponents",
        }[self.kind]


class Query(NamedTuple):
    """Play each row's subset for that row's number of rounds. Rows with no rounds cost nothing.

    Example:
        >>> query = jaxrum.Query(jnp.array([[0, 1], [2, 3]]), jnp.array([100, 0]))
        >>> int(query.rounds.sum())
        100
    """

    subsets: Int[Array, "rows k"]
    rounds: Int[Array, " rows"]
    mask: Bool[Array, "rows k"] | None = None
    """For algorithms that play fewer than k items: True where a place is filled."""
