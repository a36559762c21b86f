"""`jaxrum study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxrum._util.errors import JaxrumError
from jaxrum.cli import options, runtime
from jaxrum.cli.commands.report import publish, show
from jaxrum.cli.options import count_option
from jaxrum.cli.output import JsonFlag, print_json

if TYPE_CHECKING:
    import pandas as pd


def command(
    file: Annotated[Path, typer.Argument(help="The study, in TOML.")],
    out: Annotated[Path | None, typer.Option(help="The folder to fill, resume or extend.")] = None,
    runs: Annotated[int | None, count_option("Replaces the file's runs.")] = None,
    seed: Annotated[int | None, count_option("Replaces the file's seed.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    revise: Annotated[
        bool, typer.Option("--revise", help="Replace results that this study lacks.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the cells, with time and disk; run nothing.")
    ] = False,
    threads: options.Threads = None,
    json: JsonFlag = False,
) -> None:
    """Run a grid of experiments into a folder, with a report. Run it again to resume."""
    if out is None and not dry_run:
        raise JaxrumError("give the folder for the results with --out, or use --dry-run")
    runtime.start_jax()

    from jaxrum.study import Study

    study = Study.load(file, seed=seed, runs=runs)
    if dry_run or out is None:
        _print_estimate(study.dry_run(out, revise=revise), json=json)
        return
    summary = study.run(out, scheduler=scheduler, revise=revise, threads=threads)

    from jaxrum.report import of_study

    publish(of_study(out), out, json=json, more={"cells": summary.to_dict("records")})


def _print_estimate(cells: "pd.DataFrame", *, json: bool) -> None:
    from rich.filesize import decimal

    from jaxrum._util.display import duration
    from jaxrum.report import Table

    totals = {name: cells[name].sum() for name in ("runs", "stored_runs", "seconds", "bytes")}
    unknown = int(cells["seconds"].isna().sum())
    if json:
        print_json(totals | {"cells_of_unknown_time": unknown, "cells": cells.to_dict("records")})
        return
    shown = cells.drop(columns=["bytes", "exact", "seconds"]).assign(
        engine=cells["engine"].where(cells["exact"], cells["engine"] + " (approximate)"),
        time=cells["seconds"].map(duration, na_action="ignore"),
    )
    show(Table("cells", shown), most=None)
    print(
        f"{len(cells):,} cells and {totals['runs']:,} runs, of which {totals['stored_runs']:,} are "
        f"stored. Roughly {duration(totals['seconds'])} here, plus some seconds to compile each "
        f"shape, and {decimal(int(totals['bytes']))} on disk, plus the report."
    )
    if unknown:
        print(
            f"That time leaves out {unknown:,} cells whose runs stop on their data. To time them, "
            "run the study with --runs 1000 first; those runs are kept."
        )
