"""Each algorithm tuned until it errs in a share δ of runs, and the cell's lower bound."""

import itertools
import math
from pathlib import Path
from typing import Any

import jaxrum
from jaxrum.planning.crossing import CrossingSearch
from jaxrum.studies import Options, stored
from jaxrum.studies.league.fixtures import DELTA, RACE, Instance

# A search makes several trials, so each has a share of the cell's runs, and no fewer than this.
_SHARE, _FEWEST_RUNS = 0.2, 500
_MOST_ROUNDS = 10**7
# At this caution Race assumes the true Min-AR. Its rounds are about in proportion to the caution.
_FULL_CAUTION, _LEAST_CAUTION = 1024, 4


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
    """Race has no budget, so it is made bolder by overstating the noise's Min-AR."""
    k, epsilon = instance.k, instance.epsilon
    true_ratio = float(jaxrum.min_ar(model.noise, epsilon).value)
    first_runs = itertools.count(step=runs)

    def simulate(caution: int, runs: int) -> jaxrum.Result:
        ratio = true_ratio ** math.sqrt(_FULL_CAUTION / caution)
        race = jaxrum.Race(k, epsilon, DELTA, min_ar=ratio)
        return jaxrum.simulate(seed, race, model, runs, first_run=next(first_runs))

    search = CrossingSearch(
        successes=lambda caution, runs: int(simulate(caution, runs).success.sum()),
        runs_at=lambda caution: runs if caution <= 2 * _FULL_CAUTION else 0,
        trim=int,
        smallest=_LEAST_CAUTION,
        target=1 - DELTA,
    )
    found = search.run()
    if found is None:
        return _figures(None, None, max(search.trials))
    low, middle, high = (simulate(c, runs) for c in (found.low, found.check.budget, found.high))
    spread = [2 * end.mean_rounds_se for end in (low, high)]
    interval = [low.mean_rounds - spread[0], high.mean_rounds + spread[1]]
    return _figures(middle.mean_rounds, interval, found.check)


def _lower_bound(model: jaxrum.RUM, instance: Instance) -> dict[str, Any] | None:
    try:
        bound = jaxrum.theory.instance_lower_bound(model, instance.k, instance.epsilon, DELTA)
    except jaxrum.JaxrumError:  # several items are within ε of the best, or the weaker bound is 0
        return None
    return {"rounds": float(bound.rounds), "method": bound.method}
