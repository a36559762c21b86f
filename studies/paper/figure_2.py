"""Success at the paper's own schedule, and against the budget (its Figure 2)."""

import math
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from jaxrum.report import Plot, Section, Table, curves
from jaxrum.studies import Options
from jaxrum.studies.paper import budgets, claims
from jaxrum.studies.paper.claims import Claim, Part
from jaxrum.study import Study, read_summary

# Each study's file, and its share of an ordinary cell's runs.
_STUDIES = {"schedule": 1.0, "figure2": 1.0}
_SLOW_STUDIES = {"figure2-top-m": 0.05}
_FALSE_ALARM_RATE = 1e-3
_HEADINGS = {
    "utilities": "instance",
    "epsilon": "ε",
    "mean_rounds": "rounds",
    "success_rate": "success",
    "success_interval": "95% interval",
}


def studies(options: Options) -> dict[str, Study]:
    shares = _STUDIES | (_SLOW_STUDIES if options.full else {})
    return {
        name: Study.load(
            Path(__file__).with_name(f"{name}.toml"),
            seed=options.seed,
            runs=options.runs and math.ceil(share * options.runs),
        )
        for name, share in shares.items()
    }


def run(out: Path, options: Options) -> None:
    for name, study in studies(options).items():
        study.run(out / name)


def report(out: Path, options: Options) -> Part:
    scheduled, budgeted = read_summary(out / "schedule"), read_summary(out / "figure2")
    counts, scan = (budgeted[budgeted["engine"] == engine] for engine in ("counts", "scan"))
    figure = _curves(counts)
    _ring(figure, counts, scan)
    caption = (
        f"Algorithm 1: success against the budget, with {counts['runs'].max():,} runs a point and "
        "95% intervals. The curves draw whole tallies; the rings are runs that draw every round."
    )
    blocks: list[str | Table | Plot] = [
        Plot("figure-2", figure, caption),
        _agreement(counts, scan),
        _table("figure-2", budgeted, ["budget"], "The points of Algorithm 1's figure."),
    ]
    judged = [_pac_claim(scheduled), _curve_claim("Algorithm 1", counts)]
    if options.full:
        ranked = read_summary(out / "figure2-top-m")
        caption = f"Algorithm 2 at m = ⌊k/2⌋, with {ranked['runs'].max():,} runs a point."
        blocks += [
            Plot("figure-2-top-m", _curves(ranked), caption),
            _table("figure-2-top-m", ranked, ["m", "budget"], "The points of Algorithm 2's."),
        ]
        judged.append(_curve_claim("Algorithm 2", ranked))
    return Part([_schedule_section(scheduled, counts), Section("Figure 2", blocks)], judged)


def settings(out: Path, options: Options) -> Section:
    text = (
        f"Seed {options.seed}. As in the paper, k = n/2, ε is the instance's smallest gap, and c "
        f"is Appendix B.2's; δ = {budgets.DELTA}. Each study's folder, beside this page, has its "
        "summary.parquet, and jaxrum report draws it in full."
    )
    return Section("Settings", [text, options.made_with(out / "figure2")])


def _table(name: str, rows: pd.DataFrame, more: list[str], caption: str) -> Table:
    marked = rows.assign(engine=rows["engine"].where(rows["exact"], "clt (approximate)"))
    columns = ["utilities", "noise", *more, "engine", "runs", "success_rate", "success_interval"]
    headline = name == "schedule"
    return Table(name, marked[columns].rename(columns=_HEADINGS), caption, headline)


def _schedule_section(scheduled: pd.DataFrame, counts: pd.DataFrame) -> Section:
    enough = counts[counts["success_interval"].str[0] >= 1 - budgets.DELTA]
    least = enough.groupby(["utilities", "noise"], as_index=False)["budget"].min()
    both = scheduled.drop(columns="budget").merge(least, on=["utilities", "noise"])
    excess = both["mean_rounds"] / both["budget"]
    caption = "Algorithm 1 on its printed schedule, with the paper's c and δ = 0.1."
    blocks: list[str | Table] = [
        _table("schedule", scheduled, ["k", "epsilon", "c", "mean_rounds"], caption)
    ]
    if len(both):
        blocks.append(
            f"The schedule is {excess.min():,.0f} to {excess.max():,.0f} times the smallest budget "
            "in Figure 2 that is shown to reach 90%."
        )
    if unproved := int((~scheduled["guaranteed"]).sum()):
        blocks.append(
            f"In {unproved} of the {len(scheduled)} cells the paper's c is above what Theorem 4 "
            "allows (see the audit), so their success is measured but not proved."
        )
    return Section("The paper's schedule", blocks)


def _curves(rows: pd.DataFrame) -> Figure:
    return curves(rows, "budget", series="noise", panels="utilities", x_label="budget (rounds)")


def _ring(figure: Figure, counts: pd.DataFrame, scan: pd.DataFrame) -> None:
    for axes, instance in zip(figure.axes, counts["utilities"].unique(), strict=True):
        points = scan[scan["utilities"] == instance]
        if len(points):
            x, y = points["budget"], points["success_rate"]
            axes.plot(x, y, "o", mfc="none", mec="0.25", mew=0.7, ms=8, label="every round drawn")
            axes.legend(loc="lower right")


def _agreement(counts: pd.DataFrame, scan: pd.DataFrame) -> str:
    pairs = scan.merge(counts, on=["utilities", "noise", "budget"], suffixes=("", "_counts"))
    least = min(
        stats.fisher_exact([[a, runs - a], [b, runs - b]]).pvalue
        for a, b, runs in pairs[["successes", "successes_counts", "runs"]].to_numpy()
    )
    agree = least > _FALSE_ALARM_RATE / len(pairs)
    return (
        f"The two engines {'agree' if agree else 'DISAGREE'} at their {len(pairs)} shared points: "
        f"the least p-value of Fisher's test is {least:.2g}, against a threshold of "
        f"{_FALSE_ALARM_RATE / len(pairs):.1g} (false-alarm rate {_FALSE_ALARM_RATE:g})."
    )


def _pac_claim(rows: pd.DataFrame) -> Claim:
    return Claim(
        "Theorem 4",
        "On its schedule, Algorithm 1 errs at most δ = 0.1 of the time",
        f"{rows['errors'].sum():,} errors in {len(rows)} cells of {rows['runs'].max():,} runs; "
        f"every cell's 95% interval is below {rows['error_interval'].str[1].max():.2g}",
        claims.at_most(rows["error_interval"], budgets.DELTA),
    )


def _curve_claim(algorithm: str, rows: pd.DataFrame) -> Claim:
    by_curve = rows.sort_values("budget").groupby(["utilities", "noise"])
    first, last = by_curve.head(1), by_curve.tail(1)
    too_often = claims.at_most(first["success_interval"], 1 - budgets.DELTA)
    seldom = claims.at_most(last["error_interval"], budgets.DELTA)
    return Claim(
        "Figure 2",
        f"{algorithm} errs too often on few rounds, and is almost always right on enough",
        f"Success is at most {first['success_rate'].max():.3f} on each of the {len(last)} curves' "
        f"smallest budgets, and at least {last['success_rate'].min():.4f} on their largest"
        + ("" if last["exact"].all() else " (in part approximate)"),
        claims.weakest(too_often, seldom),
    )
