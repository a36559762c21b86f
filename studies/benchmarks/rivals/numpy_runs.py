"""Whole runs of Seq-PB and Race in NumPy, vectorised over runs, with the multinomial shortcut."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from jaxrum import RUM, Race

Probabilities = Callable[[NDArray[np.int64]], NDArray[np.float64]]
_ROWS_AT_ONCE = 256
_LAWS = {"normal": stats.norm, "uniform": stats.uniform, "exponential": stats.expon}
_LOG_ODDS = (-16, -8, -5.5, -3.5, -2, -0.75, 0.5, 1.75, 3, 4.25, 5.5, 7, 8.5, 10.5, 13, 16, 20, 25)


def win_probabilities(model: RUM, k: int) -> Probabilities:
    """One Gauss-Legendre grid for all the items, so that a group costs two products on BLAS."""
    utilities = model.utilities
    if model.noise.name == "gumbel":
        weights = np.exp(utilities)
        return lambda subsets: weights[subsets]
    law = _LAWS[model.noise.name]
    corners = np.add.outer(utilities, [end for end in law.support() if np.isfinite(end)])
    ladder = law.ppf(special.expit(_LOG_ODDS))
    edges = np.unique(
        np.r_[corners.ravel(), utilities.max() + ladder, utilities.min() + ladder[:7]]
    )
    points, shares = np.polynomial.legendre.leggauss(8)
    nodes = (edges[:-1, None] + np.diff(edges)[:, None] * (points + 1) / 2).ravel()
    cdf = np.maximum(law.cdf(nodes - utilities[:, None]), 1e-300)
    hazard = (
        law.pdf(nodes - utilities[:, None]) / cdf * np.outer(np.diff(edges), shares / 2).ravel()
    )
    matters = hazard.max(axis=0) * cdf.max(axis=0) ** k > 1e-19
    log_cdf = np.ascontiguousarray(np.log(cdf[:, matters]))
    weighted_hazard = np.ascontiguousarray(hazard[:, matters].T)

    def in_cache(subsets: NDArray[np.int64]) -> NDArray[np.float64]:
        row = np.arange(len(subsets))[:, None]
        members = np.zeros((len(subsets), model.n))
        members[row, subsets] = 1
        product = members @ log_cdf
        return (np.exp(product, out=product) @ weighted_hazard)[row, subsets]

    return lambda subsets: np.concatenate(
        [in_cache(part) for part in np.array_split(subsets, -(-len(subsets) // _ROWS_AT_ONCE))]
    )


def _play(
    rng: np.random.Generator, wins: Probabilities, subsets: np.ndarray, rounds: int | np.ndarray
) -> np.ndarray:
    weights = wins(subsets)
    return rng.multinomial(rounds, weights / weights.sum(axis=1, keepdims=True))


def seq_pb(
    rng: np.random.Generator, wins: Probabilities, n: int, k: int, plan: Any, runs: int
) -> np.ndarray:
    """The item that each run returns."""
    row = np.arange(runs)[:, None]
    items = rng.permuted(np.tile(np.arange(n), (runs, 1)), axis=1)
    for phase in plan.phases:
        if phase.survivors < k:
            tickets = rng.random((runs, n))
            tickets[row, items] = -1
            items = np.argpartition(tickets, k - 1, axis=1)[:, :k]
        subsets = items[:, : phase.groups * k].reshape(-1, k)
        tally = _play(rng, wins, subsets, phase.rounds) + rng.random(subsets.shape, np.float32) / 2
        kept = subsets[np.arange(len(subsets)), tally.argmax(axis=1)]
        items = np.c_[kept.reshape(runs, -1), items[:, phase.groups * k :]]
    return items[:, 0]


def race(
    rng: np.random.Generator, wins: Probabilities, n: int, prepared: Race, runs: int
) -> np.ndarray:
    """The rounds of each run, for n ≤ 4(k − 1), where a batch is one subset."""
    bets, k = prepared.bets, prepared.k
    assert bets is not None
    labels = rng.permuted(np.tile(np.arange(n), (runs, 1)), axis=1)
    ahead, strength = np.zeros((runs, n, n)), np.ones((runs, n))
    leader, rounds = np.zeros(runs, int), np.zeros(runs, int)
    shortfall = np.full((runs, n), bets.threshold)
    lengths, step = [], 0
    while len(rounds):
        step += 1
        row = np.arange(len(rounds))
        priority = np.where(shortfall > 0, shortfall, -strength)
        priority[row, leader] = np.inf
        priority = rng.random(priority.shape) if step % 64 == 0 else priority
        places = np.argsort(-priority, axis=1, kind="stable")[:, :k]
        batch = np.ceil(0.05 * (rounds + n)).astype(int)
        tally = _play(rng, wins, np.take_along_axis(labels, places, 1), batch)
        rounds += batch
        ahead[row[:, None, None], places[:, :, None], places[:, None]] += tally[:, :, None]
        ahead[:, np.arange(n), np.arange(n)] = 0

        weighted, prior = ahead / (strength[:, :, None] + strength[:, None]), 1 / (strength + 1)
        gained = (weighted @ strength[:, :, None])[:, :, 0]
        strength = np.sqrt(strength * (gained + prior) / (weighted.sum(axis=1) + prior))
        level = np.log(strength)
        terms = np.array(bets.each(ahead, ahead.mT))  # type: ignore[arg-type]
        lead = np.maximum(1 + (level[:, :, None] - level[:, None]) / bets.margin, 0.3)
        effort = np.maximum(bets.threshold - terms.max(axis=0), 0) / lead**2
        leader = (effort.sum(axis=2) - effort.diagonal(axis1=1, axis2=2)).argmin(axis=1)
        shortfall = np.maximum(bets.threshold - np.logaddexp.reduce(terms[:, row, leader]), 0)
        shortfall[row, leader] = 0

        going = shortfall.any(axis=1)
        lengths.append(rounds[~going])
        labels, ahead, strength, leader, rounds, shortfall = (
            x[going] for x in (labels, ahead, strength, leader, rounds, shortfall)
        )
    return np.concatenate(lengths)
