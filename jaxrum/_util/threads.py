"""Sharing work among the cores, and stopping it on Ctrl-C."""

import concurrent.futures
import contextvars
import threading
from collections.abc import Callable, Sequence

_stop: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("stop", default=None)


class _Stopped(Exception):
    """Another thread failed, or the user interrupted."""


def usable_cores() -> int:
    """Those that the process's affinity and its container's CPU quota allow."""
    import loky

    return loky.cpu_count()


def run_together(tasks: Sequence[Callable[[], None]]) -> None:
    """Run each task on a thread. An error or Ctrl-C stops the others at their next program."""
    if len(tasks) == 1:
        tasks[0]()
        return
    stop = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(
        len(tasks), initializer=lambda: _stop.set(stop)
    ) as pool:
        try:
            for future in concurrent.futures.as_completed(map(pool.submit, tasks)):
                future.result()
        finally:
            stop.set()


def stop_if_asked() -> None:
    if (stop := _stop.get()) and stop.is_set():
        raise _Stopped
