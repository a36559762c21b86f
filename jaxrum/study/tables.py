"""A finished study as Parquet and CSV."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxrum._util.errors import JaxrumError
from jaxrum._util.files import replacing
from jaxrum.simulation.result import settings_of
from jaxrum.study import folder, half_width
from jaxrum.study.checkpoint import Checkpoint
from jaxrum.study.runner import CellProgress

_METADATA = {"format": folder.FORMAT, "version": str(folder.VERSION)}
_RUN_SCHEMA = pa.schema(
    {"cell": pa.string(), "run": pa.int64(), "item": pa.int32(), "rounds": pa.int64()}
    | {"success": pa.bool_(), "finished": pa.bool_(), "gap": pa.float64()},
    metadata=_METADATA,
)
_INTERVALS = ("success_interval", "error_interval")
_LIST_TYPES = dict.fromkeys(_INTERVALS, pa.float64()) | {"notes": pa.string()}
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_summary(out: Path, jobs: Sequence[CellProgress]) -> None:
    rows = [_row(job) for job in jobs]
    # Every algorithm's settings come before the figures, which is how a report tells them apart.
    written = (name for job in jobs for name in job.cell.columns)
    filled = (job.cell.experiment for job in jobs)
    settings = (*written, *(name for e in filled for name in settings_of(e.model, e.algorithm)))
    names = dict.fromkeys(("cell", *settings, *(name for row in rows for name in row)))
    columns = {name: _array(name, [row.get(name) for row in rows]) for name in names}
    table = pa.table(columns, metadata=_METADATA)
    with replacing(out / folder.SUMMARY) as file:
        pq.write_table(table, file)
    with replacing(out / "summary.csv") as file:
        file.write(_as_csv(table).encode("utf-8-sig"))  # without the mark, Excel garbles δ


def write_runs(out: Path, jobs: Sequence[CellProgress], checkpoint: Checkpoint) -> None:
    """A row a run, a piece in memory at a time. Cells that share their runs list them once."""
    longest: dict[str, CellProgress] = {}
    for job in jobs:
        longest[job.cell.id] = max(longest.get(job.cell.id, job), job, key=lambda j: j.summary.runs)
    with (
        replacing(out / folder.RUNS) as file,
        pq.ParquetWriter(
            file,
            _RUN_SCHEMA,
            compression="zstd",
            use_dictionary=["cell", "item", "rounds", "gap"],
            column_encoding={"run": "DELTA_BINARY_PACKED"},
        ) as writer,
    ):
        for job in longest.values():
            for piece in sorted(job.pieces, key=lambda piece: piece.runs.start):
                rows = checkpoint.rows(piece)
                if rows is None:
                    raise JaxrumError(f"{out} lost a file meanwhile: run the same command again")
                labels = pa.repeat(piece.cell, len(rows)), piece.runs.start + np.arange(len(rows))
                writer.write_table(pa.table([*labels, *rows.columns], schema=_RUN_SCHEMA))


def _row(job: CellProgress) -> dict[str, Any]:
    cell, summary = job.cell, job.summary
    row = cell.columns | cell.experiment._describe(summary, sum(p.stalled for p in job.pieces))
    row |= {"cell": cell.id, "seed": cell.seed, "interval_method": "clopper-pearson"}
    if cell.half_width is not None:
        row["interval_method"] = "anytime"
        for name, count in zip(_INTERVALS, (summary.successes, summary.errors), strict=True):
            row[name] = list(half_width.anytime_interval(count, summary.runs))
        if not half_width.is_narrow(summary.successes, summary.runs, cell.half_width):
            row["notes"].append("The runs ended before the interval was as narrow as half_width.")
    return row


def _array(name: str, values: list[Any]) -> pa.Array:
    """Numbers where every cell has a number, otherwise text, which any reader takes."""
    if name in _LIST_TYPES:
        return pa.array(values, pa.list_(_LIST_TYPES[name]))
    kinds = {type(value) for value in values if value is not None}
    if kinds in ({bool}, {int}):
        return pa.array(values)
    if kinds <= {int, float}:
        return pa.array(values, pa.float64(), from_pandas=True)
    return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])


def _as_csv(table: pa.Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for number, row in enumerate(table.to_pylist()):
        for name in _INTERVALS:
            row[f"{name}_low"], row[f"{name}_high"] = row.pop(name)
        row["notes"] = " ".join(row.pop("notes"))
        if not number:
            writer.writerow(row)
        writer.writerow(map(_as_cell, row.values()))
    return text.getvalue()


def _as_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
