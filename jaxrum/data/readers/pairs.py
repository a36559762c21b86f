"""Pairwise data: a row for each battle, or a matrix of wins."""

import numpy as np

from jaxrum._util.errors import JaxrumError
from jaxrum.data.readers import roles, totals, values
from jaxrum.data.readers.table import Column, ReadingOptions, TextTable, key
from jaxrum.data.records import COUNT_LIMIT, Comparisons, Floats, Ints, Kind, listing

_LEFT, _RIGHT, _TIE, _UNKNOWN = 0, 1, 2, -1
_OUTCOMES = {
    _LEFT: "left l a x first home h modela",
    _RIGHT: "right r b y second away modelb",
    _TIE: "tie tied draw drawn d equal both neither tiebothbad bothbad",
}
_TIE_COLUMNS = ("tie", "tied", "istie", "draw", "isdraw")
# Two probabilities rounded to two places may miss 1 by this much.
_ROUNDING = 0.0101


def read_battles(table: TextTable, options: ReadingOptions) -> Comparisons:
    """Left, right and winner, which is a side, an item or a tie; or winner and loser."""
    there = roles.candidates(table.names, options)
    sided = "loser" not in there or ("loser" not in options.columns and "left" in options.columns)
    needed = ("left", "right", "winner") if sided else ("winner", "loser")
    found = roles.assign(table, options, needed, "count")
    flagged = (
        [] if sided else [j for j, name in enumerate(table.names) if key(name) in _TIE_COLUMNS]
    )
    roles.settle(table, found, "battles", flagged[:1])
    sides = [table.column(found[role][0]) for role in needed[:2]]
    items, pairs = values.item_codes(table, sides)
    if (same := pairs[:, 0] == pairs[:, 1]).any():
        row = int(same.argmax())
        raise table.error(row, f"{items[pairs[row, 0]]!r} is listed twice, against itself")
    if sided:
        outcome = _outcomes(table, table.column(found["winner"][0]), sides, items, pairs)
    elif flagged:
        outcome = np.where(values.flags(table, table.column(flagged[0])), _TIE, _LEFT)
    else:
        outcome = np.full(len(table), _LEFT)
    pairs = np.where(outcome[:, None] == _RIGHT, pairs[:, ::-1], pairs)
    counts = values.counts(table, roles.one(found, "count"), options)
    return _as_comparisons(table, "battles", items, pairs, outcome == _TIE, counts)


def _outcomes(
    table: TextTable, winner: Column, sides: list[Column], items: tuple[str, ...], pairs: Ints
) -> Ints:
    """The whole column names either items or sides, so an item may be called ``a`` or ``tie``."""
    words = {word: outcome for outcome, listed in _OUTCOMES.items() for word in listed.split()}
    if {key(sides[0].name)[:4], key(sides[1].name)[:4]} == {"home", "away"}:
        words["a"] = _RIGHT
    words |= {key(sides[0].name): _LEFT, key(sides[1].name): _RIGHT}
    by_side = np.array([words.get(key(label), _UNKNOWN) for label in winner.labels])[winner.codes]
    index = {name: i for i, name in enumerate(items)}
    named = np.array([index.get(label, -1) for label in winner.labels])[winner.codes]
    cases = [named == pairs[:, 0], named == pairs[:, 1], by_side == _TIE]
    by_name = np.select(cases, [_LEFT, _RIGHT, _TIE], _UNKNOWN)
    valid = [reading for reading in (by_name, by_side) if (reading != _UNKNOWN).all()]
    if not valid:
        row = int(min(by_name == _UNKNOWN, by_side == _UNKNOWN, key=np.sum).argmax())
        raise table.error(
            row,
            f"the winner is {listing([winner.cell(row)])}, but should be left, right or tie, "
            f"or on every row an item's name ({listing(items[i] for i in pairs[row])} here)",
        )
    if (differ := valid[0] != valid[-1]).any():
        row = int(differ.argmax())
        raise table.error(
            row,
            f"the winner {winner.cell(row)!r} could be an item or a side: "
            "write left and right, or rename the item",
        )
    return valid[0]


def read_matrix(table: TextTable, options: ReadingOptions) -> Comparisons:
    """Entry (i, j) is how often i beat j, or the probability that it does."""
    items, columns = _matrix_sides(table, options)
    n = len(items)
    if (short := table.widths <= max(columns)).any():
        raise table.error(int(short.argmax()), f"it has fewer than {n} entries: is it cut short?")
    matrix = np.stack([values.numbers(table, table.column(j), options) for j in columns], axis=1)

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            i, j = np.argwhere(wrong)[0]
            both = f"{matrix[i, j]:g} (and {matrix[j, i]:g} the other way)"
            raise table.error(i, f"{items[i]!r} against {items[j]!r} is {both}: {problem}")

    diagonal = np.eye(n, dtype=bool)
    refuse(
        diagonal & (np.nan_to_num(matrix) != 0) & (matrix != 0.5),
        "a matrix has 0, 0.5 or nothing there; if these are rankings, give a header or the format",
    )
    refuse((matrix < 0) | (matrix > COUNT_LIMIT), "that is neither a count nor a probability")
    wins = np.where(diagonal, 0.0, np.nan_to_num(matrix))
    played = wins + wins.T
    halves = (2 * wins == np.round(2 * wins)).all()
    kind: Kind = "battles"
    if not halves or (wins.max() <= 1 and (np.diag(matrix) == 0.5).all()):
        kind = "probabilities"
        refuse(
            (played > 0) & (np.abs(played - 1) > _ROUNDING),
            "two probabilities must add up to 1, and counts must be whole or halves",
        )
        wins = wins / np.where(played > 0, played, 1.0)
    what = "win counts" if kind == "battles" else "probabilities"
    table.notes.append(f"Read as a matrix of {what}: the row beats the column.")
    pairs = np.argwhere(wins > 0)
    return _as_comparisons(table, kind, items, pairs, np.zeros(len(pairs), bool), wins[wins > 0])


def _matrix_sides(table: TextTable, options: ReadingOptions) -> tuple[tuple[str, ...], list[int]]:
    """The items, in the order of the rows, and each one's column."""
    n, filled = len(table), table.filled()
    while len(filled) > n + 1 and _is_aside(table, filled[-1], options):
        table.notes.append(f"Not used: {table.column(filled.pop()).name!r}.")
    last = max(filled, default=0)
    labelled = not all(
        values.is_number(label) or label.casefold() in values.MISSING
        for label in table.column(0).labels
    )
    top = [name for name in table.names[: max(last, n) + 1] if name]
    labelled |= bool(table.names) and (len(top) > n or not table.names[0])
    width = last + 1 - labelled
    if not (width == n or (width == n - 1 and table.widths.max() > n - 1 + labelled)):
        raise JaxrumError(
            f"a matrix must be square, but this has {n:,} rows and {width:,} columns: "
            "is it cut short? If it is not a matrix, give it a header or give the format"
        )
    if not labelled:
        items = tuple(top) if table.names else tuple(map(str, range(n)))
        if len(set(items)) != n:
            raise JaxrumError(f"the header should give {n} different names")
        return items, list(range(n))
    items = tuple(table.column(0).cell(row) for row in range(n))
    across = [name.casefold() for name in (top[-n:] if table.names else items)]
    position = {name: j + 1 for j, name in enumerate(across)}
    seen = set()
    for row, name in enumerate(name.casefold() for name in items):
        if name in seen or name not in position or not name:
            raise table.error(row, f"{items[row]!r} is listed twice, or has no column")
        seen.add(name)
    return items, [position[name.casefold()] for name in items]


def _is_aside(table: TextTable, index: int, options: ReadingOptions) -> bool:
    """Whether a column to the right of a matrix holds totals or remarks."""
    column = table.column(index)
    named = key(column.name) in (*totals.WORDS, *map(key, options.ignore))
    return named or not any(map(values.is_number, column.labels))


def _as_comparisons(
    table: TextTable,
    kind: Kind,
    items: tuple[str, ...],
    pairs: Ints,
    drawn: np.ndarray,
    counts: Floats,
) -> Comparisons:
    tied = np.stack([np.zeros_like(drawn), drawn], axis=1).ravel()
    starts = 2 * np.arange(len(pairs) + 1)
    return Comparisons(kind, items, pairs.ravel(), tied, starts, counts, notes=tuple(table.notes))
