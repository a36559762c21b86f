"""Drawing a RUM's rounds one by one: the kernels of the `scan` engine."""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import NDArray

from jaxrum._random.bits import Stream, derive, uniform32
from jaxrum._util.fusion import unfused
from jaxrum.models import places
from jaxrum.models.rum_scores import Scores, choose_scores
from jaxrum.noise import Noise
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import RoundSampler


class RUMRounds(RoundSampler):
    """Gives every item of every round its own noise. Arrays are ``[rounds, items, lanes]``, which
    keeps one round of all the lanes together in the cache."""

    utilities: Float[np.ndarray, " n"]
    """In units of the noise's scale."""
    scores: Scores
    feedback: Feedback = eqx.field(static=True)
    successive: bool = eqx.field(static=True)
    dtype: type = eqx.field(static=True)

    @classmethod
    def of(
        cls, utilities: NDArray[np.float64], noise: Noise, feedback: Feedback, successive: bool
    ) -> Self:
        scaled = (utilities - utilities.max()) / noise.scale
        scores, dtype = choose_scores(noise.standard(), scaled, feedback)
        return cls(scaled, scores, feedback, successive, dtype)

    def for_subsets(
        self, subsets: Int[Array, "k lanes"], mask: Bool[Array, "k lanes"] | None
    ) -> Callable[[Stream], Array]:
        shifts = jnp.asarray(self.utilities)[subsets]
        shifts = shifts if mask is None else jnp.where(mask, shifts, -jnp.inf)
        offsets = self.scores.offset((shifts - shifts.max(axis=0)).astype(self.dtype))
        k, m = self.feedback.k, self.feedback.m
        if m == 1 and self.dtype == np.float32:
            padded = jnp.pad(offsets, ((0, -k % 4), (0, 0)), constant_values=-jnp.inf)
            return lambda stream: self._winners(stream, padded.reshape(-1, 4, padded.shape[1]))

        def play(stream: Stream) -> Array:
            if m == 1:
                return places.winners(self._draw(stream, offsets))
            if not self.successive:
                return places.places(self._draw(stream, offsets))
            return places.successive_places(
                lambda place: self._draw(Stream(derive(stream.key, place), stream.rounds), offsets),
                (k, *stream.rounds.shape),
                m,
            )

        return play

    @property
    def slowness(self) -> float:
        draws = self.feedback.m if self.successive else 1
        if self.dtype == np.float32:
            return draws
        return draws * (20 if self.scores.noise._has_quick_quantile else 5000)

    def _draw(self, stream: Stream, offsets: Array) -> Float[Array, "k rounds lanes"]:
        stream = stream._replace(rounds=stream.rounds[:, None])
        k = len(offsets)
        if self.dtype == np.float64:
            slots = jnp.arange(k, dtype=jnp.uint32)[:, None]
            v = unfused(lambda: stream.uniforms(slots)[0])
            return unfused(lambda: self.scores.score(offsets, v)).swapaxes(0, 1)
        fours = stream.stacked_words(jnp.arange(-(-k // 4), dtype=jnp.uint32)[:, None])
        words = fours.swapaxes(2, 3).reshape(len(fours), -1, offsets.shape[1])[:, :k]
        return unfused(lambda: self.scores.score(offsets, uniform32(words))).swapaxes(0, 1)

    def _winners(
        self, stream: Stream, offsets: Float[Array, "quartets 4 lanes"]
    ) -> Int[Array, "rounds lanes"]:
        """Quartets of items, which spend the generator's four words inside one fused loop.

        That loop's one output is the quartet's best score, with its position in the last two bits.
        """
        stream = stream._replace(rounds=stream.rounds[:, None])

        def quartets() -> Array:
            words = stream.words(jnp.arange(len(offsets), dtype=jnp.uint32)[:, None])
            scores = self.scores.four_scores(jnp.unstack(offsets, axis=1), words)
            top, position = places.first_greatest(scores)
            bits = lax.bitcast_convert_type(top, jnp.int32)
            in_order = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # integers in the order of the floats
            return in_order & ~3 | position

        top, quartet = places.greatest(unfused(quartets).swapaxes(0, 1))
        return 4 * quartet + (top & 3)
