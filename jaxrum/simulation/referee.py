"""All that sees both a run and its instance: the goal and the observers."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxrum._util.errors import JaxrumError
from jaxrum._util.programs import Effort, program
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.by_run import ByRun
from jaxrum.protocol.model import Model
from jaxrum.protocol.observer import Observer
from jaxrum.simulation.step import Asked, Status, select


class Referee(eqx.Module):
    """In each function below, `own` is each lane's part of its instance."""

    algorithm: Algorithm
    instances: ByRun
    tolerance: Any
    observers: dict[str, Observer]


@program(Effort.PLAIN)
def features(instances: ByRun, own: Any, keys: Array) -> Array:
    return instances.map(lambda model, _: model.item_features, own, keys)


@program(Effort.PLAIN)
def start(referee: Referee, own: Any, state: Any) -> dict[str, Any]:
    def for_run(model: Model, state: Any) -> dict[str, Any]:
        return {
            name: jax.tree.map(jnp.asarray, observer.start(observer.init(model), model, state))
            for name, observer in referee.observers.items()
        }

    return referee.instances.map(for_run, own, state)


@program(Effort.PLAIN)
def observe(referee: Referee, own: Any, values: Any, state: Any, asked: Asked, tally: Array) -> Any:
    def for_run(model: Model, values: Any, *seen: Any) -> dict[str, Any]:
        return {
            name: _like(name, observer.update(values[name], model, *seen), values[name])
            for name, observer in referee.observers.items()
        }

    updated = referee.instances.map(for_run, own, values, state, asked.query, tally)
    return select(asked.status == Status.RUNNING, updated, values)


@program(Effort.PLAIN)
def judge(referee: Referee, own: Any, values: Any, state: Any) -> dict[str, Any]:
    algorithm, goal = referee.algorithm, referee.algorithm.goal

    def for_run(model: Model, values: Any, state: Any) -> dict[str, Any]:
        answer = algorithm.answer(state)
        return {
            "item": algorithm.best(state).astype(jnp.int32),
            "answer": answer,
            "is_met": goal.is_met(answer, model, referee.tolerance),
            "gap": jnp.asarray(goal.gap(answer, model), float),
            "observed": {
                name: observer.finish(values[name], model, state)
                for name, observer in referee.observers.items()
            },
        }

    return referee.instances.map(for_run, own, values, state)


def _like(name: str, new: Any, old: Any) -> Any:
    """The new value in the old one's types, if it has kept its shapes."""

    def layout(tree: Any) -> Any:
        return jax.tree.map(lambda x: f"{jnp.result_type(x).name}{list(jnp.shape(x))}", tree)

    def fits(new: Any, old: Array) -> bool:
        return jnp.shape(new) == old.shape and np.can_cast(
            jnp.result_type(new), old.dtype, "same_kind"
        )

    is_same_tree = len(set(map(jax.tree.structure, (new, old)))) == 1
    if not is_same_tree or not jax.tree.all(jax.tree.map(fits, new, old)):
        raise JaxrumError(
            f"the observer {name!r} must keep its value's shape and type, but `update` turned "
            f"{layout(old)} into {layout(new)}: make `init` return the final shape, filled with "
            "zeros"
        )
    return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), new, old)
