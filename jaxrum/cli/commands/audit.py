"""`jaxrum audit`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxrum.cli import runtime
from jaxrum.cli.output import JsonFlag, print_json


def command(
    plot: Annotated[
        Path | None, typer.Option(help="Draw the paper's Figure 1 to this .png, .pdf or .svg.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Recompute the constants and claims of Saha and Gopalan's paper."""
    runtime.start_jax()

    from jaxrum import theory

    if plot is not None:
        from jaxrum._util import plotting

        plotting.save(theory.figure_1(), plot)
    findings = theory.audit()
    if json:
        print_json({"findings": [finding.to_dict() for finding in findings]})
    else:
        print(*findings, sep="\n\n")
