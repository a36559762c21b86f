"""The two-item test of Nowak's "Picking Brains with Bandits" (2015)."""

import math
from typing import ClassVar, Self

from jaxtyping import Array

from jaxrum import radii
from jaxrum._util.errors import JaxrumError
from jaxrum.algorithms.elimination import Elimination
from jaxrum.protocol.problem import Problem


class LilTest(Elimination):
    """Rate two items in turn, until the difference of their means leaves `radii.lil`.

    It is right with probability 1 − δ, at a cost of order Δ⁻² log(log(Δ⁻²)/δ). The arguments are
    those of `SuccessiveElimination`.
    """

    name: ClassVar[str] = "lil-test"

    def prepare(self, problem: Problem) -> Self:
        if problem.n != 2:
            raise JaxrumError(f"LilTest compares 2 items, but there are {problem.n:,}: use LilUCB")
        return super().prepare(problem)

    def _margin(self, pulls: Array, n: int) -> Array:
        return radii.lil(pulls, self.delta, math.sqrt(2) * self._sigma)
