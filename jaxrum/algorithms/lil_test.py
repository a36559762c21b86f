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

    Example:
        >>> model = jaxrum.Ratings([2, 0])
        >>> jaxrum.simulate(0, jaxrum.LilTest(0.01), model, runs=50).success_rate
        1.0

    References:
        Nowak, "Picking Brains with Bandits" (2015).
    """

    name: ClassVar[str] = "lil-test"

    def prepare(self, problem: Problem) -> Self:
        if problem.n != 2:
            raise JaxrumError(f"LilTest compares 2 items, but there are {problem.n:,}: use LilUCB")
        return super().prepare(problem)

    def _margin(self, pulls: Array, n: int) -> Array:
        return radii.lil(pulls, self.delta, math.sqrt(2) * self._sigma)
