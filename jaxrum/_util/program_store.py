"""Compiled programs on disk, so that a second process neither traces nor compiles.

A stale program would be a silently wrong number. So one is found by a description of its arguments
only if all of its code is jaxrum's own. Any other is traced, and found by its lowered text.
"""

import contextlib
import copyreg
import dataclasses
import functools
import hashlib
import inspect
import os
import pickle
import platform
import re
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np
import platformdirs
from jax.experimental import serialize_executable
from jax.experimental.layout import Layout

BYTE_LIMIT = 500 * 10**6

_PACKAGE = Path(__file__).parent.parent
_DIGEST_BYTES = 32
_SHARE_BETWEEN_CHECKS = 0.02
_unchecked_bytes: dict[Path, int] = {}
# These call back into Python, or into libraries that only lowering sets up.
_NEEDS_THIS_PROCESS = re.compile(r"custom_call @\w*(callback|lapack|blas|solver)")
_IRRELEVANT_SETTINGS = re.compile("cache|log|traceback|dump")

# JAX 0.12 compares this marker by identity but pickles a copy, which loops then refuse as a carry.
copyreg.pickle(type(Layout.AUTO), lambda _: (getattr, (Layout, "AUTO")))


class Executable(NamedTuple):
    run: Callable[..., list[Any]]
    results: Any
    """The structure of what it returns."""
    provisional: bool
    """Whether an optimised program is to take its place, once it has earned one."""


def folder() -> Path | None:
    """Where programs are kept, or None if that is switched off."""
    if (chosen := os.getenv("JAXRUM_CACHE_DIR")) is not None:
        return Path(chosen).expanduser() if chosen else None
    if not jax.config.values["jax_enable_compilation_cache"]:
        return None
    of_jax = jax.config.values["jax_compilation_cache_dir"]
    if of_jax and "://" not in of_jax:
        return Path(of_jax, "jaxrum")
    return platformdirs.user_cache_path("jaxrum") / "programs"


class _NotOurs(Exception):
    """A program runs code that jaxrum's own source does not settle."""


def name_by_description(inputs: list[Any], *parts: Any) -> str | None:
    """`inputs` are the arrays that the program takes. Any other would be compiled in."""
    try:
        return _name(repr(_describe(parts, set(map(id, inputs))))) if folder() else None
    except _NotOurs:
        return None


def name_by_text(effort: Any, lower: Callable[[], jax.stages.Lowered]) -> str | None:
    return _name(f"{effort} {lower().as_text()}") if folder() else None


def load(name: str | None, results: Any) -> Executable | None:
    """The stored program, if it is whole. `results` is its structure, where a trace has told it."""
    home = folder()
    if name is None or home is None:
        return None
    try:
        raw = (home / name).read_bytes()
        if _digest(name, raw[_DIGEST_BYTES:]) != raw[:_DIGEST_BYTES]:
            return None
        (code, takes, gives), skeleton, provisional = pickle.loads(raw[_DIGEST_BYTES:])
        run = serialize_executable.deserialize_and_load(
            code, takes, gives, execution_devices=[_device()]
        )
        results = jax.tree.structure(pickle.loads(skeleton)) if results is None else results
    except Exception:  # whatever went wrong, compiling again puts it right
        return None
    with contextlib.suppress(OSError):
        (home / name).touch()
    return Executable(run, results, provisional)


def compile_and_store(
    name: str | None, lowered: jax.stages.Lowered, options: Any, results: Any, provisional: bool
) -> Executable:
    hits = _hits_in_jaxs_cache()
    hits.seen = False
    compiled, home = lowered.compile(options), folder()
    # A program that JAX's own cache has loaded cannot be serialised again: it loses its kernels.
    if name and home and not hits.seen and not _NEEDS_THIS_PROCESS.search(lowered.as_text()):
        with contextlib.suppress(OSError, ValueError, NotImplementedError):  # it costs only time
            record = serialize_executable.serialize(compiled), _skeleton(results), provisional
            _write(home, name, pickle.dumps(record))
    return Executable(compiled, results, provisional)


def _skeleton(results: Any) -> bytes | None:
    skeleton = jax.tree.unflatten(results, range(results.num_leaves))
    try:
        _describe(skeleton, set())
    except _NotOurs:
        return None
    return pickle.dumps(skeleton)


def _write(home: Path, name: str, content: bytes) -> None:
    """Write whole or not at all."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = home / f"{uuid.uuid4().hex}.program"
    draft.write_bytes(_digest(name, content) + content)
    draft.replace(home / name)
    # Listing a full folder takes as long as a small compilation, so it is done now and then.
    _unchecked_bytes[home] = _unchecked_bytes.get(home, BYTE_LIMIT) + len(content)
    if _unchecked_bytes[home] > BYTE_LIMIT * _SHARE_BETWEEN_CHECKS:
        _unchecked_bytes[home] = 0
        _drop_the_oldest(home)


def _drop_the_oldest(home: Path) -> None:
    room = BYTE_LIMIT * (1 - _SHARE_BETWEEN_CHECKS)
    found = [(path.stat(), path) for path in home.glob("*.program")]
    for status, path in sorted(found, key=lambda pair: -pair[0].st_mtime):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)


@functools.cache
def _hits_in_jaxs_cache() -> threading.local:
    hits = threading.local()

    def listen(event: str, **_: Any) -> None:
        if event.endswith("/cache_hits"):
            hits.seen = True

    jax.monitoring.register_event_listener(listen)
    return hits


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _device() -> Any:
    chosen = jax.default_device.value
    return chosen if hasattr(chosen, "id") else jax.local_devices(backend=chosen)[0]


def _name(description: str) -> str:
    device, settings = _device(), jax.config.values.items()
    everything = (
        description,
        _installation(),
        (device.id, device.device_kind, device.client.platform_version, os.getenv("XLA_FLAGS")),
        sorted(
            (key, repr(value)) for key, value in settings if not _IRRELEVANT_SETTINGS.search(key)
        ),
    )
    return hashlib.sha256(repr(everything).encode()).hexdigest() + ".program"


@functools.cache
def _installation() -> str:
    """The code, the libraries and the CPU."""
    sources = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        sources.update(path.read_bytes())
    cpu = [platform.machine(), platform.processor(), np.show_config("dicts")["SIMD Extensions"]]
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        cpu += re.findall(r"^(?:model name|flags|Features).*", lines.read(8192), re.MULTILINE)[:2]
    versions = jax.__version__, jaxlib.__version__, np.__version__, platform.python_version()
    return repr((sources.hexdigest(), versions, cpu))


def _describe(value: Any, inputs: set[int]) -> Any:
    if isinstance(value, np.ndarray | np.generic | jax.Array | jax.ShapeDtypeStruct):
        if id(value) not in inputs:
            raise _NotOurs
        return value.shape, str(value.dtype)
    if inspect.isfunction(value):
        if not _is_ours(value) or value.__closure__:
            raise _NotOurs
        return value.__module__, value.__qualname__
    kind = value if isinstance(value, type) else type(value)
    if kind.__module__ not in ("builtins", "numpy") and not _is_unpatched(kind):
        raise _NotOurs
    if kind is value:
        return kind.__module__, kind.__qualname__
    if isinstance(value, dict):
        return [(key, _describe(entry, inputs)) for key, entry in value.items()]
    if isinstance(value, tuple | list):
        return _describe(kind, inputs), [_describe(entry, inputs) for entry in value]
    if dataclasses.is_dataclass(value):
        held = {field.name: vars(value).get(field.name) for field in dataclasses.fields(value)}
        return _describe(kind, inputs), _describe(held, inputs)
    if callable(value):
        raise _NotOurs
    return repr(value)


def _is_unpatched(cls: type) -> bool:
    """Whether this is a class of the package, and no method of it has been replaced."""
    if not cls.__module__.startswith("jaxrum.") or cls.__module__.startswith("jaxrum.studies"):
        return False
    bases = (base for base in cls.__mro__ if base.__module__.startswith("jaxrum."))
    members = (part for base in bases for name, part in vars(base).items() if name[0] != "_")
    functions = (getattr(part, "fget", None) or getattr(part, "method", part) for part in members)
    return all(_is_ours(part) for part in functions if inspect.isfunction(part))


def _is_ours(function: Any) -> bool:
    return function.__code__.co_filename.startswith(f"{_PACKAGE}{os.sep}")
