"""Tables with a row for each item in each situation: choices and rankings."""

import numpy as np
from numpy.typing import NDArray

from jaxrum.data.readers import orders, roles, values
from jaxrum.data.readers.table import Column, ReadingOptions, TextTable
from jaxrum.data.records import Comparisons, Floats, Ints, listing


def read_choices(table: TextTable, options: ReadingOptions) -> Comparisons:
    """Situation, item, chosen: a flag, or the name of the item chosen."""
    found, situation, counts = _situations(table, options, "choices", "chosen")
    offered = table.column(found["item"][0])
    items, codes = values.item_codes(table, [offered])
    chosen = _chosen(table, table.column(found["chosen"][0]), offered)
    times = np.bincount(situation, chosen)
    if (times != 1).any():
        rows = np.flatnonzero(situation == situation[(times != 1)[situation].argmax()])
        name = listing(table.column(j).cell(rows[0]) for j in found["situation"])
        picks = rows[chosen[rows]]
        if not picks.size:
            cut = ": is the file cut short?" if rows[-1] == len(table) - 1 else ""
            raise table.error(rows[0], f"nothing is chosen in situation {name}{cut}")
        raise table.error(
            picks[1],
            f"situation {name} has a second choice, after the one on {table.where(picks[0])}; "
            "if several columns identify a situation, name each: --columns situation=A,situation=B",
        )
    sizes = np.bincount(situation)
    last = situation[-1]
    if len(sizes) > 10 and sizes[last] < np.delete(sizes, last).min() == sizes.max():
        table.notes.append("The last situation has fewer items than all others: is it cut short?")
    rank, row = (~chosen).astype(int), np.arange(len(table))
    return orders.assemble(
        table, "choices", items, counts,
        order=situation, item=codes[:, 0], rank=rank, row=row, shown=True,
    )  # fmt: skip


def read_rankings(table: TextTable, options: ReadingOptions) -> Comparisons:
    """Situation, item, rank. A blank rank puts an item that was shown below the ranked ones."""
    found, situation, counts = _situations(table, options, "rankings", "rank")
    items, codes = values.item_codes(table, [table.column(found["item"][0])])
    rank = values.numbers(table, table.column(found["rank"][0]), options)
    row = np.arange(len(table))
    if orders.zero_is_unranked(table, situation, rank, row, options):
        row = row[rank != 0]
    blank = np.isnan(rank)
    if blank.any():
        table.notes.append(
            f"Items with a blank rank ({blank.sum():,}) count as shown, below those with a rank."
        )
    rank = np.where(blank, np.inf, rank)
    return orders.assemble(
        table, "rankings", items, counts,
        order=situation[row], item=codes[row, 0], rank=rank[row], row=row, shown=bool(blank.any()),
    )  # fmt: skip


def _situations(
    table: TextTable, options: ReadingOptions, format: str, outcome: str
) -> tuple[roles.Roles, Ints, Floats]:
    """The columns, each row's situation, and how often each situation was seen."""
    found = roles.assign(table, options, ("situation", "item", outcome), "count")
    if "situation" not in options.columns:
        # A column that differs on every row numbers the rows, not the situations.
        repeating = [j for j in found["situation"] if len(table.column(j).labels) < len(table)]
        found["situation"] = repeating or found["situation"]
    roles.settle(table, found, format)
    situation = np.zeros(len(table), dtype=np.int64)
    for column in map(table.column, found["situation"]):
        if (blank := column.among([""])).any():
            raise table.error(int(blank.argmax()), f"{column.name!r} is blank")
        situation = np.unique(situation * len(table) + column.codes, return_inverse=True)[1]
    by_row = values.counts(table, roles.one(found, "count"), options)
    counts = by_row[np.unique(situation, return_index=True)[1]]
    if (differs := by_row != counts[situation]).any():
        raise table.error(
            int(differs.argmax()),
            f"{table.names[found['count'][0]]!r} changes within a situation; "
            "ignore the column if it does not say how often the situation was seen",
        )
    return found, situation, counts


def _chosen(table: TextTable, column: Column, offered: Column) -> NDArray[np.bool_]:
    index = {name: code for code, name in enumerate(offered.labels)}
    named = np.array([index.get(label, -1) for label in column.labels])[column.codes]
    if (named >= 0).sum() <= column.among(values.YES + values.NO).sum():
        return values.flags(table, column)
    if (named < 0).any():
        row = int((named < 0).argmax())
        raise table.error(row, f"{listing([column.cell(row)])} is chosen, but is never offered")
    return named == offered.codes
