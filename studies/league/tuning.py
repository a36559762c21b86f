"""Each algorithm tuned until it errs in a share δ of runs, and the cell's lower bound."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import equinox as eqx

import jaxrum
from jaxrum.studies import Options, stored
from jaxrum.studies.league.fixtures import DELTA, RACE, Instance

# A search makes several trials, so each has a share of the cell's runs, and no fewer than this.
_SHARE, _FEWEST_RUNS = 0.2, 500
_MOST_ROUNDS = 10**7
# At this caution Race assumes the true Min-AR. Its rounds are about in proportion to the caution.
_FULL_CAUTION = 1024


class BoldRace(jaxrum.Race):
    """Race has no budget, so here its `budget` is a caution, and less of it overstates Min-AR."""

    budget: int = eqx.field(default=1, kw_only=True)

    def prepare(self, problem: jaxrum.Problem) -> Any:
        assert problem.min_ar is not None
        ratio = problem.min_ar(self.epsilon).value ** math.sqrt(_FULL_CAUTION / self.budget)
        return jaxrum.Race.prepare(dataclasses.replace(self, min_ar=ratio), problem)


def read(out: Path, instance: Instance, noise: str, options: Options) -> dict[str, Any]:
    return stored(_path(out, instance, noise, options))


def run(out: Path, instance: Instance, noise: str, options: Options) -> None:
    """Tune one cell, unless it is already stored with as many runs."""
    model, runs = jaxrum.RUM(instance.name, noise), _runs(instance, options)
    stored(
        _path(out, instance, noise, options), lambda: measure(model, instance, options.seed, runs)
    )


def measure(model: jaxrum.RUM, instance: Instance, seed: int, runs: int) -> dict[str, Any]:
    k, epsilon = instance.k, instance.epsilon
    budgeted = {
        "Seq-PB, equal shares": jaxrum.SeqPB(k, epsilon, DELTA, budget=1, schedule="equal"),
        "Seq-PB, printed shares": jaxrum.SeqPB(k, epsilon, DELTA, budget=1),
        "Successive halving": jaxrum.SuccessiveHalving(k, 1),
        "Uniform subsets": jaxrum.UniformSubsets(k, 1),
    }
    tuned = {RACE: _tuned_race(model, instance, seed, runs)}
    for label, algorithm in budgeted.items():
        found = jaxrum.least_budget(
            seed, algorithm, model, 1 - DELTA, runs=runs, tolerance=epsilon, max_budget=_MOST_ROUNDS
        )
        tuned[label] = _figures(found.rounds, found.rounds_interval, found.check)
    return {"runs": runs, "lower_bound": _lower_bound(model, instance), "tuned": tuned}


def _runs(instance: Instance, options: Options) -> int:
    return max(_FEWEST_RUNS, round(_SHARE * instance.runs(options)))


def _path(out: Path, instance: Instance, noise: str, options: Options) -> Path:
    return out / "tuned" / f"{instance.name}-{noise}-{_runs(instance, options)}.json"


def _figures(rounds: float | None, interval: Any, check: Any) -> dict[str, Any]:
    errors = [1 - end for end in reversed(check.interval())]
    return {
        "rounds": rounds,
        "rounds_interval": interval,
        "error_rate": 1 - check.rate,
        "error_interval": errors,
    }


def _tuned_race(model: jaxrum.RUM, instance: Instance, seed: int, runs: int) -> dict[str, Any]:
    race = BoldRace(instance.k, instance.epsilon, DELTA)
    found = jaxrum.least_budget(
        seed, race, model, 1 - DELTA, runs=runs, max_budget=2 * _FULL_CAUTION
    )
    if found.rounds is None or found.rounds_interval is None:
        return _figures(None, None, found.check)
    middle, low, high = (
        jaxrum.simulate(
            seed, dataclasses.replace(race, budget=caution), model, runs, first_run=10**9
        )
        for caution in (found.rounds, *found.rounds_interval)
    )
    interval = [
        low.mean_rounds - 2 * low.mean_rounds_se,
        high.mean_rounds + 2 * high.mean_rounds_se,
    ]
    return _figures(middle.mean_rounds, interval, found.check)


def _lower_bound(model: jaxrum.RUM, instance: Instance) -> dict[str, Any] | None:
    try:
        bound = jaxrum.theory.instance_lower_bound(model, instance.k, instance.epsilon, DELTA)
    except jaxrum.JaxrumError:  # the weaker bound is 0 for this noise
        return None
    return {"rounds": float(bound.rounds), "method": bound.method}
