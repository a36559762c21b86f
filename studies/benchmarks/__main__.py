"""`python -m jaxrum.studies.benchmarks [NAME ...]`: each benchmark in a process of its own."""

import argparse
import importlib
import os
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

from jaxrum.studies.benchmarks import harness

# Rivals live in the `rivals` package, so every other module here is a benchmark.
NAMES = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if not module.ispkg and module.name not in ("__main__", "harness", "processes")
]


def pin_to_one_core() -> None:
    """Starts this command again: BLAS has already counted the cores, and its threads would spin
    on the one that is left, making NumPy up to 20 times slower than it is."""
    if hasattr(os, "sched_setaffinity") and len(cores := sorted(os.sched_getaffinity(0))) > 1:
        # For a job that wants more, and starts processes of its own.
        os.environ["JAXRUM_BENCHMARK_CORES"] = ",".join(map(str, cores))
        os.sched_setaffinity(0, cores[-1:])
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def run_here(name: str, *, cpu_time: bool) -> None:
    pin_to_one_core()
    module = importlib.import_module(f"{__package__}.{name}")
    harness.report(module.jobs(), time.process_time if cpu_time else time.perf_counter)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time jaxrum against its rivals, on one core.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine with other work")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark called {', '.join(sorted(unknown))}")
    if len(arguments.names) == 1:
        run_here(arguments.names[0], cpu_time=arguments.cpu_time)
        return
    failed = []
    for name in arguments.names or NAMES:
        print(f"\n== {name}", flush=True)
        command = [sys.executable, "-m", str(__package__), name]
        if subprocess.run(command + ["--cpu-time"] * arguments.cpu_time, check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
