"""The replications that `jaxrum replicate NAME` runs, with example scripts and benchmarks.

A replication is a package ``jaxrum.studies.NAME``, listed in `REPLICATIONS`, with two functions:

``run(out: Path, options: Options) -> None``
    Simulate, and store under `out` all that the report needs. Give each `jaxrum.study.Study` a
    folder of its own, ``study.run(out / "name")``, so that it resumes and extends by itself. A
    study that `options.full` adds cells to needs a second folder, since a folder refuses to
    lose cells. Keep any other result with `stored`.

``report(out: Path, options: Options) -> jaxrum.report.Report``
    Read what `run` stored (`jaxrum.study.read_summary`), and simulate nothing. The file
    `options.data` may be gone by then.

`replicate` locks the folder, records the name and the options in ``replication.json``, and calls
both. ``jaxrum report DIR`` reads that record and calls `report` alone. Either command then writes
the page and prints the tables marked `headline`. Only a package that sets ``TAKES_DATA = True`` is
given ``--data``.
"""

import dataclasses
import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jaxrum._util import checks, files
from jaxrum._util.errors import JaxrumError

if TYPE_CHECKING:
    from jaxrum.report import Report

__all__ = ["replicate", "report_of"]

REPLICATIONS = ("paper", "nowak", "league")

_RECORD, _FORMAT, _VERSION = "replication.json", "jaxrum-replication", 1


@dataclasses.dataclass(frozen=True)
class Options:
    """What the user asked of a replication.

    Attributes:
        full: Whether to add the slow studies.
        runs: The runs of an ordinary cell, which scales the others. None is the replication's own.
        seed: The seed of every study.
        data: A data file, for the replications that take one.
    """

    full: bool = False
    runs: int | None = None
    seed: int = 0
    data: Path | None = None


def replicate(
    name: str,
    out: str | Path,
    *,
    full: bool = False,
    runs: int | None = None,
    seed: int = 0,
    data: str | Path | None = None,
) -> "Report":
    """Run or resume a replication in the folder `out`, and return its report, not yet written."""
    from jaxrum.study import folder, grid

    package, out = _package(name), Path(out)
    runs = None if runs is None else grid.STUDY_KEYS["runs"]("runs", runs)
    seed = grid.STUDY_KEYS["seed"]("seed", seed)
    if data is not None and not getattr(package, "TAKES_DATA", False):
        raise JaxrumError(f"the {name} replication reads no data file: leave data out")
    if data is not None and not Path(data).is_file():
        raise JaxrumError(f"there is no data file at {data}")
    options = Options(full, runs, seed, None if data is None else Path(data))
    record = vars(options) | {"name": name, "data": None if data is None else str(data)}
    with files.locked(out):
        if not (out / _RECORD).exists():
            folder.check_unused(out)
        elif ((held := _read(out))["name"], held["seed"]) != (name, seed):
            raise JaxrumError(
                f"{out} holds the {held['name']} replication with seed {held['seed']}, which is "
                "left as it is: choose another folder"
            )
        # A finished replication keeps its record until the end, in case its new input is refused.
        if not (out / _RECORD).exists():
            files.write_record(out / _RECORD, _FORMAT, _VERSION, record | {"finished": False})
        package.run(out, options)
        files.write_record(out / _RECORD, _FORMAT, _VERSION, record | {"finished": True})
        return package.report(out, options)


def report_of(folder: str | Path) -> "Report":
    """The report of the replication or the study in `folder`. Nothing is simulated."""
    from jaxrum.report import of_study

    folder = Path(folder)
    if not (folder / _RECORD).exists():
        return of_study(folder)
    held = _read(folder)
    if not held["finished"]:
        raise JaxrumError(f"the replication in {folder} is unfinished: run it again to resume it")
    data = None if held["data"] is None else Path(held["data"])
    options = Options(held["full"], held["runs"], held["seed"], data)
    return _package(held["name"]).report(folder, options)


def stored(path: Path, compute: Callable[[], Any] | None = None) -> Any:
    """The JSON value kept at `path`. If there is none, `compute` makes it, and it is kept.

    Put whatever decides the value, such as the runs, in the file's name.
    """
    if not path.exists():
        if compute is None:
            raise JaxrumError(f"{path} is missing: run the replication again to rebuild it")
        files.write_record(path, _FORMAT, _VERSION, {"value": compute()})
    return files.read_record(path, _FORMAT, _VERSION, ("value",))["value"]


def _package(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{checks.one_of('replication', name, REPLICATIONS)}")


def _read(folder: Path) -> dict:
    keys = ("name", "finished", *(field.name for field in dataclasses.fields(Options)))
    return files.read_record(folder / _RECORD, _FORMAT, _VERSION, keys)
