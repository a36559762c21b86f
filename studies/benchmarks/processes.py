"""Timing other processes: this release on some cores, or release 0.1.0 from the git history."""

import contextlib
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

FIRST_RELEASE = "efc4a37"


def cores() -> list[int]:
    return [int(core) for core in os.getenv("JAXRUM_BENCHMARK_CORES", "0,1").split(",")]


def start(
    *arguments: str, cache: str, on: list[int] | None = None, release: Path | None = None
) -> subprocess.Popen[str]:
    """Python, working in the folder `cache`, which also keeps its compiled programs."""

    def free_cores() -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, on or cores())

    environment = os.environ | {"JAXRUM_CACHE_DIR": cache, "XDG_CACHE_HOME": cache}
    environment |= {"PYTHONPATH": str(release)} if release else {}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.Popen(
        [sys.executable, *arguments], env=environment, cwd=cache, preexec_fn=free_cores, text=True,
        stdout=subprocess.PIPE,
    )  # fmt: skip


def timed(
    *arguments: str, cache: str = "", on: list[int] | None = None, release: Path | None = None
) -> tuple[str, float]:
    """What it printed, and its seconds. With no `cache`, it starts from an empty one."""
    with tempfile.TemporaryDirectory() as empty:
        began = time.perf_counter()
        process = start(*arguments, cache=cache or empty, on=on, release=release)
        printed = process.communicate()[0]
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments)
        return printed, time.perf_counter() - began


@contextlib.contextmanager
def first_release() -> Iterator[Path]:
    """A folder to import release 0.1.0 from. This needs a clone with its history."""
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "jaxrum", "studies"])
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        Path(folder, "studies").rename(Path(folder, "jaxrum", "studies"))
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        yield Path(folder)
