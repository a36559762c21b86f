"""Something that follows from each run's instance, such as the instance itself or its sampler."""

from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, UInt32

from jaxrum._random.bits import INDEX_LIMIT, derive
from jaxrum._util.precision import is_traced, widen
from jaxrum._util.programs import Effort, program
from jaxrum._util.pytrees import QuickModule
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import Model


def instance_key(run_key: UInt32[Array, "... 2"]) -> Array:
    """It lies past every step's keys, so it does not depend on the algorithm."""
    return jax.random.wrap_key_data(derive(run_key, INDEX_LIMIT), impl="threefry2x32")


class ByRun(QuickModule):
    """A pytree for each run. The leaves that all runs share, which may be all, are held once."""

    shared: Any
    """The pytree, with None for each leaf that depends on the run."""
    source: Model | None
    method: str | None = eqx.field(static=True)
    feedback: Feedback | None = eqx.field(static=True)
    size: int = eqx.field(static=True)
    """How many numbers each run has of its own."""

    @classmethod
    def of(cls, model: Model, method: str | None = None, feedback: Feedback | None = None) -> Self:
        """``getattr(instance, method)(feedback)`` for each run, or with no method, the instance."""
        if not model.is_random:
            return cls(widen(_derived(model, method, feedback)), None, None, None, 0)
        shared = []

        def own(key: Array) -> Any:
            whole = _derived(model.for_run(key), method, feedback)
            varying, constant = eqx.partition(whole, is_traced)
            shared.append(constant)
            return varying

        size = sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(own, jax.random.key(0))))
        return cls(widen(shared[0]), model, method, feedback, size)

    def own(self, run_keys: UInt32[Array, "lanes 2"]) -> Any:
        """The other leaves, for each of these runs. None if the model is fixed."""
        if self.source is None:
            return None
        return _own(self.source, run_keys, method=self.method, feedback=self.feedback)

    def map(self, function: Callable[..., Any], own: Any, *arguments: Any) -> Any:
        """``function(pytree, *arguments)`` for each run, along the first axis."""

        def for_run(own: Any, *arguments: Any) -> Any:
            return function(
                self.shared if own is None else eqx.combine(self.shared, own), *arguments
            )

        return jax.vmap(for_run)(own, *arguments)


def _derived(instance: Model, method: str | None, feedback: Feedback | None) -> Any:
    return instance if method is None else getattr(instance, method)(feedback)


@program(Effort.PLAIN)
def _own(source: Model, run_keys: Array, *, method: str | None, feedback: Feedback | None) -> Any:
    def own(key: Array) -> Any:
        whole = _derived(source.for_run(key), method, feedback)
        return jax.tree.map(jnp.asarray, eqx.filter(whole, is_traced))

    return jax.vmap(own)(instance_key(run_keys))
