"""An experiment from flat settings: the names that flags, study files and result columns share."""

from collections.abc import Mapping
from typing import Any

import jaxrum
from jaxrum._util import checks, specs
from jaxrum._util.errors import JaxrumError
from jaxrum.algorithms import catalogue
from jaxrum.models.rum import RUM
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.model import Model
from jaxrum.simulation.experiment import Experiment

# Each way to give a model, with the settings that go with it.
MODEL_SOURCES = {
    "utilities": ("n", "noise", "ranking", "questions"),
    "means": ("n", "distribution", "scale"),
    "matrix": ("n",),
    "model": ("questions",),
    "replay": (
        *("questions", "unlisted", "ties"),
        *("format", "columns", "levels", "ignore", "zero", "decimal", "encoding"),
    ),
}
MODEL_KEYS = tuple(dict.fromkeys(sum(MODEL_SOURCES.values(), tuple(MODEL_SOURCES))))
EXPERIMENT_KEYS = ("algorithm", "engine", "tolerance")
QUESTIONS = ("choices", "ratings", "duels")


def build_experiment(settings: Mapping[str, Any], *, lost_phase: bool = False) -> Experiment:
    """Any setting that belongs to neither the model nor the experiment is the algorithm's.

    A setting of None is left out. A noise or an algorithm may be an object instead of a spec.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    return Experiment(
        build_algorithm(given),
        build_model(given),
        given.get("engine", "auto"),
        tolerance=given.get("tolerance"),
        lost_phase=lost_phase,
    )


def build_algorithm(settings: Mapping[str, Any]) -> Algorithm:
    """The algorithm that the settings describe, before a model has filled anything in."""
    own = {key: settings[key] for key in settings if key not in MODEL_KEYS + EXPERIMENT_KEYS}
    algorithm = settings.get("algorithm", "seq-pb")
    if not isinstance(algorithm, Algorithm):
        return catalogue.build(algorithm, own)
    if own:
        raise JaxrumError(f"{', '.join(own)} cannot be set on an algorithm given as an object")
    return algorithm


def build_model(settings: Mapping[str, Any]) -> Model:
    """The model that the settings describe. Those that are not a model's are ignored."""
    given = {key: settings[key] for key in MODEL_KEYS if settings.get(key) is not None}
    sources = [source for source in MODEL_SOURCES if source in given]
    if len(sources) != 1:
        got = f", got {' and '.join(sources)}" if sources else ""
        raise JaxrumError(f"give the model by exactly one of {', '.join(MODEL_SOURCES)}{got}")
    source = sources[0]
    if stray := [key for key in given if key not in (source, *MODEL_SOURCES[source])]:
        if (source, stray[0]) == ("model", "noise"):
            raise JaxrumError("a saved model has its own noise: fit it again with the other one")
        raise JaxrumError(f"{stray[0]} does not apply to a model given by {source}")
    model = _from_source(source, _with_size(source, given[source], given.get("n")), given)
    questions = checks.one_of("questions", given.get("questions", "choices"), QUESTIONS)
    if questions == "choices" or source == "replay":
        return model
    if not isinstance(model, RUM):
        raise JaxrumError("questions applies only to a random utility model")
    return (jaxrum.Ratings if questions == "ratings" else jaxrum.Duels).from_rum(model)


def _from_source(source: str, value: Any, given: Mapping[str, Any]) -> Model:
    if source == "utilities":
        return RUM(value, given.get("noise", "gumbel"), ranking=given.get("ranking", "joint"))
    if source == "means":
        return jaxrum.Ratings(
            value, given.get("distribution", "gaussian"), scale=given.get("scale")
        )
    if source == "matrix":
        return jaxrum.Duels(value)
    options = {key: given[key] for key in MODEL_SOURCES["replay"] if key in given}
    if source == "replay" and (options or not isinstance(value, Model)):
        return jaxrum.data.replay(value, **options)
    return value if isinstance(value, Model) else jaxrum.data.load_model(value)


def _with_size(source: str, value: Any, n: Any) -> Any:
    """Numbers from ``0.8,0.6,0.6``, or an instance's spec with n written into it."""
    if source in ("utilities", "means") and isinstance(value, str):
        value = _listed_numbers(source, value) if "," in value and "(" not in value else value
    if n is None:
        return value
    if not isinstance(value, str):
        raise JaxrumError(f"n sizes a named instance, but {source} already lists the items")
    name, parameters = specs.parse("instance", value)
    if "n" in parameters:
        raise JaxrumError(f"n is given twice: in {value!r} and on its own")
    return specs.write(name, parameters | {"n": checks.whole("n", n, least=2)})


def _listed_numbers(name: str, text: str) -> list[float]:
    try:
        return [float(entry) for entry in text.strip("[] ").removesuffix(",").split(",")]
    except ValueError:
        raise JaxrumError(f"{name} must be numbers between commas, got {text!r}") from None
