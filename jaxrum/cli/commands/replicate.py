"""`jaxrum replicate`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxrum.cli import options, runtime
from jaxrum.cli.commands.report import publish
from jaxrum.cli.options import count_option
from jaxrum.cli.output import JsonFlag


def command(
    name: Annotated[
        str, typer.Argument(help="paper, nowak (ratings and duels), league, robustness or slack.")
    ] = "paper",
    out: Annotated[
        Path | None, typer.Option(help="The folder to fill or resume. [default: results/NAME]")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Add the slow studies.")] = False,
    runs: Annotated[int | None, count_option("Runs in a cell; slow cells get a share.")] = None,
    seed: options.Seed = 0,
    data: Annotated[Path | None, typer.Option(help="nowak's MSLR preference matrix.")] = None,
    json: JsonFlag = False,
) -> None:
    """Replicate published experiments, with a report. Run it again to resume."""
    runtime.start_jax()

    from jaxrum.report.replication import replicate

    out = out or Path("results", name)
    publish(replicate(name, out, full=full, runs=runs, seed=seed, data=data), out, json=json)
