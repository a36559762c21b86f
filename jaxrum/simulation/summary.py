"""What a set of runs shows, in a form that adds up exactly over any split of the runs."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxrum._util.intervals import binomial_interval

ROUND_QUANTILES = {"q05_rounds": 0.05, "q25_rounds": 0.25, "q75_rounds": 0.75, "q95_rounds": 0.95}


@dataclasses.dataclass(frozen=True, eq=False)
class Summary:
    """Counts of runs and successes, and a histogram of the finished runs' rounds."""

    runs: int
    successes: int
    lengths: NDArray[np.int64]
    """The distinct numbers of rounds, ascending."""
    counts: NDArray[np.int64]
    """How many finished runs took each."""

    @classmethod
    def of(
        cls, rounds: NDArray[np.int64], success: NDArray[np.bool_], finished: NDArray[np.bool_]
    ) -> Self:
        lengths, counts = np.unique(rounds[finished], return_counts=True)
        return cls(len(rounds), int(success.sum()), lengths, counts)

    def __add__(self, other: "Summary") -> "Summary":
        lengths, slot = np.unique(np.r_[self.lengths, other.lengths], return_inverse=True)
        counts = np.zeros(len(lengths), np.int64)
        np.add.at(counts, slot, np.r_[self.counts, other.counts])
        return Summary(self.runs + other.runs, self.successes + other.successes, lengths, counts)

    @property
    def finished(self) -> int:
        return int(self.counts.sum())

    @property
    def errors(self) -> int:
        """Runs that finished with a wrong item."""
        return self.finished - self.successes

    @property
    def mean_rounds(self) -> float:
        """Over the finished runs; NaN if there are none."""
        return self._power_sum(1) / self.finished if self.finished else math.nan

    @property
    def mean_rounds_se(self) -> float:
        """The standard error of `mean_rounds`; NaN with fewer than two finished runs."""
        n = self.finished
        if n < 2:
            return math.nan
        return math.sqrt((n * self._power_sum(2) - self._power_sum(1) ** 2) / (n * n * (n - 1)))

    def rounds_quantile(self, q: float) -> float:
        """The least length that a share `q` of the finished runs do not exceed."""
        if not self.finished:
            return math.nan
        return float(self.lengths[np.searchsorted(np.cumsum(self.counts), q * self.finished)])

    def to_dict(self) -> dict[str, Any]:
        """Every figure, by its name in JSON and in Parquet. Intervals are exact, 95%."""
        return {
            "runs": self.runs,
            "successes": self.successes,
            "errors": self.errors,
            "unfinished": self.runs - self.finished,
            "success_rate": self.successes / self.runs,
            "success_interval": list(binomial_interval(self.successes, self.runs)),
            "error_rate": self.errors / self.runs,
            "error_interval": list(binomial_interval(self.errors, self.runs)),
            "mean_rounds": self.mean_rounds,
            "mean_rounds_se": self.mean_rounds_se,
            "median_rounds": self.rounds_quantile(0.5),
        } | {name: self.rounds_quantile(q) for name, q in ROUND_QUANTILES.items()}

    def _power_sum(self, power: int) -> int:
        # Python's integers: 10^7 runs of 10^15 rounds overflow int64.
        pairs = zip(self.lengths.tolist(), self.counts.tolist(), strict=True)
        return sum(length**power * count for length, count in pairs)
