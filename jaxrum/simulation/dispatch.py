"""Sharing a driver's runs among threads. A lane whose run has stopped takes the next one."""

import functools
import math
import operator
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrum._util import devices, threads
from jaxrum._util.precision import float64
from jaxrum._util.programs import Effort, program, rehearse
from jaxrum.simulation import step
from jaxrum.simulation.driver import Driver
from jaxrum.simulation.step import Status

# A thread takes about this much work at a time, so that progress shows.
_SECONDS_A_CHUNK = 2.0
# A job shorter than this is not worth a second thread.
_SECONDS_FOR_THREADS = 0.01

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each step's
# buffers go back to the system, and a third of the time is spent on page faults.
_HEAP_BYTES = 31 * 2**20

_merge = program(Effort.RISING)(step.select)


def chunk_size(runs: int, lanes: int, workers: int, seconds_a_run: float | None) -> int:
    """How many runs a thread has in hand. Every thread gets the same number of equal chunks."""
    most = min(lanes, max(1, int(_SECONDS_A_CHUNK / seconds_a_run))) if seconds_a_run else lanes
    return math.ceil(runs / (workers * math.ceil(runs / (most * workers))))


def run(
    driver: Driver,
    key: NDArray[np.uint32],
    runs: range,
    *,
    seconds_a_run: float | None = None,
    most_threads: int | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> dict[str, Any]:
    """`Driver.outcomes` for these runs, as NumPy arrays."""
    np.empty(_HEAP_BYTES, np.uint8)
    places: list[Any] = [jax.default_device.value]
    if not devices.on_cpu() and places == [None]:
        places = jax.local_devices()
    elif most_threads != 1 and devices.on_cpu():
        usable = threads.usable_cores()
        cores = min(usable, most_threads or usable)
        if cores > 1:
            with float64():
                rehearse(Driver.call_every_stage, driver, key, cores=cores)
        is_short = (seconds_a_run or 1) * len(runs) < _SECONDS_FOR_THREADS
        places *= 1 if is_short and len(runs) <= driver.width else cores
    places = places[: min(len(runs), most_threads or len(runs))]
    chunk = chunk_size(len(runs), driver.width, len(places), seconds_a_run)
    job = _Job(driver, key, runs, chunk, advance)
    threads.run_together([functools.partial(job.work, place) for place in places])
    return job.outcomes


class _Job:
    def __init__(
        self, driver: Driver, key: Any, runs: range, chunk: int, advance: Callable[[int], object]
    ) -> None:
        self._driver, self._key, self._runs, self._chunk = driver, key, runs, chunk
        self._advance, self._lock, self._started = advance, threading.Lock(), 0
        self.outcomes: Any = None

    def work(self, device: Any) -> None:
        with float64(), jax.default_device(device):
            driver = jax.device_put(self._driver)
            held = np.full(driver.width, -1)  # each lane's run, counted from the job's first
            lanes: Any = None
            while True:
                free = np.flatnonzero(held[: self._chunk] < 0)
                claimed = self._claim(len(free))
                if not claimed and len(free) == self._chunk:
                    return
                if claimed:
                    starts = np.zeros(driver.width, bool)
                    starts[free[: len(claimed)]] = True
                    held[starts] = np.arange(claimed.start, claimed.stop)
                    fresh = driver.begin(self._key, self._runs.start + held, starts)
                    lanes = fresh if len(free) == self._chunk else _merge(starts, fresh, lanes)
                # Starting runs costs a pass over all lanes, so wait until a quarter are free.
                is_last = self._started == len(self._runs)
                lanes = driver.advance(lanes, 0 if is_last else 3 * np.sum(held >= 0) // 4)
                outcomes = jax.tree.map(np.asarray, driver.outcomes(lanes))
                ended = np.flatnonzero((held >= 0) & (outcomes["status"] != Status.RUNNING))
                self._store(held[ended], jax.tree.map(operator.itemgetter(ended), outcomes))
                held[ended] = -1

    def _claim(self, most: int) -> range:
        with self._lock:
            claimed = range(self._started, min(self._started + most, len(self._runs)))
            self._started = claimed.stop
        return claimed

    def _store(self, numbers: NDArray[np.int64], outcomes: Any) -> None:
        with self._lock:
            if self.outcomes is None:
                count = len(self._runs)
                self.outcomes = jax.tree.map(
                    lambda x: np.empty((count, *x.shape[1:]), x.dtype), outcomes
                )
            self._advance(len(numbers))
        jax.tree.map(lambda whole, part: whole.__setitem__(numbers, part), self.outcomes, outcomes)
