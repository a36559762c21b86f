"""Two items: the random walk against its envelopes, and the test that follows from it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import jaxrum
from jaxrum.report import Plot, Section, Table, curves, style
from jaxrum.studies import Options, stored
from jaxrum.studies.nowak import common
from jaxrum.study import read_summary

# ln ln t is positive from 3, and passes 1 at 16.
FIRST_STEP, STEPS, DRIFT = 16, 100_000, 0.05
GAPS = (1, 0.1, 0.01, 1e-3, 1e-4, 1e-5)
TESTS = {"LIL test": "lil-test", "union bound": "successive-elimination"}
_SHOWN_WALKS = 12


def envelopes(t: np.ndarray) -> dict[str, np.ndarray]:
    """For a sum of t steps of unit variance."""
    return {
        "√(2t ln ln t)": np.sqrt(2 * t * np.log(np.log(t))),
        f"finite LIL, δ = {common.DELTA:g}": t * np.asarray(jaxrum.radii.lil(t, common.DELTA, 1)),
    }


def _path(out: Path, options: Options) -> Path:
    return out / f"walks-{common.runs(options)}.json"


def _walks(options: Options) -> dict[str, Any]:
    generator, walks = np.random.default_rng(options.seed), common.runs(options)
    limits = envelopes(np.arange(FIRST_STEP, STEPS + 1))
    steps = np.unique(np.geomspace(FIRST_STEP, STEPS, 500).round().astype(int))
    crossings, shown = dict.fromkeys(limits, 0), []
    for number in range(walks):
        walk = generator.standard_normal(STEPS).cumsum()
        for name, limit in limits.items():
            crossings[name] += bool((walk[FIRST_STEP - 1 :] > limit).any())
        if number < _SHOWN_WALKS:
            shown.append(walk[steps - 1].round(2).tolist())
    return {"walks": walks, "crossings": crossings, "steps": steps.tolist(), "shown": shown}


def run(out: Path, options: Options) -> None:
    stored(_path(out, options), lambda: _walks(options))
    shared = {"means": [[gap, 0] for gap in GAPS], "delta": common.DELTA, "growth": common.GROWTH}
    grids = [shared | {"label": label, "algorithm": spec} for label, spec in TESTS.items()]
    common.store(out, "two-items", grids, options)


def sections(out: Path, options: Options) -> list[Section]:
    record = stored(_path(out, options))
    crossings = pd.DataFrame(
        {"envelope": name, "walks": record["walks"], "crossed": count}
        | {"share, 95%": tuple(stats.binomtest(count, record["walks"]).proportion_ci())}
        for name, count in record["crossings"].items()
    )
    rows = read_summary(out / "two-items")
    rows["gap"] = [float(means.split(",")[0]) for means in rows["means"]]
    rows["cost"], rows["cost_se"] = (
        rows[y] * rows["gap"] ** 2 for y in ("mean_rounds", "mean_rounds_se")
    )
    costs = rows.pivot(index="gap", columns="label", values="cost")
    rise = costs.iloc[0] / costs.iloc[-1]
    blocks: list[str | Table | Plot] = [
        Plot(
            "walk",
            _figure(np.array(record["steps"]), np.array(record["shown"])),
            "Sums of steps of unit variance, over √t. The test stops at the finite envelope.",
        ),
        Table(
            "envelope_crossings",
            crossings,
            f"Walks without drift that rose above each envelope between steps {FIRST_STEP} and "
            f"{STEPS:,}. The slides' envelope holds only in the limit, so it is no stopping rule.",
            headline=True,
        ),
        f"As the gap Δ narrows from {GAPS[0]:g} to {GAPS[-1]:g}, the ratings times Δ² grow by a "
        f"factor of {rise['LIL test']:.2f} under the LIL test, where the slides have log log Δ⁻², "
        f"and by {rise['union bound']:.2f} under the union bound, where they have log Δ⁻². "
        + common.BATCHES,
        Plot(
            "two-items",
            curves(rows, "gap", "cost", series="label", x_label="Δ", y_label="mean ratings × Δ²"),
        ),
        common.cost_table("two_items", rows, ["label", "gap"], "Every cell."),
    ]
    return [Section("Two items and the law of the iterated logarithm", blocks)]


@style()
def _figure(steps: np.ndarray, walks: np.ndarray) -> Figure:
    figure = Figure(figsize=(6.5, 3.6))
    axes, root = figure.subplots(), np.sqrt(steps)
    lines = axes.plot(steps, (walks[1:] / root).T, color="0.6", linewidth=0.6)
    lines[0].set_label("no drift")
    axes.plot(steps, (walks[0] + DRIFT * steps) / root, label=f"drift {DRIFT:g}")
    for name, envelope in envelopes(steps).items():
        axes.plot(steps, envelope / root, linestyle="--", label=name)
    axes.set(xscale="log", xlabel="steps t", ylabel="sum / √t", ylim=(-4, 10))
    figure.legend(loc="outside upper center", ncols=4)
    return figure
