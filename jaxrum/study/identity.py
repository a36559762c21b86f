"""The name under which a cell's runs are stored: a digest of all that decides them."""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from jaxrum._util import specs
from jaxrum.protocol.algorithm import Algorithm
from jaxrum.simulation.experiment import Experiment

_LIBRARIES = {"jaxrum", "equinox", "jax", "jaxlib", "numpy", "scipy", *sys.stdlib_module_names}
# Where properties, bound and decorated methods, and compiled functions keep their function.
_WRAPPED = ("fget", "method", "func", "__wrapped__")


def digest(value: Any) -> str:
    """Of models, noises, algorithms and numbers: their content, not how it was written."""
    state = hashlib.sha256()
    for part in _parts(value, ()):
        state.update(len(part).to_bytes(8) + part)
    return state.hexdigest()[:16]


def cell_id(given: Algorithm, experiment: Experiment, model_digest: str, seed: int) -> str:
    """From the algorithm as it was given: a constant found by search differs between machines."""
    classes = [type(node) for node in nodes(given)]
    settings = given.settings()
    return digest([model_digest, classes, settings, experiment.engine, experiment.tolerance, seed])


def nodes(value: Any) -> Iterator[Any]:
    """An object and those that its fields hold, such as a model and its noise."""
    if dataclasses.is_dataclass(value):
        yield value
        for field in dataclasses.fields(value):
            yield from nodes(getattr(value, field.name, None))


def is_users(definition: Any) -> bool:
    return (getattr(definition, "__module__", None) or "sys").partition(".")[0] not in _LIBRARIES


def _parts(value: Any, within: tuple[Any, ...]) -> Iterator[bytes]:
    """`within` is the classes and functions being described, which may refer to themselves."""
    if any(value is outer for outer in within):
        yield value.__qualname__.encode()
    elif isinstance(value, type):
        yield _class_parts(value, within)
    elif dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        fields.pop("_notes", None)  # a model's sentences may be reworded
        yield from _parts([type(value), fields], within)
    elif isinstance(value, dict):
        # Without the unset ones, a later version can add an option and keep the stored runs.
        names = sorted((name for name in value if value[name] is not None), key=str)
        yield from _parts([(name, value[name]) for name in names], within)
    elif isinstance(value, list | tuple):
        yield b"[%d" % len(value)
        for entry in value:
            yield from _parts(entry, within)
    elif _is_array(value) and np.ndim(value):
        yield repr(np.shape(value)).encode()
        array = np.asarray(value)
        numeric = array.dtype.kind in "biuf"
        yield array.astype("<f8").tobytes() if numeric else repr(array.tolist()).encode()
    else:
        yield from _code_parts(value, within)


def _code_parts(value: Any, within: tuple[Any, ...]) -> Iterator[bytes]:
    if isinstance(value, functools.partial):
        yield from _parts([value.func, value.args, value.keywords], within)
    elif inspect.ismethod(value):
        yield from _parts([value.__self__, value.__func__], within)
    elif inspect.ismodule(value):
        yield value.__name__.encode()
    elif wrapper := next((name for name in _WRAPPED if hasattr(value, name)), None):
        yield from _parts(getattr(value, wrapper), within)
    elif inspect.isfunction(value) and is_users(value):
        # A lambda's source is its whole line, which others may share.
        text = _compiled_text(value) if value.__name__ == "<lambda>" else _source(value)
        yield from _parts([text, _captured(value)], (*within, value))
    elif callable(value) and hasattr(value, "__name__"):
        yield value.__name__.encode()  # a library's, whose source changes with its releases
    else:
        yield _plain(value.item() if _is_array(value) else value)


def _plain(value: Any) -> bytes:
    if " at 0x" in (text := _ordered_repr(value)) and not isinstance(value, str):
        with contextlib.suppress(Exception):  # an address would differ in every process
            return pickle.dumps(value, protocol=5)
    return text.encode()


def _ordered_repr(value: Any) -> str:
    """A set's own order differs between processes."""
    return repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)


@functools.cache
def _class_parts(cls: type, within: tuple[Any, ...]) -> bytes:
    """A user's class counts with its source, so that editing it does not reuse its old runs."""
    own = [(_source(base), _members(base)) for base in cls.__mro__ if is_users(base)]
    if not own:
        return cls.__name__.encode()
    return b"\0".join(_parts([specs.name_of(cls), own], (*within, cls)))


def _members(cls: type) -> dict[str, Any]:
    own = vars(cls).items()
    return {name: part for name, part in own if not name.startswith(("__", "_abc_"))}


def _captured(function: FunctionType) -> list[Any]:
    """What a function uses that its text leaves out: two from one factory differ only in these."""
    enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
    scope = function.__globals__
    named = {name: scope[name] for name in _global_names(function.__code__) if name in scope}
    fixed = {name: value for name, value in named.items() if _is_fixed(value, function.__module__)}
    return [enclosed, function.__defaults__, function.__kwdefaults__, fixed]


def _is_fixed(value: Any, module: str) -> bool:
    """A constant, or code from the same module. A list or a logger is likelier to be state."""
    if callable(value):
        return getattr(value, "__module__", None) == module
    is_data = isinstance(value, int | float | str | tuple) or dataclasses.is_dataclass(value)
    return is_data or _is_array(value)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not inspect.ismodule(value)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _global_names(inner)


def _source(definition: Any) -> str:
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError):  # typed at a prompt, or in a notebook
        return definition.__qualname__ + _compiled_text(definition)


def _compiled_text(value: Any) -> str:
    """What a function does, from its bytecode, without its place in any file."""
    code = getattr(value, "__code__", value)
    if inspect.iscode(code):
        return repr([code.co_code, code.co_names, *map(_compiled_text, code.co_consts)])
    return _ordered_repr(value)
