"""The observer behind ``simulate(..., lost_phase=True)``."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxrum._util.errors import JaxrumError
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.feedback import Query
from jaxrum.protocol.model import Model, good_items
from jaxrum.protocol.observer import Observer


class LostPhase(Observer):
    """The step, from 1, that first left no best item among the survivors; 0 if one was returned."""

    algorithm: Algorithm

    def init(self, model: Model) -> tuple[Array, Array]:
        return jnp.int32(0), jnp.int32(0)

    def update(self, value: Any, model: Model, state: Any, query: Query, tally: Array) -> Any:
        survivors = self.algorithm.survivors(state)
        if survivors is None:
            raise JaxrumError("this algorithm eliminates no items, so it has no lost phase")
        steps, lost = value[0] + 1, value[1]
        is_gone = ~(survivors & good_items(model.merits, 0.0)).any()
        return steps, jnp.where((lost == 0) & is_gone, steps, lost)

    def finish(self, value: Any, model: Model, state: Any) -> Array:
        return jnp.where(good_items(model.merits, 0.0)[self.algorithm.best(state)], 0, value[1])
