"""The result of `simulate`."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrum._util import specs
from jaxrum._util.display import Displayed
from jaxrum._util.intervals import binomial_interval
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.model import Model
from jaxrum.simulation.summary import Summary


def settings_of(model: Model, algorithm: Algorithm) -> dict[str, Any]:
    return model.settings() | {"algorithm": specs.name_of(type(algorithm))} | algorithm.settings()


def record_of(source: Any, summary: Summary, notes: tuple[str, ...]) -> dict[str, Any]:
    """The settings of a `Result` or an `Experiment`, and a summary, as plain values."""
    labels = {key: getattr(source, key) for key in ("tolerance", "engine", "exact", "guaranteed")}
    settings = settings_of(source.model, source.algorithm)
    return settings | summary.to_dict() | labels | {"notes": list(notes)}


def setting_lines(source: Any) -> list[tuple[str, str]]:
    """The same settings, for people."""
    model = source.model.settings()
    return [
        ("algorithm", source.algorithm.spec),
        ("model", specs.write(model.pop("model_kind"), model)),
        ("engine", f"{source.engine} ({'exact' if source.exact else 'approximate'})"),
    ]


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Displayed):
    """One entry a run in each array, and what the runs show together."""

    item: NDArray[np.int32]
    """The item returned, or an unfinished run's favourite."""
    rounds: NDArray[np.int64]
    success: NDArray[np.bool_]
    """Whether the run finished with an item less than `tolerance` below the best."""
    finished: NDArray[np.bool_]
    stalled: int = 0
    """How many unfinished runs stopped asking for rounds. The rest reached the cap."""
    lost_phase: NDArray[np.int32] | None
    """On request: the phase, from 1, that first eliminated the best item; 0 if it was returned."""
    algorithm: Algorithm
    """As it ran, with what was left out (such as c) filled in."""
    model: Model
    tolerance: float
    engine: str
    exact: bool
    """False if the engine only approximates the model."""
    guaranteed: bool
    """Whether the algorithm's error bound is proved for this model, engine and tolerance."""
    notes: tuple[str, ...]

    @property
    def runs(self) -> int:
        return len(self.item)

    @property
    def gap(self) -> NDArray[np.float64]:
        """How far each run's item is below the best."""
        merits = self.model.merits
        return (merits.max() - merits)[self.item]

    @functools.cached_property
    def _summary(self) -> Summary:
        return Summary.of(self.rounds, self.success, self.finished)

    @property
    def success_rate(self) -> float:
        """The share of all runs that succeeded; an unfinished run did not."""
        return self._summary.successes / self.runs

    @property
    def success_interval(self) -> tuple[float, float]:
        """The exact (Clopper-Pearson) 95% interval of `success_rate`."""
        return binomial_interval(self._summary.successes, self.runs)

    @property
    def mean_rounds(self) -> float:
        """Over the finished runs."""
        return self._summary.mean_rounds

    @property
    def mean_rounds_se(self) -> float:
        """The standard error of `mean_rounds`."""
        return self._summary.mean_rounds_se

    def to_dict(self) -> dict[str, Any]:
        """The settings and the summary as plain values: what ``--json`` prints."""
        named = {"most_returned": self._most_returned()} if self.model.items else {}
        return record_of(self, self._summary, self.notes) | named

    def _lines(self) -> list[tuple[str, str]]:
        low, high = self.success_interval
        digits = max(4, math.ceil(math.log10(self.runs)))
        approximate = "" if self.exact else ", approximate"
        return [
            *setting_lines(self),
            (
                "success",
                f"{self.success_rate:.{digits}f} of {self.runs:,} runs "
                f"(95% interval {low:.{digits}f} to {high:.{digits}f}{approximate})",
            ),
            ("rounds", self._rounds_line()),
            *self._returned_lines(),
            *self._lost_phase_lines(),
            ("guarantee", "applies" if self.guaranteed else "does not apply"),
            *(("note", note) for note in self.notes),
        ]

    def _most_returned(self) -> dict[str, int]:
        """For named items: the three that finished runs returned most, and how often."""
        names, counts = self.model.items, np.bincount(self.item[self.finished])
        leading = np.argsort(-counts, kind="stable")[:3]
        return {names[item]: int(counts[item]) for item in leading if names and counts[item]}

    def _returned_lines(self) -> list[tuple[str, str]]:
        listed = [f"{name!r} in {runs:,} runs" for name, runs in self._most_returned().items()]
        return [("returned most", ", ".join(listed))] if listed else []

    def _lost_phase_lines(self) -> list[tuple[str, str]]:
        if self.lost_phase is None:
            return []
        counts = enumerate(np.bincount(self.lost_phase)[1:], 1)
        losses = ", ".join(f"{count:,} in phase {phase}" for phase, count in counts if count)
        return [("best lost", losses or "never")]

    def _rounds_line(self) -> str:
        summary = self._summary
        if not summary.finished:
            return "no run finished"
        if len(summary.lengths) == 1:
            return f"{summary.lengths[0]:,} in every finished run"
        low, median, high = (summary.rounds_quantile(q) for q in (0.05, 0.5, 0.95))
        return (
            f"mean {summary.mean_rounds:,.1f} (standard error {summary.mean_rounds_se:,.1f}), "
            f"median {median:,.0f}, 5% to 95%: {low:,.0f} to {high:,.0f}"
        )
