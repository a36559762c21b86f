"""Non-adaptive, adaptive and lil'UCB against n."""

from pathlib import Path

import jaxrum
from jaxrum.report import Plot, Section, Table, curves
from jaxrum.studies import Options
from jaxrum.studies.nowak import common

SIZES = (8, 24, 72, 216, 648)
# Each algorithm's spec, the complexity sum that the slides give it, and that sum's order here.
ALGORITHMS = {
    "non-adaptive": ("non-adaptive", "non_adaptive", "n² log n"),
    "successive elimination": ("successive-elimination", "adaptive", "n log n"),
    "lil'UCB": ("lil-ucb", "lil", "n log log n"),
    "lil'UCB, heuristic": ("lil-ucb(heuristic=True)", "lil", "n log log n"),
}


def run(out: Path, options: Options) -> None:
    def grids(n: int) -> list[common.Grid]:
        shared = {"means": "close_pair", "n": n, "delta": common.DELTA, "growth": common.GROWTH}
        shared["runs"] = common.runs(options, cost=max(1, n // 20))
        return [
            shared | {"label": label, "algorithm": spec} for label, (spec, *_) in ALGORITHMS.items()
        ]

    common.store_by_size(out, "ratings", grids, SIZES, options)


def sections(out: Path, options: Options) -> list[Section]:
    rows = common.read_by_size(out, "ratings", options)
    sums = [
        jaxrum.theory.complexity_sums(jaxrum.Ratings(f"close_pair(n={n})"), common.DELTA)
        for n in rows["n"]
    ]
    pairs = zip(sums, rows["label"], strict=True)
    rows["predicted"] = [getattr(each, ALGORITHMS[label][1]) for each, label in pairs]
    rows["order"] = [ALGORITHMS[label][2] for label in rows["label"]]
    gaps = [each.gaps for each in sums]
    scaled = rows.assign(cost=rows["mean_rounds"] / gaps, cost_se=rows["mean_rounds_se"] / gaps)
    scaled = scaled[scaled["label"] != "non-adaptive"]
    costs = scaled.pivot(index="n", columns="label", values="cost")
    adaptive, lil = (costs[label].to_numpy() for label in ("successive elimination", "lil'UCB"))
    blocks: list[str | Table | Plot] = [
        "Ratings are Gaussian with unit variance. The runner-up is 1/√n below the best item, and "
        f"the others are 0.6 below it. {common.BATCHES}",
        Plot(
            "ratings-against-n",
            curves(rows, "n", "mean_rounds", series="label", y_label="mean ratings"),
        ),
        common.exponent_table("rating_exponents", common.exponents(rows, ["label"]), "Ratings"),
        "Is the log n factor necessary? From the least n to the greatest, the cost for each unit "
        f"of Σ(2σ/Δ)² changes by {adaptive[-1] / adaptive[0] - 1:+.0%} for successive elimination, "
        f"and by {lil[-1] / lil[0] - 1:+.0%} for lil'UCB. At the greatest n, lil'UCB with the "
        f"parameters of its theorem takes {lil[-1] / adaptive[-1]:.1f} times as many ratings as "
        "successive elimination. At these sizes ln n is small beside each radius's other "
        "logarithms, so dropping it shows little. The two-item test below shows the effect.",
        Plot(
            "ratings-per-unit",
            curves(scaled, "n", "cost", series="label", y_label="mean ratings / Σ(2σ/Δ)²"),
        ),
        common.cost_table("ratings", rows, ["label", "n"], "Every cell."),
    ]
    return [Section("Adaptive against non-adaptive", blocks)]
