"""What a model offers the engines: ways to draw rounds, or whole tallies at once."""

import abc
from collections.abc import Callable, Iterable
from typing import Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32
from numpy.typing import NDArray

from jaxrum._random.bits import Stream
from jaxrum.noise import Noise
from jaxrum.protocol.feedback import Feedback, Query


class RoundSampler(eqx.Module):
    """Draws single rounds, for the `scan` engine.

    Many subsets are played side by side, one a lane. Lanes are the last axis, where a CPU's vector
    units and a GPU's threads want them.
    """

    @abc.abstractmethod
    def for_subsets(
        self, subsets: Int[Array, "k lanes"], mask: Bool[Array, "k lanes"] | None
    ) -> Callable[[Stream], Array]:
        """Look the subsets up once, and return the function that plays rounds of them.

        It takes a stream whose `rounds` are ``[rounds, lanes]``, and returns an outcome for each.
        Winner: its position in the subset, ``[rounds, lanes]``. Rating or Borda: a float, likewise.
        Ranking: each position's place from 0, ``[k, rounds, lanes]``; m or more means unranked.
        """

    @property
    def slowness(self) -> float:
        """Roughly how many times as long a draw takes as in the usual float32 kernel."""
        return 1.0


class TallySampler(eqx.Module):
    """Draws whole tallies from their exact distribution, for the `counts` engine."""

    @abc.abstractmethod
    def __call__(self, keys: UInt32[Array, "rows 2"], query: Query) -> Array:
        """A tally for each row, from that row's key alone. A row may have no rounds."""


class TallyMean(eqx.Module):
    """Computes one round's expected tally, for the `clt` engine."""

    @abc.abstractmethod
    def __call__(
        self, subset: Int[Array, " k"], mask: Bool[Array, " k"] | None
    ) -> Float[Array, "k ..."]: ...

    @abc.abstractmethod
    def seconds(self, k: int) -> float:
        """Roughly what one subset takes on one CPU core."""


class Model(eqx.Module):
    """A source of judgements about n items. Its methods run on the host, in float64."""

    items: eqx.AbstractVar[tuple[str, ...] | None]
    """The items' names, if they have any."""
    _notes: tuple[str, ...] = eqx.field(static=True, default=(), kw_only=True, repr=False)
    _origin: tuple[tuple[str, Any], ...] = eqx.field(
        static=True, default=(), kw_only=True, repr=False
    )

    @property
    @abc.abstractmethod
    def merits(self) -> NDArray[np.float64]:
        """What "best" is measured by, for each item: its utility, mean rating or Borda score."""

    @abc.abstractmethod
    def check_feedback(self, feedback: Feedback) -> None:
        """Raise a `JaxrumError`, with the way out, if it cannot answer this kind of question."""

    @abc.abstractmethod
    def round_sampler(self, feedback: Feedback) -> RoundSampler: ...

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]: ...

    def settings(self) -> dict[str, Any]:
        """A few plain values that identify the model in a result."""
        return self._settings() | dict(self._origin)

    def tally_sampler(self, feedback: Feedback) -> TallySampler | None:
        """None where a tally has no distribution that can be drawn from directly."""
        return None

    def tally_mean(self, feedback: Feedback) -> TallyMean | None:
        """None where the expected tally cannot be computed."""
        return None

    @property
    def n(self) -> int:
        """The number of items."""
        return len(self.merits)

    @property
    def choice_noise(self) -> Noise | None:
        """The noise, if choices follow a RUM: algorithms take c and Min-AR from it."""
        return None

    @property
    def rating_sigma(self) -> float | None:
        """The sub-Gaussian scale of a rating, if it has one."""
        return None

    def notes(self) -> tuple[str, ...]:
        """Sentences that every result on this model should carry."""
        return self._notes or self._own_notes()

    def _own_notes(self) -> tuple[str, ...]:
        """What to say of a model that has no notes from its origin."""
        return ()

    def with_origin(self, notes: Iterable[str], /, **settings: Any) -> Self:
        """The same model with these notes and settings, which say what data it came from."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _notes=tuple(notes), _origin=tuple(settings.items()))
        return copy


def good_items(merits: NDArray[np.float64], tolerance: float) -> NDArray[np.bool_]:
    """The best items, and those strictly less than `tolerance` below them.

    The paper puts ε exactly on a gap, so a gap that equals it up to rounding does not count.
    """
    best = merits.max()
    gaps = best - merits
    rounding = 4 * np.spacing(np.maximum(np.abs(best), np.abs(merits)))
    # Utilities that passed through float32 carry its rounding.
    return (gaps <= rounding) | (gaps < tolerance * (1 - 1e-6) - rounding)
