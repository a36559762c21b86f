"""How the `scan` engine turns a utility and a uniform draw into a score, and in which precision.

Only the order of a round's scores is revealed, so any increasing function of θ + ζ will do.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray
from scipy import special

from jaxrum._random import polynomials
from jaxrum._random.bits import uniform32
from jaxrum._util.precision import is_traced
from jaxrum.noise import Exponential, Gumbel, Noise, Normal, Uniform
from jaxrum.noise.distribution import has_quick_quantile, quantiles_on_host, values_on_host
from jaxrum.protocol.feedback import Feedback

# Float32 is used while it settles fewer rounds than this by a tie, and while no item is closer
# to the best than this many noise scales (it then gets the gap right to about 1%).
TIE_LIMIT = 8e-5
LEAST_FLOAT32_GAP = 1e-5

# 31 random bits reach log-odds of ±22.2.
_TABLE_REACH, _TABLE_PIECES = 24, (1536, 12288)
# The most by which a table's draws may miss the CDF, which is float32's own rounding.
TABLE_TOLERANCE = 2e-7
# One fused loop plays this many items. With more, its winner gives five bits to its position.
GROUP = 32
_PROBE_LOG_ODDS = np.linspace(-16, 16, 129)
# e^spread, times an exponential draw, must stay inside float32.
_WIDEST_SPREAD = 80


class Scores(eqx.Module):
    """θ + ζ, with ζ the quantile that has the draw v above it, so that winners are the finest."""

    noise: Noise

    def offset(self, shifts: Array) -> Array:
        """What `score` needs of utilities that are at most 0. It is computed once for a subset."""
        return shifts

    def score(self, offset: Array, v: Array) -> Array:
        noise = jax.tree.map(
            lambda x: jnp.asarray(x, v.dtype) if jnp.result_type(x).kind == "f" else x, self.noise
        )
        return offset + noise.standard_isf(v)

    def of_round(self, offsets: Sequence[Array], words: Iterator[Array]) -> list[Array]:
        """Independent scores, from as many random words as they need."""
        return [self.score(offset, uniform32(next(words))) for offset in offsets]

    def resolution(self, x: NDArray[np.float64], spread: float) -> NDArray[np.float64]:
        """The step in θ + ζ between float32 scores, where ζ = x and θ is within `spread` of 0."""
        return _float32_step(np.maximum(np.abs(x), spread / 2))


class NormalScores(Scores):
    def score(self, offset: Array, v: Array) -> Array:
        return offset + polynomials.normal_isf(v)

    def of_round(self, offsets: Sequence[Array], words: Iterator[Array]) -> list[Array]:
        """In pairs, which share a logarithm and a root."""
        pairs = (polynomials.normal_pair(next(words), next(words)) for _ in offsets[::2])
        noises = [noise for pair in pairs for noise in pair]
        return [offset + noise for offset, noise in zip(offsets, noises, strict=False)]


class UniformScores(Scores):
    """One less than θ + ζ, which puts the winners near 0, where floats are dense."""

    def score(self, offset: Array, v: Array) -> Array:
        return offset - v

    def resolution(self, x: NDArray[np.float64], spread: float) -> NDArray[np.float64]:
        return super().resolution(1 - x, spread)


class ExponentialScores(Scores):
    """−e^−(θ + ζ), which needs no logarithm."""

    def offset(self, shifts: Array) -> Array:
        return -jnp.exp(-shifts)

    def score(self, offset: Array, v: Array) -> Array:
        return offset * v

    def resolution(self, x: NDArray[np.float64], spread: float) -> NDArray[np.float64]:
        return np.full_like(x, 2.0**-23 if spread < _WIDEST_SPREAD else np.inf)


class GumbelScores(ExponentialScores):
    """−e^−(θ + ζ), which needs one logarithm instead of two."""

    def score(self, offset: Array, v: Array) -> Array:
        return offset * -polynomials.log1m(v)


class TabulatedScores(Scores):
    """Cubic pieces through a quantile that has no formula, good to float32's own precision."""

    coefficients: Float[np.ndarray, "4 pieces"]

    @classmethod
    def of(cls, noise: Noise) -> Self | None:
        """The coarsest table that the CDF bears out, or None if none does."""
        for pieces in _TABLE_PIECES:
            log_odds = np.linspace(-_TABLE_REACH, _TABLE_REACH, pieces + 1)
            x = quantiles_on_host(noise, log_odds)
            before, start, end, after = x[:-3], x[1:-2], x[2:-1], x[3:]
            cubic = (after - before) / 6 + (start - end) / 2
            square = (before + end) / 2 - start
            table = np.array([start, end - start - square - cubic, square, cubic])
            middles = 0.5 ** np.arange(4) @ table
            wanted = special.expit((log_odds[1:-2] + log_odds[2:-1]) / 2)
            if np.abs(values_on_host(noise, middles)[1] - wanted).max() <= TABLE_TOLERANCE:
                return cls(noise, table)
        return None

    def score(self, offset: Array, v: Array) -> Array:
        spacing = 2 * _TABLE_REACH / (self.coefficients.shape[1] + 2)
        first = spacing - _TABLE_REACH
        steps = polynomials.log((1 - v) / v) * float(1 / spacing)
        piece = jnp.floor(steps)
        index = piece.astype(jnp.int32) - round(first / spacing)
        rows = jnp.asarray(self.coefficients, jnp.float32)
        a, b, c, d = (jnp.take(row, index, mode="clip") for row in rows)
        s = steps - piece
        return offset + (a + s * (b + s * (c + s * d)))


_SHORTCUTS: dict[type, Callable[[Noise], Scores | None]] = {
    Uniform: UniformScores,
    Exponential: ExponentialScores,
    Gumbel: GumbelScores,
}


def float32_sums(noise: Noise) -> Scores | None:
    """The quickest float32 scores that are θ + ζ itself, for a standard noise, if any are right."""
    if is_traced(noise):
        return None
    if type(noise) is Normal:
        return NormalScores(noise)
    return Scores(noise) if has_quick_quantile(noise) else TabulatedScores.of(noise)


def choose_scores(
    noise: Noise, utilities: NDArray[np.float64], feedback: Feedback
) -> tuple[Scores, type]:
    """The scores and their type, for a standard noise and utilities in its units, at most 0."""
    scores = _SHORTCUTS.get(type(noise), float32_sums)(noise)
    if scores is None or (is_traced(utilities) and feedback.m > 1):
        return Scores(noise), np.float64
    # A winner's precision does not depend on the spread, and an unknown gap is taken as wide.
    known = np.zeros(1) if is_traced(utilities) else utilities
    least_gap = np.min(-known, where=known < 0, initial=np.inf)
    tie_rate = float32_tie_rate(scores, feedback, -known.min())
    if least_gap < LEAST_FLOAT32_GAP or not tie_rate <= TIE_LIMIT:
        return Scores(noise), np.float64
    return scores, np.float32


def float32_tie_rate(scores: Scores, feedback: Feedback, spread: float) -> float:
    """An estimate, for equal utilities, of the share of rounds that a float32 tie would settle."""
    x = quantiles_on_host(scores.noise, _PROBE_LOG_ODDS)
    if np.abs(x).max() > np.finfo(np.float32).max:
        return math.inf
    mass = np.diff(special.expit(_PROBE_LOG_ODDS))
    above = special.expit(-(_PROBE_LOG_ODDS[1:] + _PROBE_LOG_ODDS[:-1]) / 2)
    middle = (x[1:] + x[:-1]) / 2
    # A ranked score may be lower than the winner's by the spread.
    step = scores.resolution(middle, spread if feedback.m > 1 else 0)
    step *= GROUP if feedback.m == 1 and feedback.k > GROUP else 1
    same_score = np.minimum(mass * step / np.maximum(np.diff(x), 1e-300), 1)
    same_draw = np.maximum(_float32_step(above), 2.0**-31)
    others = feedback.k - 2
    revealed = special.bdtr(min(feedback.m - 1, others), others, above)
    tied = np.sum(mass * revealed * np.maximum(same_score, same_draw))
    return math.comb(feedback.k, 2) * float(tied)


def _float32_step(size: NDArray[np.float64]) -> NDArray[np.float64]:
    return 2.0 ** (np.ceil(np.log2(np.maximum(size, 1e-30))) - 24)
