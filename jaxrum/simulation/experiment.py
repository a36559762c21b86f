"""`simulate`: many independent runs of one algorithm on one model."""

import contextlib
import functools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxrum import engines
from jaxrum._random.bits import INDEX_LIMIT
from jaxrum._random.keys import key_words
from jaxrum._util import checks, devices, fingerprint, threads
from jaxrum._util.display import Displayed, duration, progress_bar
from jaxrum._util.errors import JaxrumError, JaxrumWarning
from jaxrum._util.precision import float64, is_traced, widen
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.by_run import ByRun
from jaxrum.protocol.feedback import ROUND_LIMIT
from jaxrum.protocol.model import Model, good_items
from jaxrum.protocol.observer import Observer
from jaxrum.simulation import curves, dispatch, remarks
from jaxrum.simulation.driver import Driver
from jaxrum.simulation.lost_phase import LostPhase
from jaxrum.simulation.noise_constants import problem_of
from jaxrum.simulation.referee import Referee
from jaxrum.simulation.result import Result, record_of, setting_lines
from jaxrum.simulation.step import Rule, Status
from jaxrum.simulation.summary import Summary

# One call keeps about 40 bytes a run. Studies keep none, and go further.
RUN_LIMIT = 10**8
SECONDS_LIMIT, _SECONDS_WORTH_A_WARNING = 86_400, 600
# A run that stops on its data, with every round drawn, is capped at about this much work.
_OPEN_ENDED_SECONDS = 5.0
# Where the best items are tied, nearly every such run reaches its cap, so that is lower.
_TIED_ROUNDS = 10**5
# The built-in observers' names, which a user's will not take.
_CURVE, _LOST_PHASE = "\0curve", "\0lost_phase"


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
        checkpoints: The numbers of rounds at which curves are measured, or None.

    Example:
        >>> experiment = jaxrum.Experiment(jaxrum.SeqPB(4, 0.2, 0.1), jaxrum.RUM("b1"))
        >>> experiment.engine, experiment.guaranteed
        ('counts', True)
    """

    algorithm: Algorithm
    model: Model
    engine: str
    exact: bool
    tolerance: float
    max_rounds: int
    checkpoints: np.ndarray | None

    def __init__(
        self,
        algorithm: Algorithm,
        model: Model,
        engine: str = "auto",
        *,
        tolerance: float | None = None,
        lost_phase: bool = False,
        checkpoints: Sequence[float] | None = None,
        observers: Mapping[str, Observer] | None = None,
    ) -> None:
        for value, base in ((algorithm, Algorithm), (model, Model)):
            if not isinstance(value, base):
                raise JaxrumError(f"expected a jaxrum {base.__name__.lower()}, got {value!r}")
        self._observers = _checked_observers(observers)
        self.checkpoints = None if checkpoints is None else curves.checked_checkpoints(checkpoints)
        fingerprint.refresh(algorithm, model, self._observers)
        model.check_subclass()
        model.check_feedback(algorithm.feedback)
        self.model, self._problem = model, problem_of(model)
        self._is_known = not model.is_random and not is_traced(model)
        with float64():
            self.algorithm = algorithm.prepare(self._problem)
            self._workload = self.algorithm.workload(model.n)
            if not is_traced(model):
                self.algorithm.goal.check(model.example)
        with self._precision():
            self._engine = engines.choose(engine, model, self.algorithm.feedback, self._workload)
        self.engine, self.exact = self._engine.name, self._engine.exact

        self._epsilon = float(getattr(self.algorithm, "epsilon", None) or 0.0)
        self.tolerance = self._epsilon if tolerance is None else checks.real("tolerance", tolerance)
        if self.tolerance < 0:
            raise JaxrumError(f"tolerance must be at least 0, got {self.tolerance:g}")
        self.max_rounds = self._round_cap()
        if lost_phase:
            self._observers[_LOST_PHASE] = LostPhase(self.algorithm)
        if self.checkpoints is not None:
            self._observers[_CURVE] = curves.AtCheckpoints(
                self.algorithm, self.checkpoints, self.tolerance
            )

    @functools.cached_property
    def caveats(self) -> tuple[str, ...]:
        """Why no guarantee covers these runs; empty if one does."""
        caveats = remarks.caveats(self.algorithm, self._problem, self.model)
        if not self.exact:
            caveats += (f"The {self.engine} engine is an approximation.",)
        if self.tolerance < self._epsilon:
            caveats += (f"Success is judged at {self.tolerance:g}, below the algorithm's ε.",)
        return caveats

    @property
    def guaranteed(self) -> bool:
        """Whether the algorithm's error bound is proved for these runs."""
        return not self.caveats

    def run(
        self,
        key: Any,
        runs: int,
        *,
        first_run: int = 0,
        progress: bool | None = None,
        threads: int | None = None,
    ) -> Result:
        """Simulate the runs numbered from `first_run`. See `simulate`."""
        if is_traced(self.model, key):
            raise JaxrumError("`run` works on the host: inside jit or vmap, use Experiment.trace")
        runs = checks.whole("runs", runs, most=RUN_LIMIT)
        first_run = checks.whole("first_run", first_run, least=0, most=INDEX_LIMIT - runs)
        if self.checkpoints is not None and runs * len(self.checkpoints) > curves.POINT_LIMIT:
            raise JaxrumError(
                f"{runs:,} runs at {len(self.checkpoints):,} checkpoints are too many to hold, "
                f"past {curves.POINT_LIMIT:,} in all: use fewer, or a study, which keeps only "
                "their sums"
            )
        outcomes = outcomes_of(
            self, self._driver, key, range(first_run, first_run + runs), progress, threads
        )
        finished, observed = outcomes["status"] == Status.FINISHED, outcomes["observed"]
        success, stalled = (
            finished & outcomes["is_met"],
            np.sum(outcomes["status"] == Status.STALLED),
        )
        points = observed.pop(_CURVE, None)
        summary = Summary.of(outcomes["rounds"], success, finished)
        return Result(
            **{name: outcomes[name] for name in ("item", "answer", "gap", "rounds")},
            **{name: getattr(self, name) for name in ("algorithm", "model", "tolerance", "engine")},
            success=success,
            finished=finished,
            stalled=int(stalled),
            lost_phase=observed.pop(_LOST_PHASE, None),
            observed=observed,
            exact=self.exact,
            guaranteed=self.guaranteed,
            notes=self._notes(summary, int(stalled), points),
            figures=self._figures,
            _summary=summary,
            _checkpoints=self.checkpoints,
            _points=points,
        )

    def trace(self, key: Array, runs: int) -> dict[str, Array]:
        """The `item`, `rounds`, `success` and `finished` of `run`, for use inside `jit` or `vmap`.

        `runs` is static, and float64 must be on. The experiment may be built inside the trace, on
        traced utilities. With observers or checkpoints, there are `observed` and `curve` too.
        """
        self._precision(traced=True)
        driver = jax.tree.map(jnp.asarray, self._driver)
        outcomes = driver.trace(jnp.asarray(key_words(key)), checks.whole("runs", runs))
        finished, observed = outcomes["status"] == Status.FINISHED, outcomes["observed"]
        traced = {name: outcomes[name] for name in ("item", "rounds")}
        traced |= {"success": finished & outcomes["is_met"], "finished": finished}
        traced |= {
            name[1:]: observed.pop(name) for name in (_CURVE, _LOST_PHASE) if name in observed
        }
        return traced | ({"observed": observed} if observed else {})

    @property
    def _driver(self) -> Driver:
        if "_built" not in vars(self):
            self._built = driver_of(self, self._engine)
        return self._built

    @functools.cached_property
    def _figures(self) -> dict[str, float]:
        return self.algorithm.figures(self.model) if self._is_known else {}

    def _precision(self, *, traced: bool = False) -> Any:
        if not traced and not is_traced(self.model):
            return float64()
        if not jax.enable_x64.value:
            raise JaxrumError(
                "tracing an experiment needs float64: call it, and any jit round it, "
                "inside `with jax.enable_x64(True):`"
            )
        return contextlib.nullcontext()

    def _lines(self) -> list[tuple[str, str]]:
        rounds = self._workload.rounds
        return [
            *setting_lines(self),
            ("rounds", "depend on the data" if rounds is None else f"{rounds:,} a run"),
            ("guarantee", "applies" if self.guaranteed else "does not apply"),
            *(("note", note) for note in (*self.caveats, self._workload.advice) if note),
        ]

    @property
    def _tied(self) -> bool:
        is_exact = self._is_known and not self._epsilon
        return is_exact and good_items(self.model.merits, 0.0).sum() > 1

    def _round_cap(self) -> int:
        own = getattr(self.algorithm, "max_rounds", None)
        if self.engine != "scan" or self._workload.rounds is not None:
            return int(min(own or ROUND_LIMIT, ROUND_LIMIT))
        if own is not None:
            return int(min(own, INDEX_LIMIT))
        if self._tied:
            return _TIED_ROUNDS
        each = self._engine.seconds(1, 0) + self._workload.seconds_a_round
        return 10 ** int(math.log10(_OPEN_ENDED_SECONDS / each))

    def _notes(self, summary: Summary, stalled: int, curve: Any) -> tuple[str, ...]:
        notes = remarks.notes(self, summary, stalled, tied=self._tied)
        return (*notes, *filter(None, [self._workload.advice]), *remarks.on_curve(curve))


def _checked_observers(observers: Any) -> dict[str, Observer]:
    given = {} if observers is None else observers
    is_sound = isinstance(given, Mapping) and all(
        isinstance(name, str) and isinstance(observer, Observer) for name, observer in given.items()
    )
    if not is_sound:
        raise JaxrumError(f"observers must map names to jaxrum.Observer objects, got {observers!r}")
    return dict(given)


def engine_of(experiment: Experiment) -> engines.Engine:
    return experiment._engine


def driver_of(experiment: Experiment, engine: engines.Engine) -> Driver:
    """The experiment's driver, on this engine."""
    algorithm, model = experiment.algorithm, experiment.model
    with experiment._precision():
        rule = widen(Rule(algorithm, experiment.max_rounds, model.n))
        judge = Referee(algorithm, ByRun.of(model), experiment.tolerance, experiment._observers)
        features = model.example.item_features
        like = None if features is None else np.zeros(features.shape)
    with float64():
        return Driver.of(rule, widen(engine), widen(judge), experiment._workload, like)


def outcomes_of(
    experiment: Experiment,
    driver: Driver,
    key: Any,
    runs: range,
    progress: bool | None,
    most_threads: Any,
) -> dict[str, Any]:
    """`Driver.outcomes` for these runs, if the job is practical and every run could be judged."""
    most_threads = None if most_threads is None else checks.whole("threads", most_threads)
    check_size(experiment, len(runs))
    with float64():
        words = np.asarray(key_words(key))
    with progress_bar(len(runs), progress) as bar:
        cost = seconds_a_run(experiment)
        outcomes = dispatch.run(
            driver, words, runs, seconds_a_run=cost, most_threads=most_threads, advance=bar.update
        )
    item, model = outcomes["item"], experiment.model
    if item.min() < 0 or item.max() >= model.n:
        raise JaxrumError("the algorithm returned an item that does not exist")
    for place in np.flatnonzero(
        (outcomes["status"] == Status.UNANSWERED) | np.isnan(outcomes["gap"])
    )[:1]:
        try:
            instance = model.instance(key, runs[place]) if hasattr(model, "instance") else model
            experiment.algorithm.goal.check(instance)
        except JaxrumError as error:
            raise JaxrumError(
                f"the instance of run {runs[place]:,} is not valid: {error}"
            ) from None
        raise JaxrumError(
            f"the model gave no outcome in run {runs[place]:,}: a score is NaN, or its win "
            "probabilities do not sum to 1. Run jaxrum.check_model on it, or try engine='scan'"
        )
    return outcomes


def seconds_a_run(experiment: Experiment) -> float | None:
    """A rough cost of one run on one CPU core; None if nothing is known of it."""
    work = experiment._workload
    if work.rounds is None:
        return work.seconds or None
    drawing = experiment._engine.seconds(work.rounds, work.rows or 1)
    return drawing + work.seconds + work.rounds * work.seconds_a_round


def check_size(experiment: Experiment, runs: int) -> None:
    """Refuse a job that would take days, and warn where the algorithm itself is very slow."""
    work, engine = experiment._workload, experiment.engine
    seconds = (seconds_a_run(experiment) or 0) * runs
    if seconds > _SECONDS_WORTH_A_WARNING:
        seconds /= threads.usable_cores() if devices.on_cpu() else 100 * jax.local_device_count()
    if work.rounds and engine == "scan" and (seconds > SECONDS_LIMIT or work.rounds > INDEX_LIMIT):
        way_out = "'counts'" if experiment.algorithm.feedback.m == 1 else "'auto'"
        raise JaxrumError(
            f"drawing {work.rounds:,} rounds in each of {runs:,} runs would take "
            f"about {duration(seconds)}: use the engine {way_out}, a budget, or fewer runs"
        )
    if engine == "clt" and seconds > SECONDS_LIMIT:
        raise JaxrumError(
            f"{runs:,} runs on the clt engine would take about {duration(seconds)}: use a "
            "smaller k, or fewer runs"
        )
    if work.seconds and seconds > _SECONDS_WORTH_A_WARNING:
        warning = f"{runs:,} runs will take roughly {duration(seconds)}. {work.advice}"
        warnings.warn(warning.strip(), JaxrumWarning, stacklevel=5)


def describe(experiment: Experiment, summary: Summary, stalled: int, curve: Any) -> dict[str, Any]:
    """What `Result.to_dict` gives, from the sums of results."""
    notes = experiment._notes(summary, stalled, curve)
    return record_of(experiment, summary, notes, experiment._figures)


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
    checkpoints: Sequence[float] | None = None,
    observers: Mapping[str, Observer] | None = None,
    threads: int | None = None,
) -> Result:
    """Run an algorithm many times on a model.

    Run r depends on the key and r alone, however many runs and threads there are.

    Args:
        key: A JAX key, or an integer seed.
        algorithm: Such as `SeqPB` or `Race`.
        model: Such as `RUM`, `Ratings`, `Duels` or `RandomInstances`.
        runs: How many independent runs.
        engine: ``"scan"`` draws every round. ``"counts"`` draws whole tallies, exactly. ``"clt"``
            approximates rankings. ``"auto"`` takes an exact one wherever that is practical.
        tolerance: The gap to the best from which an item is a failure. By default it is the
            algorithm's `epsilon`; if it has none, only a best item succeeds.
        lost_phase: Also record the phase in which each run lost the best item.
        first_run: The number of the first run, to continue an earlier call.
        progress: Whether long work shows a bar. By default it does in a terminal or a notebook.
        checkpoints: Increasing numbers of rounds, at which `Result.curve` has error and regret.
        observers: `Observer` objects by name, whose last values go in `Result.observed`.
        threads: Use at most this many cores. By default, all that the process may use.

    Returns:
        Each run's outcome, and what the runs show together.

    Example:
        >>> model = jaxrum.RUM([0.8, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6], "gumbel")
        >>> result = jaxrum.simulate(0, jaxrum.SeqPB(4, 0.2, 0.1), model, runs=1000)
        >>> result.success_rate, result.mean_rounds
        (1.0, 2134882.0)
    """
    experiment = Experiment(
        algorithm,
        model,
        engine,
        tolerance=tolerance,
        lost_phase=lost_phase,
        checkpoints=checkpoints,
        observers=observers,
    )
    return experiment.run(key, runs, first_run=first_run, progress=progress, threads=threads)
