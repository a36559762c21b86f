"""`jaxrum fit`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxrum._util.errors import JaxrumError, JaxrumWarning
from jaxrum.cli import options, runtime
from jaxrum.cli.options import count_option
from jaxrum.cli.output import JsonFlag, print_json


def command(
    file: Annotated[Path, typer.Argument(help="PrefLib, CSV, TSV, Excel or Parquet.")],
    noise: Annotated[str, typer.Option(help="Such as normal or 'gamma(shape=2)'.")] = "gumbel",
    prior: Annotated[
        float | None, typer.Option(help="A normal prior's standard deviation, for sparse data.")
    ] = None,
    unlisted: options.Unlisted = None,
    ties: Annotated[
        str | None, typer.Option(help="Rankings: breslow or stop. Battles: half or drop.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also compare noises on held-out data.")
    ] = False,
    seed: Annotated[int, count_option("The seed of --compare's folds.")] = 0,
    save: Annotated[Path | None, typer.Option(help="Write the model, for --model.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw to a .png, .pdf or .svg.")] = None,
    top: Annotated[int, count_option("How many items to print and draw.")] = 20,
    format: options.Format = None,
    columns: options.Columns = None,
    levels: options.Levels = None,
    ignore: options.Ignore = None,
    zero: options.Zero = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    json: JsonFlag = False,
) -> None:
    """Estimate the items' utilities from rankings, choices, battles, a matrix or ratings."""
    for output in (save, plot):
        if output and output.exists() and file.exists() and output.samefile(file):
            raise JaxrumError(f"{output} is the data file: write the result to another path")
    runtime.start_jax()

    from jaxrum import data
    from jaxrum._util import checks
    from jaxrum.data.noise_comparison import USUAL_NOISES

    top = checks.whole("top", top)
    records = data.read(
        file, format=format, columns=columns, levels=levels, ignore=ignore,
        zero=zero, decimal=decimal, encoding=encoding,
    )  # fmt: skip
    conventions: dict[str, Any] = {"unlisted": unlisted, "ties": ties, "prior": prior}
    with warnings.catch_warnings():
        if not json:  # the text holds them
            warnings.simplefilter("ignore", JaxrumWarning)
        result = data.fit(records, noise, **conventions)
    if not json:
        print(result._text(top), flush=True)
    if save:
        result.save(save)
    if plot:
        result.plot(plot, top=top)
    record = result.to_dict()
    if compare:
        comparison = data.compare_noises(records, (*USUAL_NOISES, noise), key=seed, **conventions)
        record["comparison"] = comparison.to_dict()
        if not json:
            print(f"\n{comparison}")
    if json:
        print_json(record)
