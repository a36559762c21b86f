"""A model: what judges a run, what algorithms may be told, and what engines draw from."""

import abc
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import equinox as eqx
from jaxtyping import Array

from jaxrum._util.errors import JaxrumError
from jaxrum._util.precision import array_module
from jaxrum.noise import Noise
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.samplers import RoundSampler, TallyLaw, TallyMean

# A subclass that overrides one of these means rounds to be drawn in another way.
_LAW_METHODS = (
    *("sample", "scores", "win_probabilities", "pairwise_probabilities"),
    *(
        "round_sampler",
        "tally_law",
        "tally_mean",
        "_round_sampler",
        "_tally_sampler",
        "_tally_mean",
    ),
)


class Model(eqx.Module):
    """A source of judgements about n items. Its numbers may be traced."""

    items: eqx.AbstractVar[tuple[str, ...] | None]
    """The items' names, if they have any."""
    _notes: tuple[str, ...] = eqx.field(static=True, default=(), kw_only=True, repr=False)
    _origin: tuple[tuple[str, Any], ...] = eqx.field(
        static=True, default=(), kw_only=True, repr=False
    )

    is_random: ClassVar[bool] = False
    """Whether each run meets an instance of its own."""
    is_open: ClassVar[bool] = True
    """Set on each class that is made for subclasses that say how rounds are drawn."""

    @property
    @abc.abstractmethod
    def merits(self) -> Any:
        """What "best" is measured by, for each item: its utility, mean rating or Borda score."""

    @property
    def n(self) -> int:
        """The number of items."""
        return len(self.merits)

    @property
    def regret_gaps(self) -> Any:
        """What a round with each item costs, against one with the best. NaN if none is best."""
        return self.merits.max() - self.merits

    def duel_matrix(self) -> Any:
        """P(i beats j) for every pair, where that is at hand, and otherwise None."""
        return None

    def settings(self) -> dict[str, Any]:
        """A few plain values that identify the model in a result."""
        return self._settings() | dict(self._origin)

    def notes(self) -> tuple[str, ...]:
        """Sentences that every result on this model should carry."""
        return self._notes or self._own_notes()

    # What algorithms may be told.

    @property
    def choice_noise(self) -> Noise | None:
        """The noise, if every item has the same one: algorithms take c and Min-AR from it."""
        return None

    @property
    def rating_sigma(self) -> float | None:
        """The sub-Gaussian scale of a rating, if it has one."""
        return None

    @property
    def rating_family(self) -> tuple[str | None, tuple[float, float] | None]:
        """`Problem.ratings` and `Problem.rating_range`."""
        return None, None

    @property
    def item_features(self) -> Any:
        """``[n, d]`` features of the items, or None."""
        return None

    # What engines draw from.

    @property
    def example(self) -> "Model":
        """An instance that has the shapes of every run's."""
        return self

    def for_run(self, key: Array) -> "Model":
        """The instance that a run with this key meets."""
        return self

    @abc.abstractmethod
    def check_feedback(self, feedback: Feedback) -> None:
        """Raise a `JaxrumError`, with the way out, if it cannot answer this kind of question."""

    @abc.abstractmethod
    def round_sampler(self, feedback: Feedback) -> RoundSampler: ...

    def tally_law(self, feedback: Feedback) -> TallyLaw | None:
        """None where a tally has no distribution that can be drawn from directly."""
        return None

    def tally_mean(self, feedback: Feedback) -> TallyMean | None:
        """None where the expected tally cannot be computed."""
        return None

    def with_merits(self, merits: Array) -> Self:
        """The same model with other merits, which may be traced."""
        raise JaxrumError(
            f"a {self.settings()['model_kind']} model like this one is not set by its merits, so "
            "it has no gradient in them: use a choice model, or Gaussian or Bernoulli ratings"
        )

    def check_subclass(self) -> None:
        """Refuse a subclass whose own way of drawing rounds would be passed over in silence."""
        bases = type(self).__mro__
        ours = next(base for base in bases if base.__module__.startswith("jaxrum."))
        own = (name for base in bases[: bases.index(ours)] for name in vars(base))
        changed = next((name for name in own if name in _LAW_METHODS), None)
        if changed and not vars(ours).get("is_open"):
            raise JaxrumError(
                f"{type(self).__name__} overrides `{changed}`, but jaxrum would draw from "
                f"{ours.__name__}'s own law: subclass jaxrum.ChoiceModel, and write its `scores`"
            )

    # What stored runs are named by.

    @abc.abstractmethod
    def definition(self) -> dict[str, Any]:
        """All that decides the judgements, under public names. No release may change one."""

    def with_origin(self, notes: Iterable[str], /, **settings: Any) -> Self:
        """The same model with these notes and settings, which say what data it came from."""
        return self._replacing(_notes=tuple(notes), _origin=tuple(settings.items()))

    @property
    def origin(self) -> tuple[tuple[str, Any], ...]:
        return self._origin

    def _replacing(self, **fields: Any) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **fields)
        return copy

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]: ...

    def _own_notes(self) -> tuple[str, ...]:
        """What to say of a model that has no notes from its origin."""
        return ()


def good_items(merits: Any, tolerance: Any, best: Any = None) -> Any:
    """The items that reach the `best` merit, or are strictly less than `tolerance` below it.

    The paper puts ε exactly on a gap, so a gap that equals it up to rounding does not count.
    """
    xp = array_module(merits, tolerance)
    best = merits.max() if best is None else best
    gaps = best - merits
    rounding = 4 * xp.spacing(xp.maximum(xp.abs(best), xp.abs(merits)))
    # Utilities that passed through float32 carry its rounding.
    return (gaps <= rounding) | (gaps < tolerance * (1 - 1e-6) - rounding)
