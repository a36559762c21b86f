"""Tables with a row for each ranking, which lists its items in order."""

import collections
import dataclasses
import re

import numpy as np

from jaxrum._util.errors import JaxrumError
from jaxrum.data.readers import orders, roles, values
from jaxrum.data.readers.table import Column, ReadingOptions, TextTable
from jaxrum.data.records import Comparisons, Ints, listing

_SIGNS = re.compile(r"\s*([>=])\s*")


def read_orders(table: TextTable, options: ReadingOptions) -> Comparisons:
    """A column for each place, best first; or one column of text such as ``a > b = c``."""
    places = roles.places(table.names)
    found = roles.assign(table, options, (), "count situation" + " ranking" * (not places))
    if "ranking" in found:
        found = {role: found[role] for role in ("ranking", "count") if role in found}
        roles.settle(table, found, "orders")
        columns, ranks = _split_rankings(table, table.column(found["ranking"][0]))
    else:
        places = roles.other_columns(table, found, options, places or table.filled())
        if table.names:
            # A ranking may stop early, and then so may its row.
            full = np.full(len(table), len(table.names))
            what = f"orders (best first: {listing(table.column(j).name for j in places)})"
            roles.settle(dataclasses.replace(table, widths=full, skipped=0), found, what, places)
        else:
            table.notes.append("Read as orders with no header: each row lists items, best first.")
        columns = [table.column(j) for j in places]
        if not roles.places(table.names):
            _check_they_hold_items(table, columns)
        ranks = np.broadcast_to(np.arange(len(places)), (len(table), len(places)))
    if not columns:
        raise JaxrumError("it ranks no items")
    items, codes = values.item_codes(table, columns, blank=True)
    row, place = np.nonzero(codes >= 0)
    return orders.assemble(
        table, "rankings", items, values.counts(table, roles.one(found, "count"), options),
        order=row, item=codes[row, place], rank=ranks[row, place], row=row, shown=False,
    )  # fmt: skip


def _check_they_hold_items(table: TextTable, columns: list[Column]) -> None:
    """A column of judges or remarks shares no name with the columns of places, which share many."""
    seen = collections.Counter(label for column in columns for label in column.labels if label)
    apart = [column for column in columns if all(seen[label] < 2 for label in column.labels)]
    if len(table) > 5 and 0 < len(apart) <= len(columns) / 2:
        raise JaxrumError(
            f"nothing under {apart[0].name!r} is in any other column, so it may not hold items: "
            "add a header that calls the places first, second, third and so on"
        )


def _split_rankings(table: TextTable, column: Column) -> tuple[list[Column], Ints]:
    """A column of names for each place, and each row's ranks."""
    parts = [_SIGNS.split(label) for label in column.labels]
    if max(map(len, parts)) == 1:
        raise table.error(0, f"write the rankings under {column.name!r} as 'a > b = c'")
    ranks = np.zeros((len(parts), max(map(len, parts)) // 2 + 1), dtype=np.int64)
    for code, part in enumerate(parts):
        if len(part) > 1 and "" in part:
            raise table.error(int((column.codes == code).argmax()), "a > or = lacks an item")
        ranks[code, 1 : len(part) // 2 + 1] = np.cumsum([sign == ">" for sign in part[1::2]])
    columns = [
        column._replace(labels=[part[j] if j < len(part) else "" for part in parts])
        for j in range(0, 2 * ranks.shape[1], 2)
    ]
    return columns, ranks[column.codes]
