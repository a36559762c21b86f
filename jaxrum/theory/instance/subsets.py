"""Win probabilities of many subsets at once. Items of equal utility form one class, and a subset
is a count for each class, so an instance such as b1 has two subsets of any size."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrum._numerics import quadrature
from jaxrum._util import checks, programs
from jaxrum._util.errors import JaxrumError, JaxrumWarning
from jaxrum._util.precision import float64, to_numpy, widen
from jaxrum.models.rum import check_one_noise
from jaxrum.noise import Noise
from jaxrum.theory.advantage import inputs

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

# The most classes for which a grid is built: 300 take about 150 MB for each of its arrays.
MOST_CLASSES = 300
_LOG_ZERO = -1e4  # finite, so that an item can be taken out of a sum again
_BLOCK = 2**21
_ACCURACY = 1e-7
_PADDING = 8


def _grid(noise: Noise, utilities: Floats) -> quadrature.Grid:
    """Repeated utilities add only empty panels, and let small instances share a compilation."""
    padded = np.pad(np.asarray(utilities, float), (0, -len(utilities) % _PADDING), mode="edge")
    effort = programs.Effort.QUICK if len(padded) == _PADDING else programs.Effort.PLAIN
    with float64():
        grid = to_numpy(programs.call(effort, quadrature.grid, widen(noise), padded))
    return grid._replace(pdf=grid.pdf[: len(utilities)], cdf=grid.cdf[: len(utilities)])


def checked_model(model: Any, k: Any) -> tuple[Floats, int]:
    """A RUM's utilities, and a subset size that it can play."""
    check_one_noise(model, "this")
    return model.merits, checks.whole("k", k, least=2, most=model.n)


def count_subsets(sizes: Counts, k: int) -> float:
    """How many ways there are to take k from classes of these sizes."""
    ways = np.ones(1)
    for size in sizes:
        ways = np.minimum(np.convolve(ways, np.ones(min(size, k) + 1))[: k + 1], 1e30)
    return float(ways[k])


def all_subsets(sizes: Counts, k: int) -> Counts:
    """Every way to take k from classes of these sizes, a row each."""
    rows = np.zeros((1, 0), dtype=np.int64)
    for size, later in zip(sizes, sizes.sum() - np.cumsum(sizes), strict=True):
        needed = k - rows.sum(axis=1)[:, None] - np.arange(min(size, k) + 1)
        row, taken = np.nonzero((needed >= 0) & (needed <= later))
        rows = np.column_stack([rows[row], taken])
    return rows


def runs_of(sizes: Counts, k: int) -> Counts:
    """The subsets whose k items are neighbours in utility, from the lowest to the highest."""
    ends = np.cumsum(sizes)
    firsts = np.unique(np.clip(np.concatenate([ends - sizes, ends - k]), 0, sizes.sum() - k))
    return np.diff(np.clip(ends - firsts[:, None], 0, k), prepend=0)


def node_count(noise: Noise, classes: int) -> int:
    return quadrature.node_count(noise, classes, thorough=True)


class ClassScores:
    """Each class's score distribution at the nodes of one quadrature rule.

    An item of class c wins a subset with probability Σ weights · rates[c] · ∏ F, where
    `rates` is f/F and the product runs over the whole subset.
    """

    def __init__(self, noise: Noise, utilities: Floats) -> None:
        if len(utilities) > MOST_CLASSES:
            raise JaxrumError(
                f"this takes at most {MOST_CLASSES} distinct utilities, got {len(utilities):,}: "
                "round the utilities, or use min_ar, fit_c or lower_bound, which need no instance"
            )
        weights, pdf, cdf = map(np.asarray, _grid(noise, utilities))
        missing = abs(weights @ pdf[np.argmax(utilities)] - 1)
        inputs.check_density(noise, missing)
        if missing > _ACCURACY:
            warnings.warn(
                f"this result is approximate: the quadrature misses {missing:.1g} of the noise's "
                "mass. If the noise is your own, declare its support and kinks.",
                JaxrumWarning,
                stacklevel=3,
            )
        used = weights > 0
        self.weights, pdf, cdf = weights[used], pdf[:, used], cdf[:, used]
        reached = cdf > 1e-150
        self.rates = np.divide(pdf, cdf, out=np.zeros_like(pdf), where=reached)
        self.log_cdf = np.log(cdf, out=np.full_like(cdf, _LOG_ZERO), where=reached)

    def log_product(self, subsets: Counts) -> Floats:
        """log ∏ F, for each subset."""
        return subsets.astype(float) @ self.log_cdf

    def measure(self, subsets: Counts) -> Floats:
        """weights · ∏ F, for each subset."""
        return self.weights * np.exp(self.log_product(subsets))

    def blocks(self, subsets: Counts) -> Iterator[Counts]:
        rows = max(1, _BLOCK // len(self.weights))
        return (subsets[first : first + rows] for first in range(0, len(subsets), rows))

    def wins(self, subsets: Counts) -> Floats:
        """``[subsets, classes]``: the chance that one given item of the class wins; 0 if absent."""
        wins = np.concatenate(
            [self.measure(block) @ self.rates.T for block in self.blocks(subsets)]
        )
        return np.where(subsets > 0, wins, 0.0)


def ratio(ahead: Floats, behind: Floats) -> Floats:
    """ahead/behind, with 0/0 = ∞ as in the paper."""
    with np.errstate(over="ignore"):
        return np.divide(
            ahead, behind, out=np.full(np.broadcast(ahead, behind).shape, np.inf), where=behind > 0
        )
