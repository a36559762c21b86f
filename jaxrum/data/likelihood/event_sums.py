"""Sums over events, in pieces that stay in the processor's cache."""

import abc
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxrum.data.likelihood.events import Block
from jaxrum.data.records import Floats, Ints

Kernel = Callable[[Ints, int], tuple[Floats, Floats]]
"""From ``[k, events]`` items and m, each event's log-probability and its ``[k, events]`` score."""


class Likelihood(abc.ABC):
    """The log-likelihood of n utilities, if the orders of `blocks` were seen `counts` times."""

    tolerance: float
    """The relative error of a value, below which a line search cannot trust a difference."""

    def __init__(self, n: int, blocks: Sequence[Block], counts: Floats) -> None:
        self.n, self.blocks, self.counts = n, blocks, counts
        self._events = []
        for block in blocks:
            weights = block.weights(counts)
            seen = slice(None) if weights.all() else weights > 0
            self._events.append((block.items[:, seen], block.m, weights[seen]))

    @property
    def information_is_cheap(self) -> bool:
        """Whether to make and factor it costs about as little as a gradient."""
        return False

    @abc.abstractmethod
    def kernel(self, utilities: Floats) -> tuple[Kernel, int]:
        """The kernel at these utilities, and how many entries of `items` suit one call."""

    @abc.abstractmethod
    def information(self, utilities: Floats) -> Floats:
        """The negative Hessian. Its rows sum to 0, since only differences of utilities matter."""

    def value_and_gradient(self, utilities: Floats) -> tuple[float, Floats]:
        kernel, size = self.kernel(utilities)
        value, gradient = 0.0, np.zeros(self.n)
        for items, m, weights in self.pieces(size):
            log_probability, score = kernel(items, m)
            value += float((weights * log_probability).sum())
            gradient += np.bincount(items.ravel(), (score * weights).ravel(), self.n)
        return value, gradient

    def of_each_order(self, utilities: Floats) -> Floats:
        """The log-probability of one sighting of each order that was seen; 0 for the others."""
        kernel, size = self.kernel(utilities)
        total = np.zeros(len(self.counts))
        for block in self.blocks:
            values = np.zeros(block.items.shape[1])
            seen = np.flatnonzero(block.weights(self.counts))
            step = max(1, size // len(block.items))
            for start in range(0, len(seen), step):
                some = seen[start : start + step]
                values[some] = kernel(block.items[:, some], block.m)[0]
            total += np.bincount(block.order, block.share * values[block.event], len(total))
        return np.where(self.counts > 0, total, 0.0)

    def pieces(self, size: int) -> Iterator[tuple[Ints, int, Floats]]:
        """The events that happened, about `size` entries at a time: items, m and weights."""
        for items, m, weights in self._events:
            step = max(1, size // len(items))
            for start in range(0, len(weights), step):
                yield items[:, start : start + step], m, weights[start : start + step]


class Couplings:
    """Builds an information matrix from the cross-derivatives of pairs of items."""

    def __init__(self, n: int) -> None:
        self._n, self._flat = n, np.zeros(n * n)

    def add(self, items: Ints, place: int, cross: Floats) -> None:
        """`cross` is ∂² log L between the item at `place` and each one after it."""
        cell = items[place].astype(np.int64) * self._n + items[place + 1 :]
        np.add.at(self._flat, cell.ravel(), cross.ravel())

    def information(self) -> Floats:
        matrix = self._flat.reshape(self._n, self._n)
        matrix = -(matrix + matrix.T)
        np.fill_diagonal(matrix, -matrix.sum(axis=1))
        return matrix
