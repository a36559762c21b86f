"""Any model of choice, from the scores of one round."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrum._random.bits import Stream, derive
from jaxrum._random.round_keys import round_keys
from jaxrum._util import checks, specs
from jaxrum._util.errors import JaxrumError
from jaxrum._util.fusion import unfused
from jaxrum.instances import resolve_utilities
from jaxrum.models import places
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import Model
from jaxrum.protocol.samplers import RoundSampler, TallyLaw

# How far from 1 a subset's win probabilities may sum.
SUM_TOLERANCE = 1e-6


class ChoiceModel(Model):
    """Subclass this and write `scores`, to simulate any way of choosing. No guarantee covers it.

    A subclass is a frozen pytree: its fields are numbers or arrays, which are traced, or else are
    marked with ``equinox.field(static=True)``. `check_model` tests one.

    Attributes:
        utilities: A number for each item, by which success is judged.
        items: The items' names.

    Example:
        >>> class Herding(jaxrum.ChoiceModel):
        ...     pull: float
        ...     def scores(self, key, subset):
        ...         first = self.pull * (jnp.arange(len(subset)) == 0)
        ...         return self.utilities[subset] + first + jax.random.gumbel(key, subset.shape)
        >>> seq_pb = jaxrum.SeqPB(4, 0.2, 0.1, budget=300)
        >>> jaxrum.simulate(0, seq_pb, Herding("b1", pull=1.0), runs=100).engine
        'scan'
    """

    utilities: Any = eqx.field(converter=resolve_utilities)
    items: tuple[str, ...] | None = eqx.field(
        static=True, default=None, kw_only=True, converter=lambda x: x and tuple(map(str, x))
    )

    is_open: ClassVar[bool] = True

    def __check_init__(self) -> None:
        checks.item_names(self.items, self.n)

    @abc.abstractmethod
    def scores(self, key: Array, subset: Int[Array, " k"]) -> Float[Array, " k"]:
        """One round's score for each item of the subset. The highest wins, and ties are random."""

    def win_probabilities(self, subset: Any) -> Float[Array, " k"]:
        """Optional: each item's chance of winning the subset. It unlocks the `counts` engine."""
        raise JaxrumError(f"{type(self).__name__} has no formula for its win probabilities")

    @property
    def has_formula(self) -> bool:
        """Whether `win_probabilities` was written for these very scores, and not for a parent's."""
        writers = (vars(base) for base in type(self).__mro__ if base is not ChoiceModel)
        nearest = next(own for own in writers if own.keys() & {"scores", "win_probabilities"})
        return "win_probabilities" in nearest

    @property
    def merits(self) -> Any:
        return self.utilities

    def definition(self) -> dict[str, Any]:
        fields = (field.name for field in dataclasses.fields(self) if field.name[0] != "_")
        return {"model": specs.name_of(type(self))} | {name: getattr(self, name) for name in fields}

    def with_merits(self, merits: Array) -> Self:
        return self._replacing(utilities=merits)

    def check_feedback(self, feedback: Feedback) -> None:
        if not feedback.is_choice:
            raise JaxrumError(
                f"the algorithm asks for {feedback}, but this model answers choices among subsets"
            )
        places.check_subset_size(feedback, self.n)

    def round_sampler(self, feedback: Feedback) -> RoundSampler:
        return ScoredRounds(self, feedback)

    def tally_law(self, feedback: Feedback) -> TallyLaw | None:
        usable = self.has_formula and feedback.m == 1 and not feedback.repeats
        return GivenWins(self) if usable else None

    def _settings(self) -> dict[str, Any]:
        return {"model_kind": specs.name_of(type(self)), "n": self.n}


def _over_filled(
    function: Callable[..., Array], subset: Array, mask: Array | None, empty: float
) -> Array:
    """``function(items)`` for the filled places alone, since a model may read the whole subset."""
    k = len(subset)

    def checked(items: Array) -> Array:
        try:
            values = jnp.asarray(function(items))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError, NotImplementedError) as error:
            raise JaxrumError(
                "JAX cannot trace the choice model: write it with jax.numpy and jax.random, and "
                f"with jnp.where in place of if ({str(error).splitlines()[0]})"
            ) from error
        if values.shape != items.shape:
            raise JaxrumError(
                f"a choice model must give a number for each of the subset's {len(items)} items, "
                f"got shape {values.shape}"
            )
        return values if values.dtype.kind == "f" else values.astype(float)

    if mask is None:
        return checked(subset)
    order = jnp.argsort(~mask, stable=True)
    sizes = [jnp.pad(checked(subset[order[:size]]), (0, k - size)) for size in range(1, k + 1)]
    values = jnp.stack(sizes)[jnp.maximum(mask.sum() - 1, 0)]
    return jnp.where(mask, values[jnp.argsort(order)], empty)


class ScoredRounds(RoundSampler):
    model: ChoiceModel
    feedback: Feedback = eqx.field(static=True)

    @property
    def slowness(self) -> float:
        return 6.0

    def for_subsets(self, subsets: Array, mask: Array | None) -> Callable[[Stream], Array]:
        def play(stream: Stream) -> Array:
            by_lane = jax.vmap(self._one_round, (0, 1, 1), 1)
            keys = round_keys(stream)
            scores = unfused(lambda: jax.vmap(by_lane, (0, None, None), 1)(keys, subsets, mask))
            is_sound = ~jnp.isnan(scores).any(axis=0)
            return jnp.where(is_sound, self._outcomes(scores, mask, stream), -1)

        return play

    def _one_round(self, key: Array, subset: Array, mask: Array | None) -> Array:
        def scores(key: Array) -> Array:
            return _over_filled(lambda items: self.model.scores(key, items), subset, mask, -jnp.inf)

        if not self.feedback.repeats:
            return scores(key)
        # The r-th copy of an item takes its score from the r-th of several independent rounds.
        copy = jnp.tril(subset[:, None] == subset, -1).sum(axis=1)
        return jax.vmap(scores)(jax.random.split(key, len(subset)))[copy, jnp.arange(len(subset))]

    def _outcomes(self, scores: Float[Array, "k rounds lanes"], mask: Any, stream: Stream) -> Array:
        k, is_winner = len(scores), self.feedback.m == 1

        def settle_ties() -> Array:
            apart = Stream(derive(stream.key, 0), stream.rounds)
            luck = apart.uniforms(jnp.arange(k, dtype=jnp.uint32)[:, None, None])[0]
            luck = luck if mask is None else jnp.where(mask[:, None], luck, -1.0 * k)
            if is_winner:
                return places.winners(jnp.where(scores == scores.max(axis=0), luck, -jnp.inf))
            return places.places(luck - places.places(scores))

        if is_winner:
            top, outcomes = places.greatest(scores)
            has_ties = jnp.sum(scores == top, dtype=jnp.int32) > top.size
        else:
            outcomes = places.places(scores)
            has_ties = jnp.any(outcomes.sum(axis=0) < k * (k - 1) // 2)
        return lax.cond(has_ties, settle_ties, lambda: outcomes)


class GivenWins(TallyLaw):
    model: ChoiceModel

    def parameters(self, subsets: Array, mask: Array | None) -> Array:
        def of_row(subset: Array, mask: Array | None) -> Array:
            return _over_filled(
                lambda items: self.model.win_probabilities(items), subset, mask, 0.0
            )

        wins = jax.vmap(of_row)(subsets, mask).astype(float)
        is_sound = (jnp.abs(wins.sum(axis=1) - 1) < SUM_TOLERANCE) & (wins >= 0).all(axis=1)
        return jnp.where(is_sound[:, None], wins, jnp.nan)
