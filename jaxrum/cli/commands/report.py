"""`jaxrum report`, and the printing that `study` and `replicate` share with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxrum._util.tabular import printable
from jaxrum.cli.output import JsonFlag, print_json, print_table

if TYPE_CHECKING:
    from jaxrum.report import Report, Table

_ROWS_PRINTED = 60


def command(
    folder: Annotated[Path, typer.Argument(help="The folder of a study or a replication.")],
    json: JsonFlag = False,
) -> None:
    """Redraw a folder's report without simulating."""
    from jaxrum.report.replication import report_of

    publish(report_of(folder), folder, json=json)


def publish(
    report: "Report", folder: Path, *, json: bool, more: Mapping[str, Any] | None = None
) -> None:
    """Write the page, and print its main tables or, as JSON, all of them."""
    page = report.write(folder)
    if json:
        tables = {table.name: table.rows.to_dict("records") for table in report.tables}
        print_json({"title": report.title, "report": str(page), "tables": tables, **(more or {})})
        return
    for table in report.tables:
        if table.headline:
            show(table)
    print(f"Wrote {page}")


def show(table: "Table", most: int | None = _ROWS_PRINTED) -> None:
    from jaxrum.report.page import shown_rows

    if table.caption:
        print(printable(table.caption))
    rows = shown_rows(table)[:most]
    print_table(list(map(str, table.rows.columns)), rows)
    if len(rows) < len(table.rows):
        print(f"and {len(table.rows) - len(rows):,} more rows")
    print()
