"""`jaxrum simulate`."""

from typing import Annotated

import typer

from jaxrum.cli import options, runtime
from jaxrum.cli.options import Text, count_option
from jaxrum.cli.output import JsonFlag, print_json

Number = float | None
Count = int | None


def command(
    utilities: options.Utilities = None,
    n: options.Size = None,
    noise: options.NoiseSpec = None,
    ranking: options.Ranking = None,
    questions: Annotated[Text, typer.Option(help="To ask for choices, ratings or duels.")] = None,
    means: Annotated[Text, typer.Option(help="Mean ratings: an instance, or numbers.")] = None,
    distribution: Annotated[Text, typer.Option(help="Of ratings: gaussian or bernoulli.")] = None,
    scale: Annotated[Number, typer.Option(help="Of Gaussian ratings. [default: 1]")] = None,
    matrix: Annotated[Text, typer.Option(help="Duels: p1 or p2, as in 'p1(n=20)'.")] = None,
    model: options.SavedModel = None,
    replay: options.Replay = None,
    unlisted: options.Unlisted = None,
    ties: options.ReplayTies = None,
    format: options.Format = None,
    columns: options.Columns = None,
    levels: options.Levels = None,
    ignore: options.Ignore = None,
    zero: options.Zero = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    algorithm: Annotated[
        str, typer.Option(help="A name, a spec such as 'race(m=2)', or your own module:Class.")
    ] = "seq-pb",
    k: Annotated[Count, count_option("How many items a round shows.")] = None,
    epsilon: Annotated[Number, typer.Option(help="The gap that counts as a failure.")] = None,
    delta: Annotated[Number, typer.Option(help="The chance of failure allowed.")] = None,
    m: Annotated[Count, count_option("How many items a round ranks. [default: 1]")] = None,
    c: Annotated[Number, typer.Option(help="Seq-PB's constant. [default: the noise's]")] = None,
    budget: Annotated[Count, count_option("Play at most this many rounds a run.")] = None,
    schedule: Annotated[Text, typer.Option(help="Seq-PB's: printed, proof or equal.")] = None,
    min_ar: Annotated[Number, typer.Option(help="Race's B(ε). [default: the noise's]")] = None,
    max_rounds: Annotated[Count, count_option("Leave a run unfinished at this many.")] = None,
    sigma: Annotated[Number, typer.Option(help="The σ to assume. [default: the model's]")] = None,
    sparsity: Annotated[Count, count_option("Sparse Borda's number of telling duels.")] = None,
    rating_algorithm: Annotated[Text, typer.Option(help="The one that borda wraps.")] = None,
    engine: Annotated[str, typer.Option(help="auto, scan, counts or clt.")] = "auto",
    tolerance: Annotated[Number, typer.Option(help="Judge success at this gap, not ε.")] = None,
    runs: options.Runs = 10_000,
    seed: options.Seed = 0,
    lost_phase: Annotated[
        bool, typer.Option("--lost-phase", help="Count where the best item was lost.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the engine and the schedule; run nothing.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Run one algorithm many times on one model."""
    settings = dict(locals())
    for not_a_setting in ("runs", "seed", "lost_phase", "dry_run", "json"):
        del settings[not_a_setting]
    runtime.start_jax()

    import numpy as np

    from jaxrum.algorithms.knockout import Knockout
    from jaxrum.study.settings import build_experiment

    experiment = build_experiment(settings, lost_phase=lost_phase)
    if dry_run:
        record = {"algorithm": experiment.algorithm.spec, "engine": experiment.engine}
        text = str(experiment)
        details: dict[str, object] = {"exact": experiment.exact}
        if isinstance(experiment.algorithm, Knockout):
            plan = experiment.algorithm.phases(experiment.model.n)
            details |= {"rounds": plan.rounds, "phases": [p._asdict() for p in plan.phases]}
            text += f"\n\n{plan}"
    else:
        result = experiment.run(seed, runs)
        record, text, details = result.to_dict(), str(result), {"seed": seed}
        if result.lost_phase is not None:
            details["lost_phase_counts"] = np.bincount(result.lost_phase)
    if json:
        print_json(record | details)
    else:
        print(text)
