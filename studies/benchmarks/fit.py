"""The Plackett-Luce fit against choix, on 10^6 observations of 100 items; and how it scales.

Each side starts from its own form of the data, in memory. Each jaxrum timing is the first fit of a
fresh process with no compilation cache, and includes standard errors. Choix's quickest
maximum-likelihood method is iterative Luce spectral ranking, which is slow enough to time once.
"""

import functools
import json
import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxrum.studies.benchmarks.harness import Job, Output, require

ITEMS, OBSERVATIONS = 100, 10**6
SIZES = (250_000, 10**6, 4 * 10**6)


def draw_orders(observations: int, k: int, items: int = ITEMS) -> np.ndarray:
    """Random subsets of k items, in a Plackett-Luce order. JAX is left unstarted."""
    generator = np.random.default_rng(0)
    utilities = generator.normal(size=items) / (1 + (items > ITEMS))
    subsets = generator.integers(items, size=(observations * 5 // 4, k))
    subsets = subsets[(np.diff(np.sort(subsets)) > 0).all(axis=1)][:observations]
    scores = utilities[subsets] + generator.gumbel(size=subsets.shape)
    return np.take_along_axis(subsets, np.argsort(-scores), axis=1)


def fit(orders: np.ndarray, m: int) -> Output:
    from jaxrum import data

    return Output(len(orders), data.fit(data.Comparisons.from_orders(orders, m=m)).utilities)


def first_fit(k: int, m: int) -> Output:
    environment = os.environ | {"JAXRUM_CACHE_DIR": ""}
    command = [sys.executable, "-m", __name__, str(k), str(m)]
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    return Output(OBSERVATIONS, *json.loads(done.stdout))


def timed_once(
    method: Callable[..., np.ndarray], prepare: Callable[[], Any]
) -> Callable[[], Output]:
    @functools.cache
    def contender() -> Output:
        prepared = prepare()
        began = time.process_time()
        utilities = method(ITEMS, prepared)
        return Output(OBSERVATIONS, utilities, time.process_time() - began)

    return contender


def same_utilities(ours: Any, theirs: Any) -> None:
    difference = np.abs(np.asarray(ours) - (theirs - theirs.mean())).max()
    require(difference < 1e-6, f"the utilities differ by {difference:.2g}")


def jobs() -> Iterator[Job]:
    import choix

    fives, pairs = draw_orders(OBSERVATIONS, 5), draw_orders(OBSERVATIONS, 2)

    def counted_then_dense() -> Output:
        wins = np.bincount(pairs[:, 0] * ITEMS + pairs[:, 1], minlength=ITEMS**2)
        return Output(
            OBSERVATIONS, choix.ilsr_pairwise_dense(wins.reshape(ITEMS, -1).astype(float))
        )

    def choices() -> list[tuple[int, list[int]]]:
        return [(order[0], order[1:]) for order in fives.tolist()]

    duels = {
        "choix ilsr_pairwise": timed_once(choix.ilsr_pairwise, pairs.tolist),
        "NumPy count, choix dense": counted_then_dense,
        "jaxrum, compiled": functools.partial(fit, pairs, 1),
    }
    tasks: dict[str, tuple[int, int, dict[str, Any]]] = {
        "rankings of 5": (5, 5, {"choix ilsr": timed_once(choix.ilsr_rankings, fives.tolist)}),
        "winners of 5": (5, 1, {"choix ilsr": timed_once(choix.ilsr_top1, choices)}),
        "duels": (2, 1, duels),
    }
    for name, (k, m, rivals) in tasks.items():
        contenders = {"jaxrum, with compilation": functools.partial(first_fit, k, m)} | rivals
        yield Job(f"10^6 {name}", "observation", contenders, same_utilities, repeats=1)
    yield from _scaling()
    yield from _many_items()


def _scaling() -> Iterator[Job]:
    orders = draw_orders(SIZES[-1], 5)
    fits = {f"{size:,}": functools.partial(_unchecked_fit, orders[:size]) for size in SIZES}
    yield Job("rankings of 5, by their number", "observation", {**fits}, same_utilities, repeats=1)
    print("peak memory that the fit allocates, for one observation")
    for name, call in fits.items():
        tracemalloc.start()
        observations = call().work
        print(f"  {name:<26}{tracemalloc.get_traced_memory()[1] / observations:>8.0f} bytes")
        tracemalloc.stop()


def _many_items() -> Iterator[Job]:
    """100 duels an item. The dense step, which gives every standard error, is asked for last."""
    from jaxrum import data

    def fitted(n: int, dense: bool = False) -> Output:
        found = data.fit(records[n])
        return Output(100 * n, found.standard_errors[:0] if dense else None)

    records = {n: data.Comparisons.from_orders(draw_orders(100 * n, 2, n)) for n in (2500, 10_000)}
    fits = {f"{n:,} items": functools.partial(fitted, n) for n in records}
    yield Job("duels, by the number of items", "duel", {**fits}, same_utilities, repeats=3)
    dense = {"10,000 items, every error": functools.partial(fitted, 10_000, True)}
    yield Job("the dense step", "duel", {**dense}, same_utilities, repeats=1)


def _unchecked_fit(orders: np.ndarray) -> Output:
    return fit(orders, 5)._replace(sample=None)


def _time_the_first_fit(k: int, m: int) -> None:
    from jaxrum.data import fit as _  # noqa: F401 (neither side's imports are timed)

    orders = draw_orders(OBSERVATIONS, k)
    began = time.process_time()
    utilities = fit(orders, m).sample
    print(json.dumps([utilities.tolist(), time.process_time() - began]))


if __name__ == "__main__":
    _time_the_first_fit(*map(int, sys.argv[1:]))
