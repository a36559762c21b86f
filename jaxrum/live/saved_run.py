"""A live run as a file: versioned JSON with a checksum. Reading one executes nothing.

Version 1 listed the arrays by position, and kept no answers. Version 2 names the arrays, and adds
the log and the panel.
"""

import base64
import re
from typing import Any

import jax
import numpy as np

from jaxrum._util import files
from jaxrum._util.errors import JaxrumError
from jaxrum.algorithms import catalogue
from jaxrum.live.progress import Progress
from jaxrum.live.questions import Answered
from jaxrum.live.standing import Standing
from jaxrum.protocol.algorithm import Algorithm

FORMAT = files.Format("jaxrum-live", 2, 1, "use an unedited file that LiveRun.save wrote")


def pack(standing: Standing) -> dict[str, Any]:
    """Each array is kept as its little-endian bytes, which hold every bit of a float."""
    (state, query, *counters), tally, answered = standing
    arrays = [
        {"name": name, "dtype": a.dtype.str, "shape": a.shape}
        | {"base64": base64.b64encode(a.tobytes()).decode()}
        for name, a in _named((state, query, tally)).items()
    ]
    return {
        "progress": dict(zip(Progress._fields[2:], counters, strict=True)),
        "answered": {"below": answered.front, "also": sorted(answered.early)},
        "arrays": arrays,
    }


def unpack(record: dict[str, Any], like: Standing) -> Standing:
    """What `pack` was given, which must have the shapes of `like`, or a ValueError."""
    tree = like.progress.state, like.progress.query, like.tally
    named, packed = _named(tree), record["arrays"]
    if (by_name := {entry.get("name"): entry for entry in packed}).keys() == named.keys():
        packed = [by_name[name] for name in named]
    leaves, structure = jax.tree.flatten(tree)
    restored: list[Any] = []
    for entry, leaf, expected in zip(packed, leaves, named.values(), strict=True):
        if (entry["dtype"], tuple(entry["shape"])) != (expected.dtype.str, expected.shape):
            raise ValueError("an array has another type or shape")
        array: Any = np.frombuffer(base64.b64decode(entry["base64"]), expected.dtype)
        array = array.reshape(expected.shape).copy()
        if _is_key(leaf):
            array = jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
        restored.append(array)
    state, query, tally = jax.tree.unflatten(structure, restored)
    answered = Answered(record["answered"]["below"], frozenset(record["answered"]["also"]))
    return Standing(Progress(state, query, **record["progress"]), tally, answered)


def algorithm_of(spec: str, given: Algorithm | None) -> Algorithm:
    """The built-in algorithm that a file names, or the user's own if it is the same one."""
    if given is None:
        # Only `module:Class` imports anything, and a backslash could spell the colon.
        if ":" in spec or "\\" in spec:
            raise JaxrumError(
                f"the run uses {spec}, and a file is never allowed to import code: "
                "pass the algorithm, as LiveRun.load(path, algorithm)"
            )
        return catalogue.build(spec, {})
    # A class may have moved, say from a notebook to a module.
    modules = re.compile(r"[\w.]+:")
    if not isinstance(given, Algorithm) or modules.sub("", given.spec) != modules.sub("", spec):
        raise JaxrumError(f"the run began with {spec}, not {getattr(given, 'spec', given)}")
    return given


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _named(tree: Any) -> dict[str, np.ndarray]:
    def as_array(leaf: Any) -> np.ndarray:
        array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        return array.astype(array.dtype.newbyteorder("<"), copy=False)

    return {jax.tree_util.keystr(p): as_array(leaf) for p, leaf in jax.tree.leaves_with_path(tree)}
