"""What a user waits for: cold starts against release 0.1.0, and second processes against JAX's."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxrum.studies.benchmarks import processes
from jaxrum.studies.benchmarks.harness import Job, Output, require

_FIRST_README = """
import jaxrum
model = jaxrum.RUM([0.8, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6], "gumbel")
print(jaxrum.simulate(0, jaxrum.SeqPB(k=4, epsilon=0.2, delta=0.1), model, runs=10_000))
print(jaxrum.simulate(0, jaxrum.Race(k=4, epsilon=0.2, delta=0.1), model, runs=2_000))
print(jaxrum.fit_c("gumbel"))
"""
_SHAPES = """
import time, jaxrum
def run(n, k):
    jaxrum.simulate(0, jaxrum.SeqPB(k, 0.2, 0.1, c=0.25), jaxrum.RUM(f"b1(n={n})"), 1000)
run(8, 4)
began = time.perf_counter()
shapes = [(9, 2), (14, 3), (20, 5), (27, 4), (33, 8), (41, 6), (52, 10), (60, 12)]
for shape in shapes:
    run(*shape)
print((time.perf_counter() - began) / len(shapes))
"""
_ADDITION = "import jax; jax.jit(lambda x: x + 1)(1.0).block_until_ready()"
_SIMULATE = "simulate --utilities b1 --noise normal --k 4 --epsilon 0.2 --delta 0.1 --runs 1000"
_IN_PYTHON = (
    "import jaxrum; "
    "print(jaxrum.simulate(0, jaxrum.SeqPB(4, 0.2, 0.1), jaxrum.RUM('b1', 'normal'), 1000))"
)


def _both_say(text: str, *printed: str) -> None:
    require(all(text in output for output in printed), f"one of them did not print {text!r}")


def _against(old: Path, name: str, arguments: list[str], says: str, repeats: int) -> Job:
    """A script that `says` nothing prints its own seconds."""

    def cold(release: Path | None) -> Output:
        printed, seconds = processes.timed(*arguments, release=release)
        return Output(1, printed, seconds if says else float(printed))

    # The harness calls each once more than it times, which a long job can do without.
    once: Any = functools.cache if not repeats else lambda function: function
    contenders = {"jaxrum": once(lambda: cold(None)), "release 0.1.0": once(lambda: cold(old))}
    return Job(name, "call", contenders, functools.partial(_both_say, says), repeats=repeats or 1)


def _second_processes(cache: str) -> Job:
    generator, battles = np.random.default_rng(0), Path(cache, "battles.csv")
    pairs = (generator.choice(list("abcde"), 2, replace=False) for _ in range(150))
    rows = (f"{a},{b},{generator.choice(['left', 'right', 'tie'])}\n" for a, b in pairs)
    battles.write_text("left,right,winner\n" + "".join(rows))

    def second(*arguments: str) -> Output:
        return Output(1, seconds=processes.timed(*arguments, cache=cache)[1])

    contenders = {
        "JAX and one addition": lambda: second("-c", _ADDITION),
        "simulate, from Python": lambda: second("-c", _IN_PYTHON),
        "jaxrum simulate": lambda: second("-m", "jaxrum", *_SIMULATE.split()),
        "jaxrum fit": lambda: second("-m", "jaxrum", "fit", str(battles)),
    }
    return Job("A second process", "process", contenders, lambda *_: None, repeats=7)


def jobs() -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as cache:
        yield _second_processes(cache)
    with processes.first_release() as old:
        yield _against(old, "0.1.0's README example, cold", ["-c", _FIRST_README], "2,134,882", 2)
        yield _against(old, "A further shape of Seq-PB", ["-c", _SHAPES], "", 0)
        replicate = ["-m", "jaxrum", "replicate", "--out", "results"]
        yield _against(old, "jaxrum replicate, cold", replicate, "Theorem 4", 0)
