"""The random utility model."""

import reprlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int
from numpy.typing import NDArray

from jaxrum._numerics import quadrature
from jaxrum._random.keys import as_key
from jaxrum._util import checks
from jaxrum._util.compiling import briefly
from jaxrum._util.errors import JaxrumError, JaxrumWarning
from jaxrum._util.precision import follows_caller, is_traced, widen
from jaxrum.instances import resolve_utilities
from jaxrum.models import places, rum_tallies
from jaxrum.models.rum_rounds import RUMRounds
from jaxrum.noise import Gumbel, Noise, as_noise
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import Model, RoundSampler, TallyMean, TallySampler

RANKINGS = ("joint", "successive")
# Past this many terms, the thorough rule's grid would not fit in a few gigabytes.
_GRID_LIMIT = 2**28

# Up to this many items, an integral takes longer to compile than to run.
_BRIEF_ITEMS = 128


class RUM(Model):
    """Item i scores `utilities[i]` plus independent noise, and a round reveals the top scores.

    Args:
        utilities: A number for each item, or one of the paper's instances: ``"b1"``, ``"g1"``,
            ``"geo"`` or ``"arith"``, with its size if wanted, as in ``"geo(n=200)"``.
        noise: A `Noise`, or a spec such as ``"gamma(shape=2)"``.
        ranking: ``"joint"`` sorts one draw of the scores. ``"successive"`` draws afresh for each
            place. They agree for the winner, and beyond it only under Gumbel noise.
        items: The items' names.
    """

    utilities: Any
    noise: Noise
    ranking: str = eqx.field(static=True)
    items: tuple[str, ...] | None = eqx.field(static=True)

    def __init__(
        self,
        utilities: ArrayLike | Sequence[float] | str,
        noise: Noise | str = "gumbel",
        *,
        ranking: str = "joint",
        items: Sequence[str] | None = None,
    ) -> None:
        traced = is_traced(utilities)
        self.utilities = jnp.asarray(utilities, float) if traced else resolve_utilities(utilities)
        self.noise = as_noise(noise)
        self.ranking = checks.one_of("ranking", ranking, RANKINGS)
        self.items = checks.item_names(items, len(self.utilities))

    def __repr__(self) -> str:
        traced = is_traced(self.utilities)
        utilities = "..." if traced else np.array2string(self.merits, separator=", ", threshold=20)
        noise = "..." if is_traced(self.noise) else repr(self.noise.spec)
        ranking = "" if self.ranking == "joint" else f", ranking={self.ranking!r}"
        items = "" if self.items is None else f", items={reprlib.repr(self.items)}"
        return f"RUM({utilities}, {noise}{ranking}{items})"

    @follows_caller
    def win_probabilities(self, subset: ArrayLike | Sequence[int] | None = None) -> Array:
        """P(i wins the subset), in the subset's order; all items by default. Differentiable."""
        items = self._items(subset)
        self._check_grid(len(items), closed_form=type(self.noise) is Gumbel)
        wins = _integrate(_wins, self.noise, self.utilities, items)
        self._check_accuracy(wins.sum())
        return wins

    @follows_caller
    def pairwise_probabilities(self, subset: ArrayLike | Sequence[int] | None, m: int) -> Array:
        """The matrix of P(i is in the subset's top m and above j), in the subset's order."""
        items = self._items(subset)
        m = checks.whole("m", m, most=len(items))
        self._check_grid(len(items), closed_form=False)
        mean = rum_tallies.PairwiseMean(self.utilities, self.noise, m, self._successive)
        pairwise = _integrate(_pairwise, mean, items)
        if len(items) > 1:
            self._check_accuracy(pairwise.sum() / rum_tallies.ordered_pairs(len(items), m))
        return pairwise

    @follows_caller
    def sample(
        self,
        key: Any,
        subset: ArrayLike | Sequence[int] | None = None,
        *,
        m: int = 1,
        rounds: int = 1,
    ) -> Int[Array, "rounds m"]:
        """The top m items of each round, best first. m = 1 is the winner; m = k, a full ranking."""
        items = jnp.asarray(self._items(subset))
        m = checks.whole("m", m, most=len(items))
        shape = len(items), checks.whole("rounds", rounds)
        utilities = jnp.asarray(self.utilities)[items]

        def scores(place: ArrayLike) -> Float[Array, "k rounds"]:
            noise = self.noise.standard().sample(jax.random.fold_in(as_key(key), place), shape)
            return ((utilities - utilities.max()) / self.noise.scale)[:, None] + noise

        lower = places.successive_places(scores, shape, m) if self._successive else -scores(0)
        return items[lax.top_k(-lower.T, m)[1]]

    @property
    def merits(self) -> NDArray[np.float64]:
        return np.asarray(self.utilities, dtype=np.float64)

    @property
    def n(self) -> int:
        return len(self.utilities)

    @property
    def choice_noise(self) -> Noise:
        return self.noise

    def _settings(self) -> dict[str, Any]:
        return {"model_kind": "rum", "n": self.n, "noise": self.noise.spec, "ranking": self.ranking}

    def check_feedback(self, feedback: Feedback) -> None:
        if feedback.kind not in ("winner", "ranking"):
            other = "Ratings" if feedback.kind == "rating" else "Duels"
            raise JaxrumError(
                f"the algorithm asks for {feedback}, but a RUM answers choices among subsets: "
                f"use {other}.from_rum(model)"
            )
        places.check_subset_size(feedback, self.n)

    def round_sampler(self, feedback: Feedback) -> RoundSampler:
        return RUMRounds.of(self.merits, widen(self.noise), feedback, self._successive)

    def tally_sampler(self, feedback: Feedback) -> TallySampler | None:
        if feedback.kind != "winner":
            return None
        return rum_tallies.winner_tallies(self.merits, widen(self.noise), feedback.k)

    def tally_mean(self, feedback: Feedback) -> TallyMean | None:
        if feedback.kind != "ranking":
            return None
        return rum_tallies.pairwise_mean(
            self.merits, widen(self.noise), feedback.k, feedback.m, self._successive
        )

    @property
    def _successive(self) -> bool:
        return self.ranking == "successive" and type(self.noise) is not Gumbel

    def _items(self, subset: Any) -> Any:
        if subset is None:
            return np.arange(self.n)
        if is_traced(subset):
            return jnp.asarray(subset)
        items = np.asarray(subset)
        if items.ndim != 1 or items.size == 0 or items.dtype.kind not in "iu":
            raise JaxrumError(f"a subset must be a list of item numbers, got {subset!r}")
        if items.min() < 0 or items.max() >= self.n:
            raise JaxrumError(f"items are numbered 0 to {self.n - 1}, got {items.tolist()}")
        if len(np.unique(items)) < len(items):
            raise JaxrumError(f"a subset's items must be distinct, got {items.tolist()}")
        return items

    def _check_accuracy(self, total: Array) -> None:
        if not is_traced(total) and not abs(total - 1) < rum_tallies.THOROUGH_TOLERANCE:
            warnings.warn(
                f"these probabilities are approximate: under {self.noise.spec} noise the "
                f"quadrature accounts for {float(total):.9f} of the mass. If the noise is your "
                "own, check its density against its cdf, and declare its support and kinks.",
                JaxrumWarning,
                stacklevel=4,
            )

    def _check_grid(self, k: int, *, closed_form: bool) -> None:
        if closed_form or k * quadrature.node_count(self.noise, k, thorough=True) <= _GRID_LIMIT:
            return
        raise JaxrumError(
            f"exact probabilities for {k:,} items at once need too much memory under "
            f"{self.noise.spec} noise: keep a subset to about 1,000 items, or use `sample`"
        )


def _wins(noise: Noise, utilities: Array, items: Array) -> Array:
    return quadrature.win_probabilities(noise, jnp.asarray(utilities)[items])


def _pairwise(mean: TallyMean, items: Array) -> Array:
    return mean(items, None)


def _integrate(integral: Callable[..., Array], *arguments: Any) -> Array:
    """The last argument is the subset."""
    if is_traced(arguments) or len(arguments[-1]) > _BRIEF_ITEMS:
        return integral(*arguments)
    return briefly(integral)(*widen(arguments))


@follows_caller
def break_ranks(rankings: ArrayLike, subset: ArrayLike | Sequence[int]) -> Int[Array, "k k"]:
    """w[i, j]: the rounds in which the subset's item i is ranked, and above its item j.

    Args:
        rankings: ``[rounds, m]`` items, best first, as `RUM.sample` returns them.
        subset: The k items that were shown in each of those rounds.
    """
    matches = jnp.atleast_2d(jnp.asarray(rankings))[:, :, None] == jnp.asarray(subset)
    if not is_traced(matches) and (
        (matches.sum(axis=2) != 1).any() or matches.sum(axis=1).max() > 1
    ):
        raise JaxrumError("each ranking must list distinct items of the subset")
    m = matches.shape[1]
    place = jnp.min(jnp.where(matches, jnp.arange(m)[:, None], m), axis=1)
    return jnp.sum(place[:, :, None] < place[:, None, :], axis=0)
