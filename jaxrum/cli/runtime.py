"""Process-wide JAX settings, which the command may choose and the library may not."""

import contextlib
import os
import sys
from pathlib import Path

import platformdirs


def usable_cores() -> int:
    """The cores that this process may run on, which a cluster's scheduler may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start_jax() -> None:
    """Give JAX a device for each core and a compilation cache, unless the user has chosen."""
    # Last, so that a user's `module:Class` is found here but can shadow no library.
    if "" not in sys.path:
        sys.path.append("")

    import jax

    from jaxrum._util import memo

    chosen = jax.config.values
    if chosen["jax_num_cpu_devices"] < 0 and "device_count" not in os.getenv("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):  # JAX was already started by an embedding program
            jax.config.update("jax_num_cpu_devices", usable_cores())
    if chosen["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):  # a read-only home costs only speed
            cache = platformdirs.user_cache_dir("jaxrum", ensure_exists=True)
            jax.config.update("jax_compilation_cache_dir", cache)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    cache = jax.config.values["jax_compilation_cache_dir"]
    if cache and "://" not in cache and chosen["jax_enable_compilation_cache"]:
        memo.keep_in(Path(cache, "jaxrum"))
