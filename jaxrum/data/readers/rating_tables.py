"""Ratings: a row for each one, or a row for each item with a count for each level."""

import numpy as np

from jaxrum._util.errors import JaxrumError
from jaxrum.data.readers import ranks, roles, values
from jaxrum.data.readers.table import Column, ReadingOptions, TextTable
from jaxrum.data.records import Floats, Ints, RatingCounts, listing


def read_ratings(table: TextTable, options: ReadingOptions) -> RatingCounts:
    """Item and rating, higher being better. A blank rating is left out."""
    if "rating" not in roles.candidates(table.names, options) and "item" not in options.columns:
        return _read_grid(table, options)
    found = roles.assign(table, options, ("item", "rating"), "count")
    roles.settle(table, found, "ratings (higher is better)")
    items, codes = values.item_codes(table, [table.column(found["item"][0])])
    column = table.column(found["rating"][0])
    marks = _levels(table, column, options) if options.levels else None
    marks = values.numbers(table, column, options) if marks is None else marks
    counts = values.counts(table, roles.one(found, "count"), options)
    if (blank := np.isnan(marks)).any():
        table.notes.append(
            f"Left out, as they have no rating: {blank.sum():,} of the rows, "
            f"the first at {table.where(int(blank.argmax()))}."
        )
    return _merged(table, items, codes[:, 0], marks, np.where(blank, 0.0, counts))


def _read_grid(table: TextTable, options: ReadingOptions) -> RatingCounts:
    """A row for each judge, and a column of marks for each item."""
    found, columns = ranks.number_columns(table, options)
    if len(columns) < 2:
        raise JaxrumError("name the columns of the ratings, as in --columns item=NAME,rating=NAME")
    items = ranks.column_items(table, columns)
    roles.settle(table, found, f"ratings (higher is better) of {listing(items)}", columns)
    marks = np.stack([values.numbers(table, table.column(j), options) for j in columns], axis=1)
    row, item = np.nonzero(~np.isnan(marks))
    counts = values.counts(table, roles.one(found, "count"), options)
    return _merged(table, items, item, marks[row, item], counts[row])


def read_rating_counts(table: TextTable, options: ReadingOptions) -> RatingCounts:
    """A column for each level of the scale. Rows are items, named by a column or numbered."""
    for level in options.levels:
        table.find(level)
    scale = roles.scale(table.names, options)
    if not scale:
        raise JaxrumError("cannot tell which columns count ratings: give the levels, worst first")
    found = roles.assign(table, options, (), "item count")
    worth = ", ".join(f"{table.names[j]!r} = {value:g}" for j, value in scale.items())
    roles.settle(table, found, f"rating counts ({worth})", list(scale))
    counts = np.stack([values.counts(table, j, options, blank=True) for j in scale], axis=1)
    if "count" in found:
        stated = values.counts(table, found["count"][0], options)
        if (wrong := stated != counts.sum(axis=1)).any():
            row = int(wrong.argmax())
            raise table.error(
                row,
                f"the levels add up to {counts[row].sum():,.0f}, but "
                f"{table.names[found['count'][0]]!r} says {stated[row]:,.0f}; "
                "ignore that column if it is not their total",
            )
    names = list(map(str, range(len(table))))
    if "item" in found:
        column = table.column(found["item"][0])
        names = [column.cell(row) or number for row, number in enumerate(names)]
    items = values.kept_apart(names, table.notes)
    rated = np.repeat(np.arange(len(table)), len(scale))
    return _merged(table, items, rated, np.tile(list(scale.values()), len(table)), counts.ravel())


def _levels(table: TextTable, column: Column, options: ReadingOptions) -> Floats:
    worth = dict.fromkeys(values.MISSING, np.nan)
    worth |= {level.casefold(): value for value, level in enumerate(options.levels, 1)}
    marks = np.array([worth.get(x.casefold(), np.inf) for x in column.labels], float)[column.codes]
    if np.isinf(marks).any():
        row = int(np.isinf(marks).argmax())
        raise table.error(
            row, f"{listing([column.cell(row)])} is not among the levels {listing(options.levels)}"
        )
    return marks


def _merged(
    table: TextTable, items: tuple[str, ...], rated: Ints, marks: Floats, counts: Floats
) -> RatingCounts:
    """One row for each item and value, without the items that nobody rated."""
    rated, marks, counts = rated[counts > 0], marks[counts > 0], counts[counts > 0]
    kept, rated = np.unique(rated, return_inverse=True)
    if len(kept) < len(items):
        unrated = [items[i] for i in np.setdiff1d(np.arange(len(items)), kept)]
        table.notes.append(f"Left out, as nobody rated them: {listing(unrated)}.")
    levels, level = np.unique(marks, return_inverse=True)
    cell, merged = np.unique(rated * len(levels) + level, return_inverse=True)
    rated, level = np.divmod(cell, max(len(levels), 1))
    totals = np.bincount(merged, counts).astype(float)
    names = tuple(items[i] for i in kept)
    return RatingCounts(names, rated, levels[level], totals, tuple(table.notes))
