"""A live run as a file: versioned JSON with a checksum. Reading one executes nothing."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrum._util import files
from jaxrum._util.errors import JaxrumError

FORMAT, VERSION = "jaxrum-live", 1


def write(path: Path, record: dict[str, Any]) -> None:
    files.write_record(path, FORMAT, VERSION, record | {"sha256": _checksum(record)})


def read(path: Path) -> dict[str, Any]:
    record = files.read_record(path, FORMAT, VERSION, remedy="use one that LiveRun.save wrote")
    if record.pop("sha256", None) != _checksum(record):
        raise JaxrumError(f"{path} has changed since it was saved: use an unedited copy")
    return record


def pack(tree: Any) -> list[dict[str, Any]]:
    """Each leaf's type, shape and little-endian bytes, which keep every bit of a float."""
    arrays = [_array(leaf) for leaf in jax.tree.leaves(tree)]
    return [
        {"dtype": a.dtype.str, "shape": a.shape, "base64": base64.b64encode(a.tobytes()).decode()}
        for a in arrays
    ]


def unpack(packed: list[dict[str, Any]], like: Any) -> Any:
    """A tree with the structure and shapes of `like`, or a ValueError."""
    leaves, structure = jax.tree.flatten(like)
    restored: list[Any] = []
    for entry, leaf in zip(packed, leaves, strict=True):
        expected = _array(leaf)
        if (entry["dtype"], tuple(entry["shape"])) != (expected.dtype.str, expected.shape):
            raise ValueError("an array has another type or shape")
        array: Any = np.frombuffer(base64.b64decode(entry["base64"]), expected.dtype)
        array = array.reshape(expected.shape).copy()
        if _is_key(leaf):
            restored.append(jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf)))
        else:
            restored.append(array)
    return jax.tree.unflatten(structure, restored)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _array(leaf: Any) -> np.ndarray:
    array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def _checksum(record: dict[str, Any]) -> str:
    whole = {"format": FORMAT, "version": VERSION} | record
    canonical = json.dumps(whole, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()
