"""Judges who rate one item at a time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike
from numpy.typing import NDArray

from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError
from jaxrum.instances import resolve_utilities
from jaxrum.models.ratings_draws import GaussianTallies, NoisyRounds, ScaleRounds, ScaleTallies
from jaxrum.models.rum import RUM
from jaxrum.noise import Noise, Normal
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import Model, RoundSampler, TallySampler

DISTRIBUTIONS = ("gaussian", "bernoulli")


class Scale(NamedTuple):
    """Each item's chance of each of a few possible ratings, which ascend."""

    levels: NDArray[np.float64]
    probabilities: NDArray[np.float64]

    @classmethod
    def coins(cls, means: NDArray[np.float64]) -> "Scale":
        return cls(np.array([0.0, 1.0]), np.c_[1 - means, means])


class Ratings(Model):
    """Each round, one judge rates one item. The best item has the highest mean rating.

    Args:
        means: A mean for each item, or an instance such as ``"close_pair(n=100)"``.
        distribution: ``"gaussian"``, or ``"bernoulli"`` for ratings of 0 or 1.
        scale: The standard deviation of Gaussian ratings; 1 by default.
        items: The items' names.
    """

    means: NDArray[np.float64]
    items: tuple[str, ...] | None = eqx.field(static=True)
    _law: Scale | Noise

    def __init__(
        self,
        means: ArrayLike | Sequence[float] | str,
        distribution: str = "gaussian",
        *,
        scale: float | None = None,
        items: Sequence[str] | None = None,
    ) -> None:
        self.means = resolve_utilities(means, "means")
        self.items = checks.item_names(items, len(self.means))
        if checks.one_of("distribution", distribution, DISTRIBUTIONS) == "gaussian":
            self._law = Normal(scale=1.0 if scale is None else checks.positive("scale", scale))
            return
        if scale is not None:
            raise JaxrumError("scale applies only to Gaussian ratings: leave it out")
        for item in np.flatnonzero((self.means < 0) | (self.means > 1))[:1]:
            raise JaxrumError(
                f"a Bernoulli mean must be in [0, 1], but item {item} has {self.means[item]}: "
                "correct it, or use Gaussian ratings"
            )
        self._law = Scale.coins(self.means)

    @classmethod
    def from_counts(
        cls,
        counts: ArrayLike | Sequence[Sequence[float]],
        levels: ArrayLike | Sequence[float] | None = None,
        *,
        items: Sequence[str] | None = None,
    ) -> Self:
        """Ratings on a bounded scale, such as 1 to 5 stars.

        Args:
            counts: ``[items, levels]``: how often each item gets each rating, or with what chance.
            levels: The rating of each column; 1, 2, 3 and so on by default.
            items: The items' names.
        """
        scale = _checked_scale(counts, levels)
        means = [math.fsum(row) for row in scale.probabilities * scale.levels]
        return cls(means, items=items)._with_law(scale)

    @classmethod
    def from_rum(cls, model: RUM) -> Self:
        """Judges who reveal a RUM's own scores: utility plus noise. `means` holds the utilities."""
        if not isinstance(model, RUM):
            raise JaxrumError(f"from_rum needs a jaxrum.RUM, got {type(model).__name__}")
        return (
            cls(model.merits, items=model.items)._with_law(model.noise).with_origin(model.notes())
        )

    @property
    def merits(self) -> NDArray[np.float64]:
        return self.means

    @property
    def rating_sigma(self) -> float | None:
        """The normal's own scale, or by Hoeffding's lemma half the range of a bounded rating."""
        if isinstance(self._law, Scale):
            return float(np.ptp(self._law.levels)) / 2
        if type(self._law) is Normal:
            return float(self._law.scale)
        low, high = self._law.support
        return float(self._law.scale * (high - low)) / 2 if math.isfinite(high - low) else None

    def _settings(self) -> dict[str, Any]:
        return {"model_kind": "ratings", "n": self.n, "distribution": self._distribution}

    def check_feedback(self, feedback: Feedback) -> None:
        if feedback.kind != "rating":
            raise JaxrumError(
                f"the algorithm asks for {feedback}, but this model answers ratings: use a rating "
                "algorithm such as LilUCB, or a RUM or Duels model"
            )

    def round_sampler(self, feedback: Feedback) -> RoundSampler:
        if isinstance(self._law, Scale):
            return ScaleRounds.of(*self._law)
        return NoisyRounds.of(self.means, self._law)

    def tally_sampler(self, feedback: Feedback) -> TallySampler | None:
        if isinstance(self._law, Scale):
            return ScaleTallies(*map(jnp.asarray, self._law))
        if type(self._law) is Normal:
            return GaussianTallies(NoisyRounds.of(self.means, self._law))
        return None

    @property
    def _distribution(self) -> str:
        if not isinstance(self._law, Scale):
            return "gaussian" if self._law.spec == "normal" else self._law.spec
        levels = self._law.levels
        if levels.tolist() == [0, 1]:
            return "bernoulli"
        return f"{len(levels)} levels from {levels[0]:g} to {levels[-1]:g}"

    def _with_law(self, law: Scale | Noise) -> Self:
        return eqx.tree_at(lambda model: model._law, self, law)


def _checked_scale(counts: Any, levels: Any) -> Scale:
    try:
        table = np.array(counts, dtype=np.float64)
        rungs = None if levels is None else np.array(levels, dtype=np.float64)
    except (TypeError, ValueError):
        raise JaxrumError("counts must be a table of numbers, and levels a list of them") from None
    if table.ndim != 2 or min(table.shape) < 2:
        raise JaxrumError(
            f"counts needs a row for each of at least 2 items and a column for each of at least 2 "
            f"levels, got shape {table.shape}"
        )
    rungs = np.arange(1.0, table.shape[1] + 1) if rungs is None else rungs
    if rungs.shape != table.shape[1:] or len(set(rungs[np.isfinite(rungs)])) < len(rungs):
        raise JaxrumError(
            f"levels must be {table.shape[1]} distinct finite numbers, one for each column of "
            f"counts, got {rungs.tolist()}"
        )
    for item, level in np.argwhere(~(np.isfinite(table) & (table >= 0)))[:1]:
        raise JaxrumError(
            f"counts must be finite and at least 0, but counts[{item}][{level}] is "
            f"{table[item, level]}"
        )
    totals = table.sum(axis=1, keepdims=True)
    for item in np.flatnonzero(totals == 0)[:1]:
        raise JaxrumError(f"item {item} has no ratings: give it some, or leave it out")
    order = np.argsort(rungs)
    return Scale(rungs[order], (table / totals)[:, order])
