"""Figure 3: rounds against the length m of the ranking, by the schedule and as measured."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxrum
from jaxrum.report import Plot, Section, Table, curves
from jaxrum.studies import Options
from jaxrum.studies.paper import budgets, claims
from jaxrum.studies.paper.budgets import SPLITS, Search
from jaxrum.studies.paper.claims import Claim, Part

# Appendix B.2's constants.
PAPER_C = {"gumbel": 0.25, "normal": 1 / 3, "uniform": 0.5, "exponential": 0.25}

_K, _EPSILON = 25, 0.1
_LENGTHS, _ALL_LENGTHS = (1, 2, 7, 25), (1, 2, 3, 5, 7, 10, 15, 25)
# Every round of a ranking is drawn, and the printed proportions need about ten times the rounds.
_SHARES = {"printed": 0.03, "equal": 0.1}
_M_LABEL = "m, the items ranked in a round"


def searches(options: Options) -> list[Search]:
    lengths = _ALL_LENGTHS if options.full else _LENGTHS
    return [
        Search("geo", jaxrum.RUM("geo", noise), _K, _EPSILON, PAPER_C[noise], m, split)._replace(
            share=_SHARES[split] if m > 1 else 1.0
        )
        for noise, m, split in itertools.product(PAPER_C, lengths, SPLITS)
    ]


def report(out: Path, options: Options) -> Part:
    scheduled, measured = _scheduled(), budgets.read(searches(options), out, options)
    powers = _powers(measured)
    first_point = "The crosses at m = 1 are Algorithm 1, which has its own constant and rule."
    blocks: list[str | Table | Plot] = [
        Plot(
            "figure-3-schedule",
            _figure(scheduled.assign(schedule="printed"), "rounds of the schedule"),
            "Algorithm 2's schedule on geo, with k = 25 and ε = δ = 0.1. Nothing is simulated: it "
            "is 1/m by construction. Gumbel's curve lies under exponential's, which has the same "
            f"c. {first_point}",
        ),
        Plot(
            "figure-3-measured",
            _figure(measured, "least budget for 90% success"),
            "The least budget that reaches 90% success, with 95% intervals, for two ways to share "
            f"it among the phases. The dotted lines fall as 1/m. {first_point}",
        ),
        Table("figure-3-powers", powers, "The power p in least budget ∝ m^p, from m = 2 to 25."),
        Table("figure-3", budgets.shown(measured, ["noise", "m"]), "The measured points."),
    ]
    judged = [_schedule_claim(scheduled), *(_measured_claim(powers, split) for split in SPLITS)]
    return Part([Section("Figure 3", blocks)], judged)


def _scheduled() -> pd.DataFrame:
    n = len(jaxrum.instances.geo())
    rounds = [
        (noise, m, jaxrum.SeqPB(_K, _EPSILON, budgets.DELTA, c, m).phases(n).rounds)
        for (noise, c), m in itertools.product(PAPER_C.items(), range(1, _K + 1))
    ]
    rows = pd.DataFrame(rounds, columns=["noise", "m", "rounds"])
    return rows.assign(rounds_interval=[(total, total) for total in rows["rounds"]])


def _figure(rows: pd.DataFrame, y_label: str) -> Figure:
    rows = rows.assign(split=rows["schedule"].map(SPLITS))
    figure = curves(
        rows[rows["m"] > 1],
        "m",
        "rounds",
        series="noise",
        panels="split",
        interval="rounds_interval",
        log_x=True,
        log_y=True,
        x_label=_M_LABEL,
        y_label=y_label,
    )
    for axes, (_, panel) in zip(figure.axes, rows.groupby("split", sort=False), strict=True):
        colours = dict.fromkeys(
            line.get_color() for line in axes.get_lines() if line.get_linestyle() == "-"
        )
        for colour, (_, curve) in zip(colours, panel.groupby("noise", sort=False), strict=True):
            winner, pair = (curve[curve["m"] == m].iloc[0] for m in (1, 2))
            axes.plot(1, winner["rounds"], "x", color=colour, ms=6)
            axes.plot([1, 1], winner["rounds_interval"], color=colour, lw=0.9)
            axes.plot([2, _K], pair["rounds"] * 2 / np.array([2, _K]), ":", color=colour, lw=0.9)
        axes.set_xticks([1, 2, 5, 10, _K], ["1", "2", "5", "10", str(_K)])
        axes.set_xticks([], minor=True)
    return figure


def _powers(measured: pd.DataFrame) -> pd.DataFrame:
    by_curve = measured[measured["m"] > 1].groupby(["schedule", "noise"], sort=False)
    rows = [(*curve, *claims.power(rows, "m")) for curve, rows in by_curve]
    return pd.DataFrame(rows, columns=["split", "noise", "power", "90% interval"])


def _schedule_claim(scheduled: pd.DataFrame) -> Claim:
    powers = _powers(scheduled.assign(schedule="printed"))
    return Claim(
        "Theorem 7",
        "Algorithm 2's schedule is O(1/m)",
        f"Its power of m is {claims.spread(powers['power'])}, by construction",
        claims.at_most(powers["90% interval"], claims.SLACK - 1),
    )


def _measured_claim(powers: pd.DataFrame, split: str) -> Claim:
    own = powers[powers["split"] == split]
    limit = claims.SLACK - 1
    slower = own["noise"][own["90% interval"].str[0] > limit]
    return Claim(
        "Figure 3",
        f"The rounds needed on geo fall as 1/m, with {SPLITS[split]}",
        f"From m = 2 to {_K} the power of m is {claims.spread(own['power'])}"
        + (f", shown to be above −{-limit} for {', '.join(slower)}" if len(slower) else ""),
        claims.at_most(own["90% interval"], limit),
    )
