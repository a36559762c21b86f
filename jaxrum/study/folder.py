"""A study's folder: whose it is, and whether it is finished. Reading one needs no JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from jaxrum._util.errors import JaxrumError
from jaxrum._util.files import read_record, write_record

FORMAT, VERSION = "jaxrum-study", 1
MANIFEST, SUMMARY, RUNS = "manifest.json", "summary.parquet", "runs.parquet"
CHECKPOINT = "checkpoint"
OUTPUTS = (
    *(MANIFEST, SUMMARY, RUNS, "summary.csv"),
    *("report.html", "figures", "league.md", "replication.json"),
)

_MANIFEST_KEYS = ("title", "seed", "finished", "grids", "environments", "cells")


def read_summary(folder: str | Path) -> pd.DataFrame:
    """The summary of the finished study in `folder`: a row a cell."""
    folder = Path(folder)
    if not read_manifest(folder)["finished"]:
        raise JaxrumError(f"the study in {folder} is unfinished: run it again to resume it")
    try:
        return pd.read_parquet(folder / SUMMARY)
    except (pa.ArrowException, OSError):
        raise JaxrumError(
            f"{folder / SUMMARY} is missing or damaged: run the study again to rebuild it"
        ) from None


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise JaxrumError(f"there is no study in {folder}: it has no {MANIFEST}")
    return read_record(folder / MANIFEST, FORMAT, VERSION, _MANIFEST_KEYS)


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    write_record(folder / MANIFEST, FORMAT, VERSION, manifest)


def check_unused(folder: Path) -> None:
    """Refuse a folder whose files, written by something else, would be overwritten."""
    if found := next((name for name in OUTPUTS if (folder / name).exists()), None):
        raise JaxrumError(
            f"{folder} already holds {found} from other work, which is left as it is: "
            "choose another folder"
        )


def check_same_study(folder: Path, manifest: Mapping[str, Any], *, revise: bool) -> None:
    """A study may add to a folder's results. It may take any away only if it says so."""
    if not (folder / MANIFEST).exists():
        check_unused(folder)
    elif (loss := _loss(folder, read_manifest(folder), manifest)) and not revise:
        raise JaxrumError(
            f"{folder} holds a different study, which is left as it is: {loss}; choose another "
            "folder, or --revise to replace its tables"
        )


def _loss(folder: Path, held: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    if left_out := [text for name, text in held["cells"].items() if name not in new["cells"]]:
        return (
            f"{len(left_out):,} of its {len(held['cells']):,} cells, such as ({left_out[0]}), are "
            "not in this one, or their data file or class has changed"
        )
    if (folder / RUNS).exists() and not new["per_run"]:
        return f"it has a {RUNS}, and this one lacks per_run = true"
    is_changed = any(held.get(key) != new[key] for key in ("runs", "half_width", "grids"))
    if is_changed and held["finished"] and not (folder / CHECKPOINT).exists():
        return "its checkpoint is gone, so its tables are the only copy of its results"
    return None
