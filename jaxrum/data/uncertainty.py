"""The covariance of a fit's estimates: from the information, or as a sandwich round the scores."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxrum.data.likelihood.metric import Iterated, Metric
from jaxrum.data.records import Design, Floats, Ints

_FEW_CLUSTERS = 30
INDEPENDENT = (
    "Intervals and P(best) use the normal approximation, and take the {} to be independent. "
    "P(best) is computed to within about 0.003."
)


@dataclasses.dataclass(frozen=True)
class Known:
    """A covariance that is at hand: a matrix, or the variances of independent estimates."""

    covariance: Floats
    is_costly = False

    def variances(self, parameters: Ints) -> Floats:
        own = self.covariance
        return own[parameters] if own.ndim == 1 else own[parameters, parameters]


@dataclasses.dataclass(frozen=True)
class FromInformation:
    metric: Metric
    units: Floats
    """What one unit of each of the metric's parameters is, as the user sees it."""
    scores: Any = None
    """Sparse ``[groups, parameters]``, whose groups are independent, for a sandwich."""
    ridge: float = 0.0

    @property
    def is_costly(self) -> bool:
        """Whether `covariance` would take a dense step that the fit has not."""
        return isinstance(self.metric, Iterated) and "covariance" not in vars(self)

    @functools.cached_property
    def covariance(self) -> Floats:
        inverse = self.metric.covariance()
        if self.scores is not None:
            constants = inverse[: self.metric.n]
            # A prior counts as observations of its own.
            prior = self.ridge * constants.T @ constants if self.ridge else 0
            inverse = inverse @ ((self.scores.T @ self.scores) @ inverse) + prior
        inverse *= self.units
        inverse *= self.units[:, None]
        return inverse

    def variances(self, parameters: Ints) -> Floats:
        """A few, at a cost that is linear in the data."""
        if not self.is_costly or len(parameters) > 100:
            return self.covariance[parameters, parameters]
        return np.array([self._variance(j) for j in parameters]) * self.units[parameters] ** 2

    def _variance(self, j: int) -> float:
        column = self.metric.newton_step(np.eye(1, len(self.units), j)[0])
        if self.scores is None:
            return column[j]
        return np.sum((self.scores @ column) ** 2) + self.ridge * np.sum(
            column[: self.metric.n] ** 2
        )


Uncertainty = Known | FromInformation


def sandwich_groups(design: Design, counts: Floats) -> tuple[Ints, Floats] | None:
    """Each record's independent group, and the factor on its score. None if there is no need."""
    if design.clusters is not None:
        clusters = design.clusters.max() + 1
        return design.clusters, counts * np.sqrt(clusters / (clusters - 1))
    if design.weights is not None:
        return np.arange(len(counts)), np.sqrt(counts * design.weights)
    return None


def notes(design: Design, n: int) -> list[str]:
    if design.clusters is None:
        weighted = (
            "The standard errors are sandwich ones, as suit sampling weights: if the weights count "
            "repeats, give the column the role count."
        )
        return [
            INDEPENDENT.format("observations"),
            *[weighted] * (design.weights is not None),
            *design.cautions,
        ]
    clusters, (name,) = int(design.clusters.max()) + 1, design.columns["cluster"]
    said = [
        f"The standard errors are sandwich ones, over the {clusters:,} clusters of {name!r}.",
        INDEPENDENT.format("clusters"),
    ]
    few = "With so few clusters, the intervals are likely to be too narrow, and P(best) too sure."
    return said + [few] * (clusters < max(_FEW_CLUSTERS, n))
