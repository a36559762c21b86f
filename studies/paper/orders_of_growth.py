"""Rounds against n, k and ε, on the instance of the paper's lower bound."""

from pathlib import Path

import pandas as pd

import jaxrum
from jaxrum import theory
from jaxrum.report import Plot, Section, Table, curves
from jaxrum.studies import Options
from jaxrum.studies.paper import budgets, claims
from jaxrum.studies.paper.budgets import DELTA, SPLITS, Search
from jaxrum.studies.paper.claims import Claim, Part
from jaxrum.studies.paper.figure_3 import PAPER_C

_C = PAPER_C["gumbel"]
_CENTRE = {"n": 64, "k": 4, "epsilon": 0.1}
_SWEEPS = {
    "n": (16, 64, 256, 1024),
    "k": (2, 4, 8, 16, 32),
    "epsilon": (0.2, 0.1, 0.05, 0.02, 0.01),
}
# What each sweep is drawn against, and Theorem 4's order in it, as a power and in words.
_ORDERS = {"n": ("n", 1, "O(n)"), "k": ("k", 0, "O(log k)"), "epsilon": ("1/ε", 2, "O(1/ε²)")}
_SCHEDULE, _BOUND = "Seq-PB's schedule", "lower bound"


def searches() -> list[Search]:
    return [search for swept in _SWEEPS for search in _sweep(swept)]


def _sweep(swept: str) -> list[Search]:
    points = [_CENTRE | {swept: value} for value in _SWEEPS[swept]]
    return [
        Search("hard", theory.hard_instance(int(n), epsilon), int(k), epsilon, _C, 1, split)
        for n, k, epsilon in (point.values() for point in points)
        for split in SPLITS
    ]


def report(out: Path, options: Options) -> Part:
    sweeps = {swept: _with_bounds(budgets.read(_sweep(swept), out, options)) for swept in _SWEEPS}
    blocks: list[str | Table | Plot] = [
        "Utilities (1, 1 − ε, …, 1 − ε) with Gumbel noise and winner feedback, about n = 64, k = 4 "
        "and ε = 0.1. The lower bound is Theorem 6's, on any algorithm that errs at most δ = 0.1 "
        "on every instance. A least budget reaches 90% on this instance only."
    ]
    judged = []
    for swept, rows in sweeps.items():
        x, order, words = _ORDERS[swept]
        figure = curves(
            rows, x, "rounds", series="curve", interval="rounds_interval", log_x=True, log_y=True
        )
        blocks.append(Plot(f"scaling-{swept}", figure, f"Rounds against {x}, with 95% intervals."))
        judged += [_order_claim(rows, x, order, words, split) for split in SPLITS]
    everything = pd.concat(sweeps.values()).drop_duplicates(["n", "k", "epsilon", "curve"])
    measured = everything[~everything["curve"].isin((_SCHEDULE, _BOUND))]
    shown = budgets.shown(measured, ["n", "k", "epsilon", _BOUND, _SCHEDULE])
    blocks.append(Table("scaling", shown, "The points of these figures."))
    return Part([Section("Scaling", blocks)], [*judged, _bound_claim(measured)])


def _with_bounds(measured: pd.DataFrame) -> pd.DataFrame:
    """The least budgets, and the schedule and the lower bound as further curves."""
    points = list(measured[["n", "k", "epsilon"]].itertuples(index=False))
    measured = measured.assign(
        **{
            "1/ε": 1 / measured["epsilon"],
            "curve": "least budget, " + measured["schedule"].map(SPLITS),
            _SCHEDULE: [jaxrum.SeqPB(k, e, DELTA, _C).phases(n).rounds for n, k, e in points],
            _BOUND: [theory.lower_bound(n, e, DELTA).rounds for n, _, e in points],
        }
    )
    once = measured[measured["schedule"] == "equal"]
    schedule, bound = (
        once.assign(curve=name, rounds=once[name], rounds_interval=[(r, r) for r in once[name]])
        for name in (_SCHEDULE, _BOUND)
    )
    return pd.concat([schedule, measured, bound], ignore_index=True)


def _order_claim(rows: pd.DataFrame, x: str, order: int, words: str, split: str) -> Claim:
    scheduled, _ = claims.power(rows[rows["curve"] == _SCHEDULE], x)
    found, ends = claims.power(rows[rows["curve"].str.endswith(SPLITS[split])], x)
    return Claim(
        "Theorem 4",
        f"The rounds needed are {words}, with {SPLITS[split]}",
        f"The power of {x} is {claims.spread([found])} (90% interval {claims.spread(ends)}); "
        f"the schedule's is {claims.spread([scheduled])}",
        claims.at_most([ends], order + claims.SLACK),
    )


def _bound_claim(measured: pd.DataFrame) -> Claim:
    ratios = measured["rounds"] / measured[_BOUND]
    shares = [
        (bound / high, bound / low)
        for bound, (low, high) in zip(measured[_BOUND], measured["rounds_interval"], strict=True)
    ]
    return Claim(
        "Theorem 6",
        "Seq-PB cannot reach 90% on the hard instance in fewer rounds than the lower bound",
        f"The least budgets are {ratios.min():,.0f} to {ratios.max():,.0f} times the bound",
        claims.at_most(shares, 1.0),
    )
