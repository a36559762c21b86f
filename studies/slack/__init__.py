"""True error against promised δ, and how much shorter Seq-PB's schedule could be."""

import itertools
import math
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

import jaxrum
from jaxrum.report import Plot, Report, Section, Table, curves
from jaxrum.studies import Options, stored
from jaxrum.studies.slack import shortening

NOISES = ("gumbel", "normal", "uniform", "exponential")
# The paper's instances, with ε at the best item's lead. The last two are slow.
GAPS = {"b1": 0.2, "g1": 0.6, "geo": 0.1, "arith": 0.01}
DELTAS = (0.1, 1e-3, 1e-6, 1e-9)
_RUNS = 20_000

Cell = tuple[str, str, str, float]


def _cells(options: Options) -> list[Cell]:
    """Each has an algorithm, an instance, a noise and a δ."""
    instances = list(GAPS)[: 4 if options.full else 2]
    return [
        *itertools.product(["Seq-PB"], instances, NOISES, DELTAS[:1]),
        *itertools.product(["Seq-PB"], ["b1"], NOISES[:1], DELTAS[1:]),
        *itertools.product(["Race"], ["b1"], NOISES[: 4 if options.full else 1], DELTAS),
    ]


def _runs(options: Options) -> int:
    return max(100, options.runs or _RUNS)


def _path(out: Path, options: Options, *parts: Any) -> Path:
    return out / "errors" / f"{'-'.join(map(str, (*parts, _runs(options))))}.json"


def _measure(options: Options, name: str, instance: str, noise: str, delta: float) -> Any:
    model = jaxrum.RUM(instance, noise)
    rule = {"Seq-PB": jaxrum.SeqPB, "Race": jaxrum.Race}[name](model.n // 2, GAPS[instance], delta)
    found = jaxrum.error_probability(options.seed, rule, model, _runs(options))
    low, high = (end if math.isfinite(end) else None for end in found.log10_interval)
    return {"log10": found.log10, "low": low, "high": high} | {
        key: getattr(found, key) for key in ("reliable", "method", "notes")
    }


def run(out: Path, options: Options) -> None:
    for cell in tqdm(_cells(options), "Rare errors", unit=" cells", disable=None, leave=False):
        stored(_path(out, options, *cell), lambda cell=cell: _measure(options, *cell))
    for noise in NOISES[: 4 if options.full else 1]:
        path = _path(out, options, "shortest", noise)
        stored(path, lambda noise=noise: shortening.measure(options.seed, noise, _runs(options)))


def report(out: Path, options: Options) -> Report:
    names = "algorithm", "instance", "noise", "δ"
    rows = pd.DataFrame(
        dict(zip(names, cell, strict=True)) | stored(_path(out, options, *cell))
        for cell in _cells(options)
    )
    rows["interval"] = rows[["low", "high"]].astype(float).to_numpy().tolist()
    rows["promised"], rows["notes"] = rows["δ"].map(math.log10), rows["notes"].map(" ".join)
    headings = {"log10": "log₁₀ error", "interval": "95% interval"}
    table = rows[[*names, "log10", "interval", "reliable", "method", "notes"]]
    on_b1 = rows[(rows["instance"] == "b1") & rows["reliable"]]
    on_b1 = on_b1[(on_b1["algorithm"] == "Race") | (on_b1["noise"] == NOISES[0])]
    errors: list[str | Table | Plot] = [
        Table(
            "errors",
            table.rename(columns=headings),
            "By importance sampling, with k = n/2, ε at the best's lead, and Theorem 4's c. The "
            "intervals are approximate. Quote only the rows that are reliable.",
            headline=True,
        )
    ]
    if len(on_b1):
        figure = curves(
            on_b1, "promised", "log10", series="noise", panels="algorithm", interval="interval",
            x_label="log₁₀ of the promised δ", y_label="log₁₀ of the true error",
        )  # fmt: skip
        errors.append(Plot("slack", figure, "The reliable estimates on b1."))
    noises = NOISES[: 4 if options.full else 1]
    found = [stored(_path(out, options, "shortest", noise)) for noise in noises]
    return Report(
        "The slack in the guarantees",
        [shortening.section(found), Section("True error against promised δ", errors)],
    )
