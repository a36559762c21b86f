"""Sending a driver's runs to the devices, a chunk at a time."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from jaxrum._util.compiling import compiled
from jaxrum.simulation.driver import Driver, Outcomes

# Runs for one device in one call. Fewer are asked for, as a traced count, to keep calls short.
_CAPACITY = 2**15
_SECONDS_A_CALL = 1.0
_FIRST_GUESS = 1024


def _mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), ("runs",))


@compiled
def _run_chunk(driver: Driver, key: Any, firsts: Any, counts: Any) -> tuple[Any, ...]:
    everywhere, split = PartitionSpec(), PartitionSpec("runs")
    return jax.shard_map(
        lambda driver, key, first, count: tuple(driver.run(key, first[0], count[0], _CAPACITY)),
        mesh=_mesh(),
        in_specs=(everywhere, everywhere, split, split),
        out_specs=split,
        check_vma=False,  # it rejects loops whose carry starts as a constant
    )(driver, key, firsts, counts)


def run_on_devices(
    driver: Driver,
    key: NDArray[np.uint32],
    runs: range,
    seconds_a_run: float | None,
    advance: Callable[[int], object],
) -> Outcomes:
    """The outcomes of `runs` as NumPy arrays. Call it in float64."""
    mesh = _mesh()
    driver = jax.device_put(driver, NamedSharding(mesh, PartitionSpec()))
    size = _SECONDS_A_CALL / seconds_a_run if seconds_a_run else _FIRST_GUESS
    outcomes: list[Any] = []
    done = 0
    while done < len(runs):
        chunk = min(len(runs) - done, mesh.size * int(np.clip(size, 1, _CAPACITY)))
        edges = done + np.arange(mesh.size + 1) * chunk // mesh.size
        began = time.perf_counter()
        latest = _run_chunk(driver, key, runs.start + edges[:-1], np.diff(edges))
        outcomes = outcomes or [np.empty(len(runs), part.dtype) for part in latest]
        for whole, part in zip(outcomes, jax.device_get(latest), strict=True):
            for start, stop, shard in zip(
                edges, edges[1:], np.split(part, mesh.size), strict=False
            ):
                whole[start:stop] = shard[: stop - start]
        # Never smaller: the first call includes compilation, and every call waits for its last run.
        size = max(size, size * _SECONDS_A_CALL / (time.perf_counter() - began))
        done += chunk
        advance(chunk)
    return Outcomes(*outcomes)
