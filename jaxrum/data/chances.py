"""The chance that each item is the best, when the estimates are jointly normal."""

import numpy as np
from scipy import special

from jaxrum.data.records import Floats

DRAWS = 100_000
# An item this many standard errors below the best is left out.
_HOPELESS = 6.0
_PAIRS_A_BATCH = 1000
_LEVELS = np.linspace(0, 1, 257)


def chance_best(means: Floats, covariance: Floats) -> Floats:
    """`covariance` is a vector of variances if the estimates are independent."""
    if not np.isfinite(covariance).all():
        return np.full(len(means), np.nan)
    best, independent = means.argmax(), covariance.ndim == 1
    variances = covariance if independent else np.diag(covariance)
    of_gap = variances + variances[best] - (0 if independent else 2 * covariance[best])
    near = np.flatnonzero(means[best] - means <= _HOPELESS * np.sqrt(np.maximum(of_gap, 0)))
    chances = np.zeros(len(means))
    if independent:
        chances[near] = _integrated(means[near] - means[best], np.sqrt(variances[near]))
    else:
        chances[near] = _drawn(means[near], covariance[np.ix_(near, near)])
    return chances


def _drawn(means: Floats, covariance: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(covariance)
    root = (axes * np.sqrt(np.maximum(sizes, 0))).T
    generator, wins = np.random.default_rng(0), np.zeros(len(means))
    for _ in range(DRAWS // (2 * _PAIRS_A_BATCH)):
        noise = generator.standard_normal((_PAIRS_A_BATCH, len(means))) @ root
        for scores in (means + noise, means - noise):
            wins += np.bincount(scores.argmax(axis=1), minlength=len(means))
    return wins / DRAWS


def _integrated(means: Floats, errors: Floats) -> Floats:
    """Each slice of the maximum's distribution, ∏F, is shared by how much each log F rises."""

    def log_below(x: float) -> Floats:
        return special.log_ndtr((x - means) / errors)

    low, high = (means - _HOPELESS * errors).max(), (means + _HOPELESS * errors).max()
    nodes = np.linspace(low, high, 65)
    for _ in range(2):  # so that no slice holds much, however unequal the errors
        below = np.exp([log_below(x).sum() for x in nodes])
        nodes = np.union1d(nodes, np.interp(_LEVELS, below, nodes))
    chances, lower = np.zeros(len(means)), log_below(nodes[0])
    for upper in map(log_below, nodes[1:]):
        if (rise := upper - lower).sum() > 0:
            chances += rise / rise.sum() * (np.exp(upper.sum()) - np.exp(lower.sum()))
        lower = upper
    return chances / chances.sum()


def format_chance(chance: float) -> str:
    """An approximation cannot show that a chance is 0 or 1."""
    if np.isnan(chance):
        return "-"
    return "<0.001" if chance < 0.001 else ">0.999" if chance > 0.999 else f"{chance:.3f}"
