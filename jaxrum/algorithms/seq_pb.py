"""Seq-PB and mSeq-PB: Algorithms 1 and 2 of Saha and Gopalan, "Best-item Learning in Random
Utility Models with Subset Choices" (2020)."""

import dataclasses
import functools
from typing import ClassVar, Self

from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError
from jaxrum.algorithms import fields, schedule
from jaxrum.algorithms.knockout import Knockout
from jaxrum.algorithms.schedule import SCHEDULES, Schedule
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import Model
from jaxrum.protocol.problem import UNVERIFIED, Problem

# A budget keeps only the schedule's proportions, which have a limit as c falls to 0.
_VANISHING_C = 1e-12
# The proof applies c to gaps up to ε/2, and c is fitted up to 1. See docs/mathematics.md.
_LARGEST_PROVED_EPSILON = 2
# A c that was copied from printed digits may exceed the computed one by this much.
_C_ROUNDING = 5e-6


class SeqPB(Knockout):
    """Sequential-Pairwise-Battle: with probability 1 − δ, it finds an item within ε of the best.

    Args:
        k: How many items each round shows.
        epsilon: The utility gap that counts as a failure.
        delta: The chance of failure that is allowed.
        c: The noise's constant. Left out, it is the one that Theorem 4 needs for the model's noise.
        m: How many items each round ranks: Algorithm 1 when it is 1, otherwise Algorithm 2.
        budget: Play at most this many rounds instead. The guarantee then no longer applies.
        schedule: ``"printed"`` is the pseudocode's, and ``"proof"`` the shorter one of Appendix
            B.1; a budget keeps their proportions. ``"equal"`` shares a budget equally among groups.
    """

    k: int = fields.subset_size()
    epsilon: float = fields.setting("epsilon", checks.positive)
    delta: float = fields.setting("delta", checks.probability)
    c: float | None = fields.setting("c", checks.positive, default=None)
    m: int = fields.ranking_length()
    budget: int | None = fields.round_count("budget", default=None)
    schedule: str = fields.setting(
        "schedule",
        functools.partial(checks.one_of, choices=SCHEDULES),
        default="printed",
        static=True,
    )

    name: ClassVar[str] = "seq-pb"

    def __check_init__(self) -> None:
        Feedback.top(self.k, self.m)
        if self.schedule == "equal" and self.budget is None:
            raise JaxrumError("schedule='equal' shares out a budget: give one, or use 'printed'")

    @property
    def feedback(self) -> Feedback:
        return Feedback.top(self.k, self.m)

    def phases(self, n: int) -> Schedule:
        if self.c is None and self.budget is None:
            raise JaxrumError(
                "the schedule needs c: give it, or take it from a model with "
                "Experiment(algorithm, model).algorithm.phases(n)"
            )
        first, last = (1 / 8, 1 / 2) if self.schedule == "proof" else (3 / 32, 3 / 8)
        accuracy = (self.c or _VANISHING_C) * self.epsilon
        whole = schedule.build(n, self.k, self.m, accuracy, self.delta, first=first, last=last)
        if self.budget is None:
            return whole
        return whole.within(self.budget, equal=self.schedule == "equal")

    def prepare(self, problem: Problem) -> Self:
        return Knockout.prepare(self if self.c else self._with_c_from(problem), problem)

    def _with_c_from(self, problem: Problem) -> Self:
        c = problem.c() if problem.c else None
        if c and c.value > 0:
            return dataclasses.replace(self, c=c.value)
        if self.budget is not None:
            return self
        if c is None:
            raise JaxrumError("there is no noise to take c from here: give SeqPB a c or a budget")
        raise JaxrumError(
            "this noise has a heavy tail, so c = 0 and Seq-PB's guarantee does not apply: give a "
            "budget, or the instance's own c from jaxrum.theory.instance_c(model, k)"
        )

    def caveats(self, problem: Problem, model: Model) -> tuple[str, ...]:
        if self.budget is not None:
            return ("A budget replaces the schedule that the guarantee needs.",)
        if problem.c is None or self.c is None:
            return ("The guarantee is proved for random utility models, and this is not one.",)
        if self.epsilon > _LARGEST_PROVED_EPSILON:
            return (f"The guarantee is proved only for ε ≤ {_LARGEST_PROVED_EPSILON}.",)
        needed = problem.c()
        if self.c > needed.value * (1 + _C_ROUNDING):
            return (f"c = {self.c:.7g} is above the {needed.value:.7g} that Theorem 4 allows.",)
        return () if needed.verified else (UNVERIFIED.format("c"),)
