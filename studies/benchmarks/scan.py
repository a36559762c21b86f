"""The `scan` engine against NumPy, Numba and the cost of its random bits alone."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from jaxrum import RUM, Feedback, Query, engines
from jaxrum._random.bits import Stream
from jaxrum._util.compiling import compiled
from jaxrum._util.precision import float64, widen
from jaxrum.protocol.algorithm import Workload
from jaxrum.studies.benchmarks.harness import FALSE_ALARM_RATE, Job, Output, require
from jaxrum.studies.benchmarks.rivals import numba_rounds, numpy_rounds

NOISES = ("gumbel", "normal", "uniform", "exponential")
SIZES = (4, 25, 50)
_DRAWS = {False: 4 * 10**7, True: 10**7}
_ROWS = 1024
_KEYS = np.random.default_rng(0).integers(0, 2**32, (_ROWS, 2), np.uint32)


@compiled
def _answer(engine: engines.Engine, keys: Any, query: Query) -> Any:
    return engine.answer(keys, query)


@compiled
def _bits(keys: Any, slabs: Any) -> Any:
    def add(slab: Any, total: Any) -> Any:
        rounds = 32 * slab.astype(jnp.int32) + jnp.arange(32, dtype=jnp.int32)[:, None]
        a, b, c, d = Stream(keys, rounds).words()
        return total ^ a ^ b ^ c ^ d

    return jax.lax.fori_loop(0, slabs, add, jnp.zeros((32, _ROWS), jnp.uint32))


def _floor(draws: int) -> Output:
    slabs = draws // (4 * 32 * _ROWS)
    jax.block_until_ready(_bits(_KEYS, slabs))
    return Output(slabs * 4 * 32 * _ROWS)


def _same_rates(ours: tuple[np.ndarray, int], theirs: tuple[np.ndarray, int]) -> None:
    """Each cell of a tally is binomial in the rounds, so the two sides' shares of it are known."""
    (mine, my_rounds), (other, other_rounds) = ours, theirs
    pooled = (mine + other) / (my_rounds + other_rounds)
    variance = pooled * (1 - pooled) * my_rounds * other_rounds / (my_rounds + other_rounds)
    worst = np.max(np.abs(mine - pooled * my_rounds) / np.maximum(np.sqrt(variance), 3))
    require(worst < stats.norm.isf(FALSE_ALARM_RATE / (2 * mine.size)), f"{worst:.1f} errors apart")


def _job(noise: str, k: int, m: int) -> Job:
    utilities = np.linspace(0.8, 0.2, k)
    rounds = _DRAWS[m > 1] // k
    rows: Any = np.tile(np.arange(k), (_ROWS, 1)), np.full(_ROWS, rounds // _ROWS)
    query = Query(*rows)
    with float64():
        engine = widen(
            engines.choose("scan", RUM(utilities, noise), Feedback.top(k, m), Workload())
        )
    plain = numpy_rounds.Rounds(utilities, noise)
    blocks = rounds // plain.block

    def output(play: Callable[[], Any], rounds: int) -> Output:
        return Output(rounds * k, (play(), rounds))

    def ours() -> np.ndarray:
        with float64():
            return np.asarray(_answer(engine, _KEYS, query)).sum(axis=0)

    def numpy() -> np.ndarray:
        return plain.pairs(blocks, m) if m > 1 else plain.wins(blocks)

    players = {"jaxrum": (ours, query.rounds.sum()), "NumPy": (numpy, blocks * plain.block)}
    if m == 1:
        even = rounds // 2048 * 1024
        for name in ("looping", "vectorised"):
            wins = getattr(numba_rounds, name)(utilities, noise)
            players[f"Numba, {name}"] = functools.partial(wins, even), even
    contenders: dict[str, Callable[[], Output]] = {
        name: functools.partial(output, *player) for name, player in players.items()
    }
    contenders["the bits alone"] = functools.partial(_floor, rounds * k)
    group = "scan, winner" if m == 1 else "scan, top half"
    return Job(f"{group}, {noise}, k = {k}", "item's draw", contenders, _same_rates, group)


def jobs() -> Iterator[Job]:
    for ranked in (False, True):
        for noise in NOISES:
            for k in SIZES:
                yield _job(noise, k, k // 2 if ranked else 1)
