"""`LiveRun`: any algorithm, with real judges."""

import itertools
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxrum._random.keys import key_words
from jaxrum._util import checks
from jaxrum._util.display import Displayed
from jaxrum._util.errors import JaxrumError, JaxrumWarning
from jaxrum._util.precision import float64
from jaxrum.algorithms import catalogue
from jaxrum.live import saved_run
from jaxrum.live.progress import Progress, Stepper
from jaxrum.live.questions import Answered, Batch, Question
from jaxrum.live.recorded_constants import recording
from jaxrum.models.places import check_subset_size
from jaxrum.noise import Noise, as_noise
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.feedback import ROUND_LIMIT
from jaxrum.protocol.problem import Problem
from jaxrum.simulation.driver import Status
from jaxrum.simulation.noise_constants import problem_for

# A schedule longer than this, with no budget chosen, is likely to be a surprise.
_COSTLY_ROUNDS = 100_000
_ENDINGS = {
    Status.RUNNING: "in progress",
    Status.FINISHED: "finished",
    Status.CAPPED: "unfinished, since the next questions would pass max_rounds",
    Status.STALLED: "unfinished, since the algorithm stopped asking for rounds",
}


class LiveRun(Displayed):
    """One run of an algorithm, driven a question at a time. Print it to see its cost.

    Args:
        key: A JAX key, or an integer seed.
        algorithm: Any algorithm, for choices, ratings or duels.
        items: The items' names.
        noise: The judges' noise, if the algorithm is to take c or B(ε) from it.

    Attributes:
        algorithm: The algorithm, with what was left out filled in.
        items: The items' names, as text.
        cost: The questions of the whole run, or None if that depends on the answers.
    """

    algorithm: Algorithm
    items: tuple[str, ...]
    cost: int | None
    _answered: Answered
    _tally: np.ndarray

    def __init__(
        self, key: Any, algorithm: Algorithm, items: Iterable[str], noise: Noise | str | None = None
    ) -> None:
        if isinstance(items, str | bytes) or not isinstance(items, Iterable):
            raise JaxrumError(f"items must be a list of names, got {items!r}")
        names = list(items)
        checks.whole("the number of items", len(names), least=2, most=checks.ITEM_LIMIT)
        problem = problem_for(len(names), None if noise is None else as_noise(noise))
        self._begin(key, algorithm, names, problem, {})
        if (self.cost or 0) > _COSTLY_ROUNDS and getattr(algorithm, "budget", None) is None:
            warnings.warn(
                f"this run will ask {self.cost:,} questions: Race, or a budget from jaxrum.plan, "
                "may need far fewer",
                JaxrumWarning,
                stacklevel=2,
            )

    @property
    def done(self) -> bool:
        """Whether there is nothing more to ask."""
        return self._progress.status != Status.RUNNING

    @property
    def finished(self) -> bool:
        """Whether the algorithm has its answer. A run that reached `max_rounds` is only `done`."""
        return self._progress.status == Status.FINISHED

    @property
    def best(self) -> str:
        """The answer, or the present favourite of a run that is not finished."""
        return self.items[self._progress.best]

    @property
    def rounds(self) -> int:
        """The answers so far."""
        return self._answered.front + len(self._answered.early)

    def ask(self) -> Question:
        """The first unanswered question. It stays the same until it is answered."""
        if self.done:
            raise JaxrumError("this run is done, and has no more questions: see its `best`")
        return self.pending(1)[0]

    def pending(self, most: int = 100) -> list[Question]:
        """Up to `most` unanswered questions, which judges may answer at once and in any order."""
        questions = () if self.done else self._batch.open_questions(self._answered)
        return list(itertools.islice(questions, checks.whole("most", most, most=10**7)))

    def tell(self, question: Question | int, answer: Any) -> None:
        """Record an answer. One that is refused changes nothing.

        Args:
            question: The question, or its number.
            answer: The winner's name, a list of names with the best first, or a rating.
        """
        number = self._open_number(question)
        row, gain = self._batch.scored(number, answer)
        answered = self._answered.adding(number)
        if answered.front < self._batch.end:
            self._tally[row] += gain
            self._answered = answered
            return
        tally = self._tally.copy()
        tally[row] += gain
        self._move_to(self._stepper.advance(self._progress, tally))

    def save(self, path: str | Path) -> None:
        """Write the whole run to a JSON file, which is replaced whole or not at all."""
        state, query, *counters = self._progress
        record = {
            "algorithm": self._given_spec,
            "constants": self._constants,
            "items": self.items,
            "key": self._stepper.key.tolist(),
            "progress": dict(zip(Progress._fields[2:], counters, strict=True)),
            "answered": {"below": self._answered.front, "also": sorted(self._answered.early)},
            "arrays": saved_run.pack((state, query, self._tally)),
        }
        saved_run.write(Path(path), record)

    @classmethod
    def load(cls, path: str | Path, algorithm: Algorithm | None = None) -> Self:
        """Continue a saved run. Nothing is imported or executed because the file says so.

        Args:
            path: A file that `save` wrote.
            algorithm: Needed if the algorithm is your own: the same one that the run began with.
        """
        record, run = saved_run.read(Path(path)), cls.__new__(cls)
        try:
            run._resume(record, _saved_algorithm(record["algorithm"], algorithm))
        except JaxrumError as error:
            raise JaxrumError(f"{path}: {error}") from None
        except (KeyError, TypeError, ValueError):
            raise JaxrumError(
                f"{path} does not fit this algorithm's state: load it with the code that saved it"
            ) from None
        return run

    def _begin(
        self, key: Any, algorithm: Algorithm, names: list[str], problem: Problem, constants: Any
    ) -> None:
        if not isinstance(algorithm, Algorithm):
            raise JaxrumError(f"expected a jaxrum algorithm, got {algorithm!r}")
        self.items = checks.item_names(names, problem.n) or ()
        check_subset_size(algorithm.feedback, problem.n)
        self._given_spec, self._constants = algorithm.spec, constants
        with float64():
            self.algorithm = algorithm.prepare(recording(problem, constants))
            self.cost = self.algorithm.workload(problem.n).rounds
        self._stepper = Stepper(self.algorithm, np.asarray(key_words(key)), problem.n)
        self._move_to(self._stepper.start())

    def _resume(self, record: dict[str, Any], algorithm: Algorithm) -> None:
        key, names = np.array(record["key"], np.uint32), record["items"]
        self._begin(key, algorithm, names, Problem(len(names)), record["constants"])
        like = self._progress.state, self._progress.query, self._tally
        state, query, tally = saved_run.unpack(record["arrays"], like)
        self._move_to(Progress(state, query, **record["progress"]))
        self._tally, answered = tally, record["answered"]
        self._answered = Answered(answered["below"], frozenset(answered["also"]))

    def _move_to(self, progress: Progress) -> None:
        query, feedback = progress.query, self.algorithm.feedback
        self._batch = Batch(query, progress.rounds, feedback, self.items, self._stepper.key)
        self._progress, self._answered = progress, Answered(progress.rounds)
        self._tally = self._stepper.empty_tally(query)

    def _open_number(self, question: Question | int) -> int:
        given = question.number if isinstance(question, Question) else question
        number = checks.whole("a question's number", given, least=0)
        if self._answered.has(number):
            raise JaxrumError(f"question {number} is already answered, and its first answer stands")
        if self.done or number >= self._batch.end:
            raise JaxrumError(f"question {number} has not been asked: take one from `ask`")
        if isinstance(question, Question) and question != self._batch.question(number):
            raise JaxrumError(f"this question {number} belongs to another run: take one from `ask`")
        return number

    def _lines(self) -> list[tuple[str, str]]:
        if self.cost is not None:
            cost = f"{self.cost:,} questions in all"
        else:
            cap = self._stepper.max_rounds
            cost = f"at most {cap:,} questions" if cap < ROUND_LIMIT else "no cap on the questions"
            cost += "; the number depends on the answers, and `simulate` estimates it"
        return [
            ("cost", cost),
            ("algorithm", self.algorithm.spec),
            ("asks for", f"{self.algorithm.feedback}, among {len(self.items):,} items"),
            ("status", f"{self.rounds:,} answers; {_ENDINGS[Status(self._progress.status)]}"),
            *([("best", self.best)] if self.finished else []),
        ]


def _saved_algorithm(spec: str, given: Algorithm | None) -> Algorithm:
    if given is None:
        # Only `module:Class` imports anything, and a backslash could spell the colon.
        if ":" in spec or "\\" in spec:
            raise JaxrumError(
                f"the run uses {spec}, and a file is never allowed to import code: "
                "pass the algorithm, as LiveRun.load(path, algorithm)"
            )
        return catalogue.build(spec, {})
    # A class may have moved, say from a notebook to a module.
    modules = re.compile(r"[\w.]+:")
    if not isinstance(given, Algorithm) or modules.sub("", given.spec) != modules.sub("", spec):
        raise JaxrumError(f"the run began with {spec}, not {getattr(given, 'spec', given)}")
    return given
