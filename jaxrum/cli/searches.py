"""The flags and the output that `minar` and `fit-c` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaxrum._util.errors import JaxrumError
from jaxrum.cli.options import count_option
from jaxrum.cli.output import print_json

Noise = Annotated[str, typer.Option(help="Such as 'gamma(shape=2)', or your own module:Class.")]
Seed = Annotated[
    int | None, count_option("Search the Monte Carlo estimate, with this seed, not the quadrature.")
]
Draws = Annotated[int | None, count_option("Monte Carlo draws for each z. [default: 1024]")]
Steps = Annotated[int | None, count_option("The optimiser's steps, if it has not converged.")]
Plot = Annotated[Path | None, typer.Option(help="Draw the result to this .png, .pdf or .svg.")]


def search_settings(seed: int | None, draws: int | None, steps: int | None) -> dict[str, Any]:
    if draws is not None and seed is None:
        raise JaxrumError("--draws is for the Monte Carlo estimate: give a --seed too")
    return {"key": seed, "steps": steps} | ({} if draws is None else {"draws": draws})


def show(noise: str, found: Any, seed: int | None, plot: Path | None, json: bool) -> None:
    if json:
        print_json({"noise": noise, **found.to_dict(), "seed": seed})
    else:
        print(found)
    if plot is not None:
        from jaxrum import theory
        from jaxrum._util import plotting

        plotting.save(theory.plot_search(noise, found), plot)
