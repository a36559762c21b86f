"""RUCB and RMED1 as plain compiled loops. Each returns every run's regret on a matrix whose
Condorcet winner is item 0."""

import math
from typing import Any

import numba
import numpy as np

_compiled = numba.njit(fastmath=True, error_model="numpy")


@_compiled
def _duel(rng: Any, matrix: np.ndarray, wins: np.ndarray, i: int, j: int) -> float:
    if i != j and rng.random() < matrix[i, j]:
        wins[i, j] += 1
    elif i != j:
        wins[j, i] += 1
    return (matrix[0, i] + matrix[0, j] - 1) / 2


@_compiled
def _upper(wins: np.ndarray, i: int, j: int, width: float) -> float:
    duels = wins[i, j] + wins[j, i]
    return 0.5 if i == j else 1.0 if duels == 0 else wins[i, j] / duels + math.sqrt(width / duels)


@_compiled
def rucb(rng: Any, matrix: np.ndarray, rounds: int, runs: int) -> np.ndarray:
    n, regrets = len(matrix), np.zeros(runs)
    others = np.zeros(n, np.int64)
    for run in range(runs):
        wins, favourite = np.zeros((n, n)), -1
        for t in range(1, rounds + 1):
            width, count, is_kept = 0.51 * math.log(t), 0, False
            for i in range(n):
                j = 0
                while j < n and _upper(wins, i, j, width) >= 0.5:
                    j += 1
                if j == n and i == favourite:
                    is_kept = True
                elif j == n:
                    others[count], count = i, count + 1
            favourite = favourite if is_kept else others[0] if count == 1 else -1
            if is_kept and (count == 0 or rng.random() < 0.5):
                champion = favourite
            else:
                champion = others[int(rng.random() * count)] if count else int(rng.random() * n)
            highest, rival, ties = -1.0, 0, 0
            for j in range(n):
                bound = _upper(wins, j, champion, width)
                ties = 1 if bound > highest else ties + (bound == highest)
                if bound > highest or (bound == highest and rng.random() * ties < 1):
                    highest, rival = bound, j
            regrets[run] += _duel(rng, matrix, wins, champion, rival)
    return regrets


@_compiled
def _evidence(wins: np.ndarray, i: int, j: int) -> float:
    """N d(p, ½), if j is a threat to i."""
    won, lost = wins[i, j], wins[j, i]
    if won >= lost:
        return 0.0
    own = won * math.log(2 * won / (won + lost)) if won else 0.0
    return own + lost * math.log(2 * lost / (won + lost))


@_compiled
def rmed(rng: Any, matrix: np.ndarray, rounds: int, runs: int) -> np.ndarray:
    """Only the two divergences that a duel changes are computed again."""
    n, regrets = len(matrix), np.zeros(runs)
    slack = 0.3 * n**1.01
    for run in range(runs):
        order = rng.permutation(n)
        wins, terms, t = np.zeros((n, n)), np.zeros((n, n)), n * (n - 1) // 2
        for i in range(n):
            for j in range(i):
                regrets[run] += _duel(rng, matrix, wins, i, j)
                terms[i, j], terms[j, i] = _evidence(wins, i, j), _evidence(wins, j, i)
        totals, waiting, following = terms.sum(axis=1), np.ones(n, np.bool_), np.zeros(n, np.bool_)
        while t < rounds:
            for item in order:
                if not waiting[item] or t == rounds:
                    continue
                best, threat, least = order[0], -1, 1.0
                for j in order:
                    best = j if totals[j] < totals[best] else best
                    if j != item and wins[item, j] <= wins[j, item]:
                        share = wins[item, j] / (wins[item, j] + wins[j, item])
                        threat, least = (j, share) if share < least else (threat, least)
                is_threat = best != item and wins[item, best] <= wins[best, item]
                rival = best if is_threat or threat < 0 else threat
                regrets[run] += _duel(rng, matrix, wins, item, rival)
                for a, b in ((item, rival), (rival, item)):
                    now = _evidence(wins, a, b)
                    totals[a], terms[a, b] = totals[a] + now - terms[a, b], now
                t, waiting[item] = t + 1, False
                limit = totals.min() + math.log(t) + slack
                for j in range(n):
                    following[j] |= not waiting[j] and totals[j] <= limit
            waiting, following = following, waiting
    return regrets
