"""The ids that release 0.1.0 gave its cells, so that their stored runs are found. Never change it.

They hashed that release's class and field names, which are spelt out here.
"""

import dataclasses
import inspect
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

from jaxrum._util import fingerprint, specs
from jaxrum._util.fingerprint import Fingerprint, is_users
from jaxrum.models.duels import Duels
from jaxrum.models.ratings import Ratings
from jaxrum.models.replay import Replay
from jaxrum.models.rum import RUM
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.protocol.model import Model
from jaxrum.study.identity import users_fields

# Each stored name, and the attribute that holds its value today.
_FIELDS = {
    RUM: {"utilities": "utilities", "noise": "noise", "ranking": "ranking", "scales": "scales"},
    Ratings: {"means": "means", "_law": "law"},
    Duels: {"matrix": "matrix", "borda_scores": "borda_scores", "_mismatch": "mismatch"},
    Replay: {"ballots": "ballots", "scores": "scores"},
}


class _FirstRelease(Fingerprint):
    def of_object(self, value: Any) -> Any:
        for cls, names in _FIELDS.items():
            if isinstance(value, cls):
                named = {name: getattr(value, attribute) for name, attribute in names.items()}
                named |= {"items": value.items, "_origin": value.origin}
                return [type(value), named | users_fields(value)]
        return super().of_object(value)

    def of_class(self, cls: type, within: tuple[Any, ...]) -> bytes:
        own = [(_source(base), _members(base)) for base in cls.__mro__ if is_users(base)]
        if not own:
            return cls.__name__.encode()
        return b"\0".join(self.parts([specs.name_of(cls), own], (*within, cls)))

    def of_function(self, function: FunctionType) -> Any:
        is_lambda, scope = function.__name__ == "<lambda>", function.__globals__
        steps = fingerprint.instructions(function.__code__)
        names = (step.argval for step in steps if step.opname == "LOAD_GLOBAL")
        fixed = {name: scope[name] for name in names if _is_fixed(scope.get(name), function)}
        enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        text = fingerprint.bytecode(function) if is_lambda else _source(function)
        return [text, [enclosed, function.__defaults__, function.__kwdefaults__, fixed]]

    def of_other(self, value: Any, within: tuple[Any, ...]) -> Iterator[bytes]:
        yield fingerprint.plain(value)


def model_digest(model: Model) -> str:
    return _FirstRelease().digest(model)


def cell_id(model: str, given: Algorithm, engine: str, tolerance: float, seed: int) -> str:
    classes = [type(node) for node in _nodes(given)]
    return _FirstRelease().digest([model, classes, given.settings(), engine, tolerance, seed])


def _nodes(value: Any) -> Iterator[Any]:
    if dataclasses.is_dataclass(value):
        yield value
        for field in dataclasses.fields(value):
            yield from _nodes(getattr(value, field.name, None))


def _members(cls: type) -> dict[str, Any]:
    return {k: part for k, part in vars(cls).items() if not k.startswith(("__", "_abc_"))}


def _is_fixed(value: Any, user: FunctionType) -> bool:
    if callable(value):
        return getattr(value, "__module__", None) == user.__module__
    is_data = isinstance(value, int | float | str | tuple) or dataclasses.is_dataclass(value)
    return is_data or fingerprint.is_array(value)


def _source(definition: Any) -> str:
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError):  # typed at a prompt, or in a notebook
        return definition.__qualname__ + fingerprint.bytecode(definition)
