"""An approximation for rankings at round counts that no exact engine can reach."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, UInt32

from jaxrum.engines.engine import Engine, take_rows
from jaxrum.engines.scan import Scan
from jaxrum.protocol.feedback import Query
from jaxrum.protocol.model import TallyMean

PILOT_ROUNDS = 1024


class CLT(Engine):
    """Draws a short pilot of real rounds, and stretches its deviation from the exact mean.

    The result has the true tally's mean and full covariance, with no matrix to factor. Its higher
    moments are the pilot's. A row no longer than the pilot is drawn exactly.
    """

    pilot: Scan
    mean: TallyMean

    name: ClassVar[str] = "clt"
    exact: ClassVar[bool] = False

    def answer(self, keys: UInt32[Array, "rows 2"], query: Query) -> Array:
        stretched = query.rounds > PILOT_ROUNDS
        pilot = self.pilot.answer(
            keys, query._replace(rounds=jnp.minimum(query.rounds, PILOT_ROUNDS))
        )

        def stretch(row: Array, live: Array) -> Array:
            one = take_rows(query, row[0])
            mean, rounds = self.mean(one.subsets, one.mask), one.rounds.astype(float)
            deviation = jnp.sqrt(rounds / PILOT_ROUNDS) * (pilot[row] - PILOT_ROUNDS * mean)
            return jnp.clip(jnp.round(rounds * mean + deviation), 0, rounds)

        # A row at a time, since under `vmap` a mean could skip none of its work.
        return jnp.where(stretched[:, None, None], self._map_rows(stretched, 1, stretch), pilot)

    def seconds(self, rounds: int, rows: int) -> float:
        pilot = self.pilot.seconds(min(rounds, rows * PILOT_ROUNDS), rows)
        return pilot + min(rows, rounds // PILOT_ROUNDS) * self.mean.seconds(self.feedback.k)
