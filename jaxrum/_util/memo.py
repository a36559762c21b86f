"""A folder of traced programs and searched constants, which lets a second command start quickly.

JAX's own cache keeps compiled code, but finds it only after tracing the program again. The command
line turns this folder on. It holds nothing about users' own classes, whose code may have changed.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

_folder: Path | None = None


class _UsersOwn(Exception):
    """Something in the arguments is not jaxrum's own."""


def keep_in(folder: Path | None) -> None:
    global _folder
    _folder = folder


def name_for(purpose: str, arguments: Any, *, values: bool) -> str | None:
    """A name that changes with the code and with the arguments' shapes, and their `values` too if
    those matter. None if nothing should be kept."""
    if _folder is None:
        return None
    try:
        description = _describe(arguments, values)
    except _UsersOwn:
        return None
    machine = jax.devices()[0].device_kind, jax.local_device_count(), jax.enable_x64.value
    everything = purpose, description, machine, _code_version()
    return hashlib.sha256(repr(everything).encode()).hexdigest()


def recall(name: str, make: Callable[[], bytes]) -> bytes:
    """What was kept under `name`, or else what `make` gives. A damaged file is made again."""
    assert _folder is not None
    path = _folder / name
    with contextlib.suppress(OSError):
        kept = path.read_bytes()
        if _checksum(kept[32:]) == kept[:32]:
            return kept[32:]
    content = make()
    with contextlib.suppress(OSError):  # a full or read-only disk costs only speed
        _folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_checksum(content) + content)
    return content


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _describe(value: Any, values: bool) -> Any:
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.shape, str(value.dtype), np.asarray(value).tobytes() if values else None
    if isinstance(value, tuple | list):
        return [_describe(entry, values) for entry in value]
    if isinstance(value, dict):
        return {key: _describe(entry, values) for key, entry in value.items()}
    home = (value if isinstance(value, type) else type(value)).__module__
    if home.partition(".")[0] not in ("jaxrum", "builtins", "numpy") or ".studies" in home:
        raise _UsersOwn
    if isinstance(value, eqx.Module):
        return str(type(value)), _describe(vars(value), values)
    return repr(value)


@functools.cache
def _code_version() -> list[Any]:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    stamps = [
        (str(path), stat.st_mtime_ns, stat.st_size) for path in sources if (stat := path.stat())
    ]
    return [jax.__version__, np.__version__, os.getenv("XLA_FLAGS"), stamps]
