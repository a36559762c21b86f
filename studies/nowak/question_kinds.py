"""What each kind of question costs, on one random utility model."""

from pathlib import Path

from jaxrum.report import Plot, Section, Table, curves
from jaxrum.studies import Options
from jaxrum.studies.nowak import common
from jaxrum.study import read_summary

MODEL = {"utilities": "b1", "noise": "normal", "delta": common.DELTA}
# With ε on the gap, only the best item is a success for Seq-PB too.
SEQ_PB = {"algorithm": "seq-pb", "k": [2, 8], "epsilon": 0.2}
BUDGETS = {"from": 100, "to": 100_000, "points": 25}
STOPPING = {
    "successive elimination": ("ratings", "successive-elimination"),
    "lil'UCB": ("ratings", "lil-ucb"),
    "lil'UCB, heuristic": ("ratings", "lil-ucb(heuristic=True)"),
    "Borda reduction": ("duels", "borda(rating_algorithm='successive-elimination')"),
    "Sparse Borda": ("duels", "sparse-borda(sparsity=1, multiplier=2)"),
}


def run(out: Path, options: Options) -> None:
    grids = [
        MODEL | {"label": label, "questions": kind, "algorithm": spec, "growth": common.GROWTH}
        for label, (kind, spec) in STOPPING.items()
    ]
    choices = MODEL | SEQ_PB | {"questions": "choices", "label": "Seq-PB"}
    common.store(out, "questions", [*grids, choices], options)
    common.store(out, "budgets", [choices | {"budget": BUDGETS, "schedule": "equal"}], options)


def sections(out: Path, options: Options) -> list[Section]:
    rows, budgets = read_summary(out / "questions"), read_summary(out / "budgets")
    rows["question"] = [
        f"best of {k:.0f}" if kind == "choices" else kind.removesuffix("s")
        for kind, k in zip(rows["questions"], rows["k"], strict=True)
    ]
    cost = rows.set_index("label")["mean_rounds"]
    enough = budgets[[low >= 1 - common.DELTA for low, _ in budgets["success_interval"]]]
    least = [f"{budget:,} for k = {k}" for k, budget in enough.groupby("k")["budget"].min().items()]
    caption = "The rounds to find the best of b1's 8 items, under standard normal noise."
    blocks: list[str | Table | Plot] = [
        "A rating is an item's utility plus noise; a duel or a choice reveals only the highest of "
        f"such scores. {common.BATCHES}",
        common.cost_table("questions", rows, ["question", "label"], caption, headline=True),
        "Under one rule, successive elimination, it takes "
        f"{cost['Borda reduction'] / cost['successive elimination']:.2f} duels to do the work of "
        "one rating. The other rows differ also in the slack of each proof. Without its "
        "guarantee, and with equal rounds a group, the least budget tried at which Seq-PB's "
        f"success is confidently above {1 - common.DELTA:g} is {' and '.join(least) or 'none'}.",
        Plot("budgets", curves(budgets, "budget", series="k")),
    ]
    return [Section("What each kind of question costs", blocks)]
