"""An instance for each run."""

from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from jaxrum._random.bits import INDEX_LIMIT, derive
from jaxrum._random.keys import key_words
from jaxrum._util import checks, fingerprint
from jaxrum._util.errors import JaxrumError
from jaxrum._util.precision import float64, is_traced
from jaxrum.noise import Noise
from jaxrum.protocol.by_run import instance_key
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import Model
from jaxrum.protocol.samplers import RoundSampler


class RandomInstances(Model):
    """A model that gives each run an instance of its own.

    Run r's instance depends on the key and r alone, so algorithms that share a key meet the same
    instances. Success, gaps and regret are judged on each run's own.

    Args:
        draw: From a JAX key to any model. It is traced, so every instance has the same shapes.

    Example:
        >>> draw = lambda key: jaxrum.RUM(jax.random.uniform(key, (8,)))
        >>> instances = jaxrum.RandomInstances(draw)
        >>> result = jaxrum.simulate(0, jaxrum.SeqPB(4, 0.2, 0.1), instances, runs=100)
        >>> utilities = instances.instance(0, 7).utilities
        >>> bool(result.gap[7] == utilities.max() - utilities[result.item[7]])
        True
    """

    draw: Callable[[Array], Model] = eqx.field(static=True)
    items: tuple[str, ...] | None = eqx.field(static=True)
    _example: Model = eqx.field(repr=False)
    _common: dict[str, Any] = eqx.field(repr=False)
    """What algorithms may be told, where every instance agrees on it."""
    _family: Any = eqx.field(static=True, repr=False)

    is_random: ClassVar[bool] = True

    def __init__(self, draw: Callable[[Array], Model]) -> None:
        if not callable(draw) or isinstance(draw, Model):
            raise JaxrumError(f"draw must be a function from a key to a model, got {draw!r}")
        common: dict[str, Any] = {}
        fingerprint.refresh(draw)

        def look(key: Array) -> None:
            drawn = _checked(draw(key))
            told = {"noise": drawn.choice_noise, "sigma": drawn.rating_sigma}
            common.update({k: v for k, v in told.items() if not is_traced(v)})
            families.append((None, None) if is_traced(drawn.rating_family) else drawn.rating_family)

        families: list[Any] = []
        with float64():
            try:
                jax.eval_shape(look, jax.random.key(0))
            except (jax.errors.JAXTypeError, jax.errors.JAXIndexError, TypeError) as error:
                raise JaxrumError(
                    "JAX cannot trace `draw`: its instances must all have the same shapes, and it "
                    f"must use jax.numpy and jax.random ({str(error).splitlines()[0]})"
                ) from error
            self._example = _checked(draw(jax.random.key(0)))
        self.draw, self.items = draw, self._example.items
        self._common, self._family = common, families[0]

    def instance(self, key: Any, run: int) -> Model:
        """The instance that run number `run` of ``simulate(key, ...)`` meets."""
        run = checks.whole("run", run, least=0, most=INDEX_LIMIT - 1)
        with float64():
            return self.draw(instance_key(derive(np.asarray(key_words(key)), np.int64(run))))

    def for_run(self, key: Array) -> Model:
        drawn = _checked(self.draw(key))
        if drawn.n != self.n:
            raise JaxrumError(
                f"`draw` gave {self.n} items and then {drawn.n}: its instances must all have the "
                "same shapes, and depend on its key alone"
            )
        return drawn

    @property
    def merits(self) -> Any:
        raise JaxrumError("random instances have no one set of merits: take one with `.instance`")

    @property
    def n(self) -> int:
        return self._example.n

    @property
    def example(self) -> Model:
        """One of the instances, for its shapes."""
        return self._example

    @property
    def choice_noise(self) -> Noise | None:
        return self._common.get("noise")

    @property
    def rating_sigma(self) -> float | None:
        return self._common.get("sigma")

    @property
    def rating_family(self) -> Any:
        return self._family

    def definition(self) -> dict[str, Any]:
        return {"model": "random", "draw": self.draw}

    def check_feedback(self, feedback: Feedback) -> None:
        self._example.check_feedback(feedback)

    def round_sampler(self, feedback: Feedback) -> RoundSampler:
        raise JaxrumError("random instances draw no rounds themselves: take one with `.instance`")

    def _settings(self) -> dict[str, Any]:
        own = self._example.settings()
        shared = {key: own[key] for key in ("n", "ranking", "d") if key in own}
        noise = {"noise": self.choice_noise.spec} if self.choice_noise else {}
        return {"model_kind": f"random-{own['model_kind']}"} | shared | noise

    def _own_notes(self) -> tuple[str, ...]:
        approximation: Any = self.choice_noise and self.choice_noise.approximation
        return ("Each run has an instance of its own.", *filter(None, [approximation]))


def _checked(drawn: Any) -> Model:
    if not isinstance(drawn, Model) or drawn.is_random:
        raise JaxrumError(f"`draw` must return a model such as a RUM, got {type(drawn).__name__}")
    drawn.check_subclass()
    return drawn
