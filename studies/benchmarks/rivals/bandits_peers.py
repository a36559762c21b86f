"""Times duelpy or banditpylib. It runs as a script, in an environment that has no jaxrum.

The arguments are the package or one of duelpy's rules, δ and the instance as JSON. It prints the
rounds and CPU seconds.
"""

import contextlib
import functools
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

SECONDS = 1.0


def duelpy(matrix: list[list[float]], delta: float) -> Iterator[int]:
    """Its Sparse Borda, run after run. Yields the duels of each sweep."""
    from duelpy.algorithms import SuccessiveElimination
    from duelpy.feedback import MatrixFeedback

    random = np.random.RandomState(0)
    judges = MatrixFeedback(np.array(matrix), random_state=random)
    while True:
        algorithm = SuccessiveElimination(
            judges, random_state=random, sparsity_level=1, failure_probability=delta
        )
        while not algorithm.exploration_finished():
            # One too many when an item draws itself, which flatters the peer.
            yield len(algorithm.current_working_set)
            algorithm.explore()


def duelpy_for_regret(rule: str, matrix: list[list[float]], _: float) -> Iterator[int]:
    """One of its rules for regret, run after run. Yields the duels of each step."""
    from duelpy import algorithms
    from duelpy.feedback import MatrixFeedback

    random = np.random.RandomState(0)
    while True:
        judges = MatrixFeedback(np.array(matrix), random_state=random)
        algorithm = getattr(algorithms, rule)(judges, time_horizon=10_000, random_state=random)
        while not algorithm.is_finished():
            before = algorithm.wrapped_feedback.duels_conducted
            with contextlib.suppress(algorithm.wrapped_feedback.exception_class):  # out of budget
                algorithm.step()
            yield algorithm.wrapped_feedback.duels_conducted - before


def banditpylib(means: list[float], delta: float) -> Iterator[int]:
    """Its lil'UCB, which has the heuristic parameters only. Yields the pulls of each step."""
    from banditpylib.arms import BernoulliArm
    from banditpylib.bandits import MultiArmedBandit
    from banditpylib.learners.mab_fcbai_learner import LilUCBHeuristic

    judges = MultiArmedBandit([BernoulliArm(mean) for mean in means])
    algorithm = LilUCBHeuristic(len(means), 1 - delta)
    while True:
        judges.reset()
        algorithm.reset()
        while (actions := algorithm.actions(judges.context)).arm_pulls:
            yield len(actions.arm_pulls)
            algorithm.update(judges.feed(actions))


def main(package: str, delta: str, instance: str) -> None:
    peers: dict[str, Any] = {"duelpy": duelpy, "banditpylib": banditpylib}
    steps = peers.get(package, functools.partial(duelpy_for_regret, package))(
        json.loads(instance), float(delta)
    )
    rounds = next(steps)  # the imports are done
    began = time.process_time()
    while (seconds := time.process_time() - began) < SECONDS:
        rounds += sum(next(steps) for _ in range(100))
    print(rounds, seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
