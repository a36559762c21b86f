"""The pieces that a study has finished, on disk.

A part is a Parquet file with a row for each piece. It is written once and never changed, and its
footer and checksums show whether it is whole. Losing one costs only the time to make it again.
"""

import collections
import time
import uuid
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxrum._util.errors import JaxrumWarning
from jaxrum._util.files import replacing
from jaxrum.simulation.summary import Summary
from jaxrum.study.folder import CHECKPOINT
from jaxrum.study.pieces import Piece

_SCHEMA = pa.schema(
    dict.fromkeys(("cell", "environment"), pa.string())
    | dict.fromkeys(("first_run", "runs", "successes", "stalled"), pa.int64())
    | dict.fromkeys(("lengths", "counts"), pa.list_(pa.int64()))
    | {"seconds": pa.float64()}
)
# Saving waits for a hundredth of the time worked so far, within these bounds.
_SECONDS_BETWEEN_SAVES = 0.5, 30.0


class Checkpoint:
    """Reading one changes nothing. Only the holder of the study's lock may add to it."""

    def __init__(self, study_folder: Path) -> None:
        self._folder = study_folder / CHECKPOINT
        self._pieces: dict[str, dict[range, Piece]] = collections.defaultdict(dict)
        self._unsaved: list[Piece] = []
        self._opened = self._saved = time.monotonic()
        for path in self._parts():
            table = _read_if_whole(path)
            for row in table.to_pylist() if table else ():
                runs = range(row["first_run"], row["first_run"] + row["runs"])
                histogram = (np.array(row[name], np.int64) for name in ("lengths", "counts"))
                summary = Summary(row["runs"], row["successes"], *histogram)
                self._pieces[row["cell"]][runs] = Piece(
                    row["cell"], runs, summary, row["stalled"], row["seconds"], row["environment"]
                )

    def cover(self, cell: str, runs: range, per_run: bool) -> tuple[list[Piece], list[range]]:
        """Stored pieces that lie within `runs` and do not overlap, and the gaps that they leave."""
        pieces, gaps, reached = [], [], runs.start
        stored = self._pieces.get(cell, {})
        for span in sorted(stored, key=lambda span: (span.start, -span.stop)):
            if span.start < reached or span.stop > runs.stop:
                continue
            if per_run and self.rows(stored[span]) is None:
                continue
            gaps.append(range(reached, span.start))
            pieces.append(stored[span])
            reached = span.stop
        return pieces, [gap for gap in (*gaps, range(reached, runs.stop)) if gap]

    def rows(self, piece: Piece) -> pa.Table | None:
        """The piece's runs, if they were kept."""
        return _read_if_whole(self._rows_path(piece))

    def add(self, piece: Piece, rows: pa.Table | None) -> None:
        if rows is not None:
            _write(self._rows_path(piece), rows)
        self._pieces[piece.cell][piece.runs] = piece
        self._unsaved.append(piece)
        now = time.monotonic()
        least, most = _SECONDS_BETWEEN_SAVES
        if now - self._saved >= min(most, max(least, (now - self._opened) / 100)):
            self.save()

    def save(self) -> None:
        if self._unsaved:
            self._write_part(self._unsaved)
        self._unsaved, self._saved = [], time.monotonic()

    def compact(self) -> None:
        """Merge the parts. If that is cut short, some pieces are there twice, which is harmless."""
        parts = self._parts()
        if len(parts) > 1:
            self._write_part(piece for cell in self._pieces.values() for piece in cell.values())
            for path in parts:
                path.unlink()

    def _parts(self) -> list[Path]:
        return sorted(self._folder.glob("part-*.parquet"))

    def _rows_path(self, piece: Piece) -> Path:
        return self._folder / "runs" / f"{piece.cell}-{piece.runs.start}-{piece.runs.stop}.parquet"

    def _write_part(self, pieces: Iterable[Piece]) -> None:
        rows = [vars(p) | vars(p.summary) | {"first_run": p.runs.start} for p in pieces]
        table = pa.Table.from_pylist(rows, _SCHEMA)
        _write(self._folder / f"part-{uuid.uuid4().hex}.parquet", table)


def _write(path: Path, table: pa.Table) -> None:
    with replacing(path) as file:
        pq.write_table(table, file, compression="zstd", write_page_checksum=True)


def _read_if_whole(path: Path) -> pa.Table | None:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(use_threads=False)
    except FileNotFoundError:
        return None
    except PermissionError:
        raise
    except (pa.ArrowException, OSError):
        warnings.warn(f"{path} is damaged, so its runs are made again", JaxrumWarning, stacklevel=2)
        return None
