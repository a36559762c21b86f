"""The unit of a study's work: some consecutive runs of one cell."""

import dataclasses
import functools
import importlib.metadata
import json
import platform
import time

import jax
import pyarrow as pa

from jaxrum.simulation.experiment import Experiment
from jaxrum.simulation.summary import Summary

_LIBRARIES = ("jaxrum", "jax", "jaxlib", "numpy", "scipy", "equinox", "pyarrow")


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    cell: str
    runs: range
    summary: Summary
    stalled: int
    seconds: float
    environment: str
    """The libraries and the device that made it, as JSON."""


def simulate_piece(
    experiment: Experiment, cell: str, seed: int, runs: range, per_run: bool
) -> tuple[Piece, pa.Table | None]:
    """The piece, and on request a row for each of its runs."""
    began = time.perf_counter()
    result = experiment.run(seed, len(runs), first_run=runs.start, progress=False)
    seconds = time.perf_counter() - began
    piece = Piece(cell, runs, result._summary, result.stalled, seconds, environment())
    if not per_run:
        return piece, None
    columns = ("item", "rounds", "success", "finished", "gap")
    return piece, pa.table({name: getattr(result, name) for name in columns})


@functools.cache
def environment() -> str:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return json.dumps(
        {
            "versions": {"python": platform.python_version()} | versions,
            "system": f"{platform.system()} {platform.machine()}",
            "device": jax.local_devices()[0].device_kind,
            "devices": jax.local_device_count(),
        }
    )
