"""Drawing ratings one by one, for the `scan` engine, and whole sums of them, for `counts`."""

from collections.abc import Callable
from typing import Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32
from numpy.typing import NDArray

from jaxrum._random.bits import Stream, uniform32
from jaxrum._random.multinomial import multinomial
from jaxrum._util.precision import widen
from jaxrum.models.rum_scores import Scores, float32_sums
from jaxrum.noise import Noise
from jaxrum.protocol.feedback import Query
from jaxrum.protocol.model import RoundSampler, TallySampler

# Past this many steps between levels, a sum written out term by term is slow to compile.
_UNROLLED_STEPS = 16


class ScaleRounds(RoundSampler):
    """A rating climbs the scale for as long as its uniform lies below the chance of doing so."""

    levels: Float[Array, " levels"]
    reach: Float[Array, "steps n"]
    """The chance of a rating above each level but the highest."""

    @classmethod
    def of(cls, levels: NDArray[np.float64], probabilities: NDArray[np.float64]) -> Self:
        reach = np.cumsum(probabilities[:, :0:-1], axis=1)[:, ::-1].T
        return cls(jnp.asarray(levels), jnp.asarray(reach))

    def for_subsets(self, subsets: Array, mask: Array | None) -> Callable[[Stream], Array]:
        reach = jnp.take(self.reach, subsets[0], axis=1, mode="clip")

        def play(stream: Stream) -> Array:
            uniform = stream.uniforms()[0]
            if len(reach) > _UNROLLED_STEPS:
                return self.levels[jnp.sum(uniform < reach[:, None], axis=0)]
            rating = self.levels[0]
            for level, chance in zip(self.levels[1:], reach, strict=True):
                rating = jnp.where(uniform < chance, level, rating)
            return rating

        return play


class ScaleTallies(TallySampler):
    """The number of ratings at each level is multinomial."""

    levels: Float[Array, " levels"]
    probabilities: Float[Array, "n levels"]

    def __call__(self, keys: UInt32[Array, "rows 2"], query: Query) -> Array:
        counts = multinomial(keys, query.rounds, self.probabilities[query.subsets[:, 0]])
        return counts @ self.levels[:, None]


class NoisyRounds(RoundSampler):
    """A rating is its item's centre plus noise. Only the standard noise is in float32."""

    centres: Float[Array, " n"]
    scale: Float[Array, ""]
    standard: Scores

    @classmethod
    def of(cls, centres: NDArray[np.float64], noise: Noise) -> Self:
        quantile = float32_sums(widen(noise.standard()))
        return cls(jnp.asarray(centres + noise.loc), jnp.asarray(noise.scale, float), quantile)

    def for_subsets(self, subsets: Array, mask: Array | None) -> Callable[[Stream], Array]:
        centres = self.centres_of(subsets[0])
        return lambda stream: centres + self.noise(stream)

    def centres_of(self, items: Array) -> Array:
        return jnp.take(self.centres, items, mode="clip")

    def noise(self, stream: Stream) -> Array:
        return self.scale * self.standard.score(jnp.float32(0), uniform32(stream.words()[0]))


class GaussianTallies(TallySampler):
    """A sum of Gaussian ratings is Gaussian."""

    rating: NoisyRounds

    def __call__(self, keys: UInt32[Array, "rows 2"], query: Query) -> Array:
        rounds = query.rounds.astype(float)
        noise = self.rating.noise(Stream(keys, jnp.zeros_like(query.rounds)))
        centres = self.rating.centres_of(query.subsets[:, 0])
        return (rounds * centres + jnp.sqrt(rounds) * noise)[:, None]
