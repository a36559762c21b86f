"""From a file's bytes to its text, and from delimited text to rows."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from jaxrum._util.errors import JaxrumError
from jaxrum.data.readers.table import Sheet, TextTable, clean

SAMPLE_ROWS = 60

_DELIMITERS = ("\t", ";", ",", "|", " ")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
# Rows that live longer keep the garbage collector busy.
_ROWS_A_BATCH = 500


class DelimitedText(Sheet):
    """Text whose cells are split by tabs, semicolons, commas, bars or spaces."""

    def __init__(self, content: str, delimiter: str | None = None, unit: str = "line") -> None:
        self._content, self._unit = content, unit
        self._lines = io.StringIO(content, newline=None)
        declared = re.match(r"sep=(\S|\t)\s", content)
        self._delimiter = delimiter or (declared[1] if declared else self._find_delimiter())
        if self._delimiter not in _DELIMITERS:
            raise JaxrumError(f"line 1: {self._delimiter!r} cannot separate cells")
        rows = itertools.islice(self._rows(self._delimiter), SAMPLE_ROWS)
        self.sample = [[clean(cell) for cell in row] for _, row in rows]

    def table(self, skip: int, *, header: bool = True) -> TextTable:
        rows = itertools.islice(self._rows(self._delimiter), skip + header, None)
        chunks: list[list[pa.Array]] = []
        numbers: list[int] = []
        widths: list[int] = []
        while batch := list(itertools.islice(rows, _ROWS_A_BATCH)):
            lines, cells = zip(*batch, strict=True)
            widest = max(len(chunks), *map(len, cells))
            if widest * (len(numbers) + len(cells)) > 10**6 + 20 * len(self._content):
                raise JaxrumError(f"a row has {widest:,} cells, far more than the others")
            while len(chunks) < widest:
                chunks.append([pa.repeat("", len(numbers))])
            columns = itertools.zip_longest(*cells, fillvalue="")
            for chunk, column in itertools.zip_longest(chunks, columns):
                chunk.append(pa.array(column or [""] * len(cells), pa.string()))
            numbers.extend(lines)
            widths.extend(map(len, cells))
        return TextTable(
            names=self.sample[skip] if header else [],
            cells=[pa.chunked_array(chunk) for chunk in chunks],
            numbers=np.array(numbers, dtype=np.int64),
            unit=self._unit,
            widths=np.array(widths, dtype=np.int64),
            delimiter=self._delimiter,
            ends_mid_line=not self._content.endswith(("\n", "\r")),
            skipped=skip,
        )

    def _rows(self, delimiter: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each row that has anything in it, with the line where it starts."""
        self._lines.seek(0)
        lines = (line.strip() for line in self._lines) if delimiter == " " else self._lines
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for row in reader:
                if (joined := "".join(row).strip()) and not joined.startswith("```"):
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise JaxrumError(
                f"line {line}: a quotation mark is stray or never closed, "
                f"or the file is cut short ({error})"
            ) from None

    def _find_delimiter(self) -> str:
        """The one that splits the most rows into equal numbers of cells; rarer ones win ties."""
        scores = {}
        for delimiter in _DELIMITERS:
            try:
                sample = itertools.islice(self._rows(delimiter, strict=False), SAMPLE_ROWS)
                rows = [row for _, row in sample if len(row) > 1]
            except JaxrumError:
                continue
            if delimiter == " " and rows and all(map(_NUMBER.fullmatch, rows[-1] + rows[0])):
                scores[delimiter] = 2 * len(rows) + 1  # even if its decimals are commas
            elif delimiter != " " or not any(scores.values()):
                widths = collections.Counter(map(len, rows))
                scores[delimiter] = len(rows) + max(widths.values(), default=0)
        return max(scores, key=scores.__getitem__, default=",")
