"""`simulate`: many independent runs of one algorithm on one model."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxrum import engines
from jaxrum._random.bits import INDEX_LIMIT
from jaxrum._random.keys import key_words
from jaxrum._util import checks
from jaxrum._util.display import Displayed, duration, progress_bar
from jaxrum._util.errors import JaxrumError
from jaxrum._util.intervals import binomial_interval
from jaxrum._util.precision import float64, widen
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.feedback import ROUND_LIMIT
from jaxrum.protocol.model import Model, good_items
from jaxrum.simulation.dispatch import run_on_devices
from jaxrum.simulation.driver import IDLE_STEP_LIMIT, Driver, Status
from jaxrum.simulation.noise_constants import problem_for
from jaxrum.simulation.result import Result, record_of, setting_lines
from jaxrum.simulation.summary import Summary

# One call keeps about 20 bytes a run. Studies keep none, and go further.
RUN_LIMIT = 10**8
SECONDS_LIMIT = 86_400
# A run that stops on its data, with every round drawn, is capped at about this much work.
_OPEN_ENDED_SECONDS = 5.0
# Where the best items are tied, nearly every such run reaches its cap, so that is lower.
_TIED_ROUNDS = 10**5


class Experiment(Displayed):
    """An algorithm, a model and an engine, checked against each other and ready to run.

    Building one simulates nothing, so it is also the way to see what `simulate` would do. The
    arguments are those of `simulate`.

    Attributes:
        algorithm: The algorithm with what was left out, such as c, filled in.
        model: The model.
        engine: The name of the engine that will run.
        exact: False if that engine only approximates the model.
        tolerance: The gap from which an item is a failure.
        max_rounds: The cap on each run's rounds.
    """

    algorithm: Algorithm
    model: Model
    engine: str
    exact: bool
    tolerance: float
    max_rounds: int

    def __init__(
        self,
        algorithm: Algorithm,
        model: Model,
        engine: str = "auto",
        *,
        tolerance: float | None = None,
        lost_phase: bool = False,
    ) -> None:
        for value, base in ((algorithm, Algorithm), (model, Model)):
            if not isinstance(value, base):
                raise JaxrumError(f"expected a jaxrum {base.__name__.lower()}, got {value!r}")
        model.check_feedback(algorithm.feedback)
        self.model = model
        self._problem = problem_for(model.n, model.choice_noise, model.rating_sigma)
        with float64():
            self.algorithm = algorithm.prepare(self._problem)
            self._workload = self.algorithm.workload(model.n)
            self._engine = engines.choose(engine, model, self.algorithm.feedback, self._workload)
        self.engine, self.exact = self._engine.name, self._engine.exact
        self._epsilon = float(getattr(self.algorithm, "epsilon", None) or 0.0)
        self.tolerance = self._epsilon if tolerance is None else checks.real("tolerance", tolerance)
        if self.tolerance < 0:
            raise JaxrumError(f"tolerance must be at least 0, got {self.tolerance:g}")
        self.max_rounds = self._round_cap()
        best_items = good_items(model.merits, 0.0) if lost_phase else None
        self._driver = widen(
            Driver(self.algorithm, self._engine, np.int64(self.max_rounds), best_items, model.n)
        )

    @property
    def _seconds_a_run(self) -> float | None:
        """A rough cost of one run on one CPU core; None if the run stops on its data."""
        if self._workload.rounds is None:
            return None
        return self._engine.seconds(self._workload.rounds, self._workload.rows or 1)

    @functools.cached_property
    def caveats(self) -> tuple[str, ...]:
        """Why no guarantee covers these runs; empty if one does."""
        caveats = self.algorithm.caveats(self._problem, self.model)
        if not self.exact:
            caveats += (f"The {self.engine} engine is an approximation.",)
        if self.tolerance < self._epsilon:
            caveats += (f"Success is judged at {self.tolerance:g}, below the algorithm's ε.",)
        return caveats

    @property
    def guaranteed(self) -> bool:
        """Whether the algorithm's error bound is proved for these runs."""
        return not self.caveats

    def _check_size(self, runs: int) -> None:
        """Refuse a job that would take days."""
        on_cpu = jax.default_backend() == "cpu"
        cores = jax.local_device_count() * (1 if on_cpu else 100)
        seconds = (self._seconds_a_run or 0) * runs / cores
        if self.engine == "scan" and (seconds > SECONDS_LIMIT or self._too_long_a_row):
            way_out = "'counts'" if self.algorithm.feedback.m == 1 else "the approximate 'clt'"
            raise JaxrumError(
                f"drawing {self._workload.rounds:,} rounds in each of {runs:,} runs would take "
                f"about {duration(seconds)}: use the engine {way_out}, a budget, or fewer runs"
            )
        if self.engine == "clt" and seconds > SECONDS_LIMIT:
            raise JaxrumError(
                f"{runs:,} runs on the clt engine would take about {duration(seconds)}: use a "
                "smaller k, or fewer runs"
            )

    def run(
        self, key: Any, runs: int, *, first_run: int = 0, progress: bool | None = None
    ) -> Result:
        """Simulate the runs numbered from `first_run`. See `simulate`."""
        runs = checks.whole("runs", runs, most=RUN_LIMIT)
        first_run = checks.whole("first_run", first_run, least=0, most=INDEX_LIMIT - runs)
        self._check_size(runs)
        with float64(), progress_bar(runs, progress) as bar:
            outcomes = run_on_devices(
                self._driver,
                np.asarray(key_words(key)),
                range(first_run, first_run + runs),
                self._seconds_a_run,
                bar.update,
            )
        item, rounds, status, lost_phase = map(np.asarray, outcomes)
        if item.min() < 0 or item.max() >= self.model.n:
            raise JaxrumError("the algorithm returned an item that does not exist")
        finished = status == Status.FINISHED
        stalled = int(np.sum(status == Status.STALLED))
        best_items = self._driver.best_items
        return Result(
            item=item,
            rounds=rounds,
            success=finished & good_items(self.model.merits, self.tolerance)[item],
            finished=finished,
            stalled=stalled,
            lost_phase=None if best_items is None else lost_phase * ~np.asarray(best_items)[item],
            algorithm=self.algorithm,
            model=self.model,
            tolerance=self.tolerance,
            engine=self.engine,
            exact=self.exact,
            guaranteed=self.guaranteed,
            notes=self._notes_on(runs, int(finished.sum()), stalled),
        )

    def _describe(self, summary: Summary, stalled: int = 0) -> dict[str, Any]:
        """What `Result.to_dict` gives, from the sums of results' `summary` and `stalled`."""
        return record_of(self, summary, self._notes_on(summary.runs, summary.finished, stalled))

    def trace(self, key: Array, runs: int) -> dict[str, Array]:
        """The `item`, `rounds`, `success` and `finished` of `run`, for use inside `jit`.

        `runs` is static, and float64 must be on.
        """
        if not jax.enable_x64.value:
            raise JaxrumError(
                "tracing an experiment needs float64: call it, and any jit round it, "
                "inside `with jax.enable_x64(True):`"
            )
        driver = jax.tree.map(jnp.asarray, self._driver)
        outcomes = driver.run(key_words(key), jnp.int64(0), jnp.int64(runs), runs)
        finished = outcomes.status == Status.FINISHED
        good = jnp.asarray(good_items(self.model.merits, self.tolerance))[outcomes.item]
        return {
            "item": outcomes.item,
            "rounds": outcomes.rounds,
            "success": finished & good,
            "finished": finished,
        }

    def _lines(self) -> list[tuple[str, str]]:
        rounds = self._workload.rounds
        return [
            *setting_lines(self),
            ("rounds", "depend on the data" if rounds is None else f"{rounds:,} a run"),
            ("guarantee", "applies" if self.guaranteed else "does not apply"),
            *(("note", caveat) for caveat in self.caveats),
        ]

    @property
    def _too_long_a_row(self) -> bool:
        return (self._workload.rounds or 0) > INDEX_LIMIT

    @property
    def _tied(self) -> bool:
        return good_items(self.model.merits, 0.0).sum() > 1 and not self._epsilon

    def _round_cap(self) -> int:
        own = getattr(self.algorithm, "max_rounds", None)
        if self.engine != "scan" or self._workload.rounds is not None:
            return int(min(own or ROUND_LIMIT, ROUND_LIMIT))
        if own is not None:
            return int(min(own, INDEX_LIMIT))
        if self._tied:
            return _TIED_ROUNDS
        return 10 ** int(math.log10(_OPEN_ENDED_SECONDS / self._engine.seconds(1, 0)))

    def _notes_on(self, runs: int, finished: int, stalled: int) -> tuple[str, ...]:
        notes = [*self.caveats, *self.algorithm.notes(), *self.model.notes()]
        if capped := runs - finished - stalled:
            advice = " Raise max_rounds." if self.max_rounds < ROUND_LIMIT else ""
            advice = " The best items are tied, so no cap is enough." if self._tied else advice
            notes.append(
                f"{capped:,} runs reached the cap of {self.max_rounds:,} rounds. They count "
                f"neither as successes nor towards the rounds.{advice}"
            )
        if stalled:
            notes.append(
                f"{stalled:,} runs are unfinished because the algorithm asked for a negative "
                f"number of rounds, or for none {IDLE_STEP_LIMIT:,} times running."
            )
        delta = getattr(self.algorithm, "delta", None)
        if delta and not self.caveats and binomial_interval(0, runs)[1] > delta:
            notes.append(f"{runs:,} runs are too few to show an error below δ = {delta:g}.")
        return tuple(notes)


def simulate(
    key: Any,
    algorithm: Algorithm,
    model: Model,
    runs: int = 10_000,
    engine: str = "auto",
    *,
    tolerance: float | None = None,
    lost_phase: bool = False,
    first_run: int = 0,
    progress: bool | None = None,
) -> Result:
    """Run an algorithm many times on a model, on all of JAX's local devices.

    Run r depends on the key and r alone, however many runs are asked for.

    Args:
        key: A JAX key, or an integer seed.
        algorithm: Such as `SeqPB` or `Race`.
        model: Such as `RUM`, `Ratings` or `Duels`.
        runs: How many independent runs.
        engine: ``"scan"`` draws every round. ``"counts"`` draws whole tallies, exactly. ``"clt"``
            approximates rankings. ``"auto"`` takes the quickest exact one that is practical.
        tolerance: The gap to the best from which an item is a failure. By default it is the
            algorithm's `epsilon`; if it has none, only a best item succeeds.
        lost_phase: Also record the phase in which each run lost the best item.
        first_run: The number of the first run, to continue an earlier call.
        progress: Whether long work shows a bar. By default it does in a terminal or a notebook.
    """
    experiment = Experiment(algorithm, model, engine, tolerance=tolerance, lost_phase=lost_phase)
    return experiment.run(key, runs, first_run=first_run, progress=progress)
