"""Ratings and duels a second, against NumPy vectorised over runs and against two peers.

The peers need old libraries, so they run in the environment ``.venv-peers`` of the current folder::

    python3.11 -m venv .venv-peers
    .venv-peers/bin/pip install duelpy==1.0.0 numpy==1.23.5 scipy==1.10.1

banditpylib is not on PyPI: add protobuf==3.20.3, absl-py and pandas==1.5.3, and install a clone of
github.com/Alanthink/banditpylib with ``--no-deps``. A peer that is missing is skipped. Neither's
answers are compared with jaxrum's: duelpy's are mostly wrong, and banditpylib has other parameters.
"""

import functools
import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import jaxrum
from jaxrum.studies.benchmarks.harness import Job, Output, require, same_distribution
from jaxrum.studies.benchmarks.rivals import bandits_numpy, bandits_peers

DELTA, DEFAULT_GROWTH = 0.1, 0.02
PEERS_PYTHON = Path(".venv-peers/bin/python")

Contenders = dict[str, Callable[[], Output]]


def peer(package: str, instance: np.ndarray, rule: str = "") -> Contenders:
    """The peer as a contender, or none if it is not installed."""
    probe = [str(PEERS_PYTHON), "-c", f"import {package}"]
    if not PEERS_PYTHON.exists() or subprocess.run(probe, capture_output=True).returncode:
        print(f"{package} is skipped, since {PEERS_PYTHON} cannot import it: see {__file__}")
        return {}
    arguments = [rule or package, str(DELTA), json.dumps(instance.tolist())]

    def time_it() -> Output:
        command = [str(PEERS_PYTHON), bandits_peers.__file__, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        rounds, seconds = map(float, done.stdout.split())
        return Output(rounds, seconds=seconds)

    return {package: time_it}


def both_forms(
    name: str,
    algorithm: Callable[..., jaxrum.Algorithm],
    model: Any,
    rival: Callable[..., np.ndarray],
    peers: Contenders,
    runs: int,
) -> Iterator[Job]:
    def ours(growth: float) -> Output:
        result = jaxrum.simulate(0, algorithm(growth=growth), model, runs, progress=False)
        require(result.finished.all(), "a run is unfinished")
        return Output(result.rounds.sum(), result.rounds)

    def theirs(growth: float, *, compared: bool = True) -> Output:
        rounds = rival(growth=growth, runs=runs)
        return Output(rounds.sum(), rounds if compared else None)

    batched: Contenders = {
        "jaxrum": lambda: ours(DEFAULT_GROWTH),
        "NumPy, same batches": lambda: theirs(DEFAULT_GROWTH),
        "NumPy, one at a time": lambda: theirs(0, compared=False),
    }
    single: Contenders = {"jaxrum": lambda: ours(0), "NumPy, one at a time": lambda: theirs(0)}
    for form, contenders in (("default batches", batched), ("one at a time", single)):
        yield Job(
            f"{name}, {form}", "round", contenders | peers, same_distribution, form, repeats=2
        )


def jobs() -> Iterator[Job]:
    ratings = jaxrum.Ratings([0.8] + [0.5] * 9, "bernoulli")
    duels = jaxrum.Duels("p1(n=6, epsilon=0.25)")
    duelpy = peer("duelpy", duels.matrix)

    def reduction(**settings: Any) -> jaxrum.Algorithm:
        return jaxrum.Borda(jaxrum.SuccessiveElimination(DELTA, **settings))

    yield from both_forms(
        "lil'UCB on 10 Bernoulli items",
        functools.partial(jaxrum.LilUCB, DELTA),
        ratings,
        functools.partial(bandits_numpy.lil_ucb, ratings.means, DELTA),
        peer("banditpylib", ratings.means),
        runs=1024,
    )
    yield from both_forms(
        "Borda with successive elimination on P1",
        reduction,
        duels,
        functools.partial(bandits_numpy.successive_elimination, duels.borda_scores, DELTA),
        duelpy,
        runs=1024,
    )
    yield from both_forms(
        "Sparse Borda on P1",
        functools.partial(jaxrum.SparseBorda, DELTA, 1, multiplier=0.5),
        duels,
        functools.partial(bandits_numpy.sparse_borda, duels.matrix, DELTA, 1, 0.5),
        duelpy,
        runs=512,
    )
