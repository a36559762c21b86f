"""A matrix of wins, or of the chances to win."""

import numpy as np

from jaxrum._util.errors import JaxrumError
from jaxrum.data.readers import accounting, totals, values
from jaxrum.data.readers.outcomes import ROUNDING
from jaxrum.data.readers.table import ReadingOptions, TextTable, key
from jaxrum.data.records import COUNT_LIMIT, Comparisons, Design, Kind


def read_matrix(table: TextTable, options: ReadingOptions) -> Comparisons:
    """Entry (i, j) is how often i beat j, or the probability that it does."""
    accounting.refuse_covariates(options, "a matrix")
    if options.cluster or options.judge or options.columns:
        raise JaxrumError("a matrix has no columns but its items': leave out their roles")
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
            (played > 0) & (np.abs(played - 1) > ROUNDING),
            "two probabilities must add up to 1, and counts must be whole or halves",
        )
        wins = wins / np.where(played > 0, played, 1.0)
    what = "win counts" if kind == "battles" else "probabilities"
    table.notes.append(f"Read as a matrix of {what}: the row beats the column.")
    pairs = np.argwhere(wins > 0)
    tied, starts = np.zeros(pairs.size, bool), 2 * np.arange(len(pairs) + 1)
    design = Design(unused=tuple(filter(None, table.names[max(columns) + 1 :])))
    counts, notes = wins[wins > 0], tuple(table.notes)
    return Comparisons(kind, items, pairs.ravel(), tied, starts, counts, True, notes, design)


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
