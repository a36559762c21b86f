"""How jaxrum scales: with cores, to its largest sizes, and over many shapes; and how it stops."""

import json
import signal
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from jaxrum.studies.benchmarks import processes
from jaxrum.studies.benchmarks.harness import Job, Output, require

_CHILD = """
import json, time
from jaxrum import RUM, Race, Relay, SeqPB, simulate
from jaxrum.studies.benchmarks.harness import peak_megabytes
{warm_up}
began = time.perf_counter()
result = {work}
seconds, successes = time.perf_counter() - began, int(result.success.sum())
print(json.dumps(dict(seconds=seconds, peak=peak_megabytes(), successes=successes)))
"""
_MANY_SHAPES = """
import jaxrum
from jaxrum.studies.benchmarks.harness import peak_megabytes
for number in range(400):
    n, k = 9 + number // 8, 2 + number % 8
    jaxrum.simulate(0, jaxrum.SeqPB(k, 0.2, 0.1, c=0.25), jaxrum.RUM(f"b1(n={n})"), 10)
    if number % 100 == 99:
        mappings = len(open("/proc/self/maps").readlines())
        print(f"  after {number + 1} shapes: {peak_megabytes():,.0f} MB, {mappings:,} mappings")
"""
_INTERRUPTED = """
import warnings, jaxrum
warnings.simplefilter("ignore")
def run(runs, **cap):
    jaxrum.simulate(0, jaxrum.{algorithm}, jaxrum.RUM("b1(n={n})"), runs, "{engine}")
run(2, {short})
print(flush=True)
try:
    run(10_000)
except KeyboardInterrupt:
    print(flush=True)
"""


def _child(cores: list[int], warm_up: str, work: str, cache: str) -> dict[str, Any]:
    script = _CHILD.format(warm_up=warm_up, work=work)
    return json.loads(processes.timed("-c", script, cache=cache, on=cores)[0])


def _two_cores(engine: str, runs: int, cache: str) -> Job:
    call = f"simulate(0, SeqPB(25, 0.1, 0.1, 0.25, budget=6000), RUM('geo'), {runs}, {engine!r})"

    def on(count: int) -> Output:
        measured = _child(processes.cores()[:count], call, call, cache)
        return Output(runs, measured["successes"], measured["seconds"])

    return Job(
        f"Seq-PB on geo, {engine}",
        "run",
        {"two cores": lambda: on(2), "one core": lambda: on(1)},
        lambda two, one: require(two == one, "the runs depend on the cores"),
        repeats=3,
    )


def _sizes(cache: str) -> None:
    print("On b1's pattern under Gumbel noise, on one core")
    seq_pb = "SeqPB({}, 0.2, 0.1, 0.25)"
    for algorithm, n, runs in [
        (seq_pb.format(4), 8, 10**7),
        (seq_pb.format(2), 10**5, 20),
        (seq_pb.format(100), 10**5, 20),
        ("Relay(4, 0.2, 0.1)", 10**5, 2),
    ]:
        call = f"simulate(0, {algorithm}, RUM('b1(n={n})'), {{}})"
        measured = _child(processes.cores()[:1], call.format(runs), call.format(runs), cache)
        each = measured["seconds"] / (n * runs) * 1e9
        print(f"  {algorithm}, n = {n:,}: {each:,.0f} ns an item a run, {measured['peak']:,.0f} MB")


def _interruptions(cache: str) -> None:
    print("From Ctrl-C to the stop, five seconds into a long job")
    for algorithm, n, engine, short in [
        ("Race(4, 0.2, 0.1, **cap)", 2000, "counts", "max_rounds=1000"),
        ("SeqPB(4, 0.02, 0.1, **cap)", 8, "scan", "budget=100"),
        ("RUCB(**{'budget': 10**7} | cap)", 8, "scan", "budget=100"),
    ]:
        script = _INTERRUPTED.format(algorithm=algorithm, n=n, engine=engine, short=short)
        with processes.start("-c", script, cache=cache) as process:
            assert process.stdout is not None
            process.stdout.readline()
            time.sleep(5)
            process.send_signal(signal.SIGINT)
            began = time.perf_counter()
            require(process.stdout.readline(), "the job ended in another way")
            print(
                f"  {algorithm.partition('(')[0]}, n = {n:,}: {time.perf_counter() - began:.2f} s"
            )


def jobs() -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as cache:
        if len(processes.cores()) > 1:
            yield _two_cores("scan", 30_000, cache)
            yield _two_cores("counts", 400_000, cache)
        _sizes(cache)
        _interruptions(cache)
    print("A sweep over 400 shapes in one process", flush=True)
    print(processes.timed("-c", _MANY_SHAPES)[0], end="")
