"""The complexity sums and the Borda lower bound of Nowak's "Picking Brains with Bandits" (2015)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError
from jaxrum.models.duels import Duels
from jaxrum.models.ratings import Ratings
from jaxrum.protocol.model import good_items
from jaxrum.theory.bounds.subset_bounds import LowerBound


class ComplexitySums(NamedTuple):
    """The orders of each scheme's cost, without their constants. They are not bounds."""

    non_adaptive: float
    """n H ln(nH/δ), for the greatest H."""
    adaptive: float
    """Σ H ln(nH/δ)."""
    lil: float
    """Σ H ln(ln(H)/δ)."""
    gaps: float
    """Σ H."""


def complexity_sums(model: Ratings | Duels, delta: float) -> ComplexitySums:
    """The sums over the items below the best, with H = (2σ/Δ)² for an item's gap Δ.

    For duels, and for ratings in [0, 1], H is the slides' Δ⁻². Inside a logarithm H counts as at
    least e, so that a wide gap adds no negative term.

    Example:
        >>> sums = jaxrum.theory.complexity_sums(jaxrum.Ratings([1, 0.5]), delta=0.1)
        >>> sums.gaps  # (2/0.5)²
        16.0

    References:
        Nowak, "Picking Brains with Bandits" (2015).
    """
    if not isinstance(model, Ratings | Duels):
        raise JaxrumError(f"complexity_sums needs Ratings or Duels, got {type(model).__name__}")
    delta = checks.probability("delta", delta)
    sigma = 0.5 if isinstance(model, Duels) else model.rating_sigma
    if sigma is None:
        raise JaxrumError("the complexity sums need sub-Gaussian ratings, such as Gaussian ones")
    _, gaps = _rivals(model)
    hardness = (2 * sigma / gaps) ** 2
    logs = np.log(np.maximum(hardness, math.e))
    each = hardness * (logs + math.log(model.n / delta))
    lil = hardness @ np.log(logs / delta)
    return ComplexitySums(*map(float, (model.n * each.max(), each.sum(), lil, hardness.sum())))


def borda_lower_bound(model: Duels, delta: float) -> LowerBound:
    """The fewest duels that an algorithm can average here, if it errs at most δ on every matrix.

    This is the slides' C · ln(1/(2δ)) · Σ Δ⁻², with the constant worked out for the matrix. Adding
    x = Δ(n − 1)/n to all of item i's chances brings it level with the winner. To rule that out, by
    Kaufmann, Cappé and Garivier's change of measure, i must average kl(δ, 1 − δ)/max kl(p, p + x)
    duels. Each duel serves two items, so the bound is half the sum.

    Example:
        >>> bound = jaxrum.theory.borda_lower_bound(jaxrum.Duels("p1(n=5)"), delta=0.1)
        >>> bound.rounds > 0
        True

    References:
        Nowak, "Picking Brains with Bandits" (2015).
    """
    if not isinstance(model, Duels):
        raise JaxrumError(f"borda_lower_bound needs a Duels model, got {type(model).__name__}")
    delta = min(checks.probability("delta", delta), 0.5)
    rivals, gaps = _rivals(model)
    divergences = _kl(model.matrix[rivals], gaps[:, None] * (model.n - 1) / model.n)
    divergences[np.arange(len(rivals)), rivals] = 0
    rounds = _kl(np.float64(delta), 1 - 2 * delta) * np.sum(1 / divergences.max(axis=1)) / 2
    return LowerBound(float(rounds), "raise")


def _kl(p: NDArray | np.float64, rise: NDArray | float) -> NDArray[np.float64]:
    """kl(p, p + rise), without cancelling for a small rise. It is infinite from p + rise = 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        kl = -special.xlog1py(p, rise / p) - special.xlog1py(1 - p, -rise / (1 - p))
    return np.where(p + rise < 1, kl, np.inf)


def _rivals(model: Ratings | Duels) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    best = good_items(model.merits, 0.0)
    if best.sum() > 1:
        first, second = np.flatnonzero(best)[:2]
        raise JaxrumError(f"items {first} and {second} are tied for best, so no cost is finite")
    return np.flatnonzero(~best), (model.merits.max() - model.merits)[~best]
