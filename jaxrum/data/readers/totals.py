"""The row of totals or averages that people add under a table."""

import dataclasses

import numpy as np

from jaxrum.data.readers import values
from jaxrum.data.readers.table import Column, TextTable, key

WORDS = ("total", "totals", "sum", "grandtotal", "average", "avg", "mean")


def without_total(table: TextTable) -> TextTable:
    """An item may be called Total, so the row must also hold its columns' sums or means."""
    last = [key(part[-1].as_py()) for part in table.cells]
    if len(table) < 3 or next(filter(None, last), "") not in WORDS:
        return table
    columns = [table.column(j) for j in table.filled()]
    numeric = [column for column in columns if values.is_number(column.cell(-1))]
    if not (numeric and all(map(_sums_up, numeric))):
        return table
    return dataclasses.replace(
        table,
        cells=[part[:-1] for part in table.cells],
        numbers=table.numbers[:-1],
        widths=table.widths[:-1],
        ends_mid_line=False,
        skipped=0,
        notes=[*table.notes, f"Left out, as it sums up the rows above: {table.where(-1)}."],
        _columns={},
    )


def _sums_up(column: Column) -> bool:
    for decimal in ("point", "comma"):
        parsed = np.array([values.parse_number(label, decimal) for label in column.labels])
        above, last = parsed[column.codes[:-1]], parsed[column.codes[-1]]
        above = above[np.isfinite(above)]
        if above.size and np.isclose([above.sum(), above.mean()], last, 1e-9, 0.051).any():
            return True
    return False
