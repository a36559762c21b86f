"""A digest of an object's content, and of all the user's code that it may run.

It names stored runs, and tells when compiled programs have gone stale. So it describes the code
that is loaded, which the file on disk may no longer match.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import itertools
import linecache
import pickle
import sys
import sysconfig
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jaxrum._util import programs, specs

_LIBRARIES = {"jaxrum", "equinox", "jax", "jaxlib", "numpy", "scipy", *sys.stdlib_module_names}
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})
# Where properties, bound and decorated methods, and compiled functions keep their function.
_WRAPPED = ("fget", "method", "func", "__wrapped__")
_KEPT_DUNDERS = ("__call__", "__post_init__")
_MUTATORS = {"append", "extend", "add", "update", "setdefault", "insert", "pop", "clear"}

_last_seen: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


def is_users(definition: Any) -> bool:
    module = getattr(definition, "__module__", None) or "sys"
    return module.partition(".")[0] not in _LIBRARIES


def nodes(value: Any) -> Iterator[Any]:
    """An object and all that its fields hold, such as a model and its noise."""
    yield value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple) and not all(isinstance(entry, str) for entry in value[:1]):
        for entry in value:
            yield from nodes(entry)


def users_code(*objects: Any) -> list[Any]:
    """The user's classes and functions that these objects are made of."""
    found = (node if inspect.isfunction(node) else type(node) for node in nodes([None, *objects]))
    return list(dict.fromkeys(filter(is_users, found)))


def refresh(*objects: Any) -> None:
    """Forget every compiled program, if the user's code has changed since it was last seen."""
    for code in users_code(*objects):
        now = Fingerprint().digest(code)
        if _last_seen.setdefault(code, now) != now:
            _last_seen[code] = now
            programs.forget()


class Fingerprint:
    """Walks a value. `within` is the code and containers on the way, which may hold themselves."""

    def digest(self, value: Any) -> str:
        state = hashlib.sha256()
        for part in self.parts(value, ()):
            state.update(len(part).to_bytes(8) + part)
        return state.hexdigest()[:16]

    def parts(self, value: Any, within: tuple[Any, ...]) -> Iterator[bytes]:
        if any(value is outer for outer in within):
            yield getattr(value, "__qualname__", "...").encode()
        elif isinstance(value, type):
            yield self.of_class(value, within)
        elif dataclasses.is_dataclass(value):
            yield from self.parts(self.of_object(value), within)
        elif isinstance(value, dict):
            # Without the unset ones, a later version can add an option and keep the stored runs.
            names = sorted((name for name in value if value[name] is not None), key=str)
            yield from self.parts([(name, value[name]) for name in names], (*within, value))
        elif isinstance(value, list | tuple):
            yield b"[%d" % len(value)
            for entry in value:
                yield from self.parts(entry, (*within, value))
        elif is_array(value) and np.ndim(value):
            yield repr(np.shape(value)).encode()
            array = np.asarray(value)
            numeric = array.dtype.kind in "biuf"
            yield array.astype("<f8").tobytes() if numeric else repr(array.tolist()).encode()
        else:
            yield from self._of_code(value, within)

    def of_object(self, value: Any) -> Any:
        return [type(value), {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}]

    def of_class(self, cls: type, within: tuple[Any, ...]) -> bytes:
        if not is_users(cls):
            return cls.__name__.encode()
        bases = [_members(base) if is_users(base) else base.__name__ for base in cls.__mro__]
        public = bases[: 1 + max(i for i, base in enumerate(cls.__mro__) if is_users(base)) + 1]
        return b"\0".join(self.parts([specs.name_of(cls), public], (*within, cls)))

    def of_function(self, function: FunctionType) -> Any:
        """Its text, and what it uses that the text leaves out."""
        code, scope = function.__code__, function.__globals__
        steps = list(instructions(code))
        names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        state = _changed_by(code)

        def used(value: Any, depth: int = 0) -> Any:
            if isinstance(value, ModuleType) and _is_local(value) and depth < 3:
                return {name: used(vars(value).get(name), depth + 1) for name in attributes}
            is_plain = isinstance(value, int | float | str | tuple | list | dict | set | frozenset)
            is_known = callable(value) or dataclasses.is_dataclass(value) or is_array(value)
            if is_plain or is_known or isinstance(value, ModuleType):
                return value
            is_settings = is_users(type(value)) or type(value).__name__.endswith("Namespace")
            return getattr(value, "__dict__", None) if is_settings else None

        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        enclosed = [c.cell_contents for name, c in cells if c != CellType() and name not in state]
        named = {name: used(scope.get(name)) for name in names - state}
        return [_text(code), enclosed, function.__defaults__, function.__kwdefaults__, named]

    def _of_code(self, value: Any, within: tuple[Any, ...]) -> Iterator[bytes]:
        if isinstance(value, functools.partial):
            yield from self.parts([value.func, value.args, value.keywords], within)
        elif inspect.ismethod(value):
            yield from self.parts([value.__self__, value.__func__], within)
        elif inspect.ismodule(value):
            yield value.__name__.encode()
        elif wrapper := next((name for name in _WRAPPED if hasattr(value, name)), None):
            yield from self.parts(getattr(value, wrapper), within)
        elif inspect.isfunction(value) and is_users(value):
            yield from self.parts(self.of_function(value), (*within, value))
        elif callable(value) and hasattr(value, "__name__"):
            yield value.__name__.encode()  # a library's, whose source changes with its releases
        else:
            yield from self.of_other(value.item() if is_array(value) else value, within)

    def of_other(self, value: Any, within: tuple[Any, ...]) -> Iterator[bytes]:
        if is_users(type(value)) and hasattr(value, "__dict__"):
            yield from self.parts([type(value), vars(value)], (*within, value))
        else:
            yield plain(value)


def plain(value: Any) -> bytes:
    if " at 0x" in (text := _ordered_repr(value)) and not isinstance(value, str):
        with contextlib.suppress(Exception):  # an address would differ in every process
            return pickle.dumps(value, protocol=5)
    return text.encode()


def is_array(value: Any) -> bool:
    is_key = "key<" in str(getattr(value, "dtype", ""))
    return hasattr(value, "__array__") and not inspect.ismodule(value) and not is_key


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from instructions(inner)


def bytecode(value: Any) -> str:
    """What a function does, without its place in any file. It differs between Pythons."""
    code = getattr(value, "__code__", value)
    if inspect.iscode(code):
        return repr([code.co_code, code.co_names, *map(bytecode, code.co_consts)])
    return _ordered_repr(value)


def _ordered_repr(value: Any) -> str:
    """A set's own order differs between processes."""
    return repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)


def _members(cls: type) -> dict[str, Any]:
    own = vars(cls).items()
    kept = {k: v for k, v in own if k in _KEPT_DUNDERS or not k.startswith(("__", "_abc_"))}
    return kept | {"fields": list(inspect.get_annotations(cls))}


def _is_local(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    return module.__name__.partition(".")[0] not in _LIBRARIES and not file.startswith(_INSTALLED)


def _changed_by(code: CodeType) -> set[str]:
    """The outer names that the code itself changes, such as a count of calls. They are state."""
    steps, changed = list(instructions(code)), set()
    for step, following in itertools.pairwise(steps):
        is_load = step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
        is_call = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _MUTATORS
        is_outer = step.opname == "STORE_GLOBAL" or step.argval in code.co_freevars
        if (is_load and is_call) or (step.opname.startswith("STORE_") and is_outer):
            changed.add(step.argval)
    return changed


@functools.lru_cache(maxsize=1024)
def _text(code: CodeType) -> str:
    """The source, which every Python shares, if the file still compiles to this very code."""
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)
    with contextlib.suppress(SyntaxError, ValueError):
        if code.co_name != "<lambda>" and bytecode(code) in _compiled_at("".join(lines)).get(
            code.co_firstlineno, ()
        ):
            return "".join(inspect.getblock(lines[code.co_firstlineno - 1 :]))
    return bytecode(code)


@functools.lru_cache(maxsize=8)
def _compiled_at(source: str) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    waiting = [compile(source, "", "exec", dont_inherit=True)]
    while waiting:
        code = waiting.pop()
        found.setdefault(code.co_firstlineno, []).append(bytecode(code))
        waiting += filter(inspect.iscode, code.co_consts)
    return found
