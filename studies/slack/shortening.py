"""The shortest budget, in the printed proportions, that keeps δ on the worst instance found."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

import jaxrum
from jaxrum.report import Section, Table

N, K, EPSILON, DELTA = 8, 4, 0.2, 0.1
# The worst instance depends on the budget, so the two searches take turns.
_TURNS = 2


def measure(seed: int, noise: str, runs: int) -> dict[str, Any]:
    model = jaxrum.RUM("b1", noise)
    printed: Any = jaxrum.Experiment(jaxrum.SeqPB(K, EPSILON, DELTA), model).algorithm

    def least(model: jaxrum.RUM) -> jaxrum.LeastBudget:
        short = dataclasses.replace(printed, budget=1)
        return jaxrum.least_budget(seed, short, model, 1 - DELTA, runs=runs)

    on_b1 = found = least(model)
    for turn in range(_TURNS):
        worst = jaxrum.worst_instance(seed + turn, found.algorithm, N, noise).model
        if ((again := least(worst)).rounds or 0) > (found.rounds or 0):
            model, found = worst, again
    return {
        "noise": noise,
        "utilities": (np.sort(model.utilities)[::-1] - model.utilities.max()).round(3).tolist(),
        "printed": printed.phases(N).rounds,
        "on_b1": on_b1.rounds,
        "rounds": found.rounds,
        "rounds_interval": found.rounds_interval,
    }


def section(found: list[dict[str, Any]]) -> Section:
    rows = pd.DataFrame(
        {
            "noise": row["noise"],
            "worst utilities found": ", ".join(f"{x:g}" for x in row["utilities"]),
            "printed rounds": row["printed"],
            "least on b1": row["on_b1"],
            "least on the worst": row["rounds"],
            "times shorter": row["printed"] / row["rounds"],
            "95% interval": [row["printed"] / end for end in reversed(row["rounds_interval"])],
        }
        for row in found
    )
    caption = (
        f"Seq-PB with n = {N}, k = {K}, ε = {EPSILON:g} and δ = {DELTA:g}: the least budget, in "
        "the printed schedule's proportions, that errs at most δ. The instance comes from a search "
        "and not a proof, so another may need more."
    )
    return Section(
        "How much shorter could the schedule be?", [Table("shortest", rows, caption, True)]
    )
