"""Reading a study file, and saying where in it something is wrong."""

import contextlib
import dataclasses
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxrum._util.errors import JaxrumError
from jaxrum.data.readers.delimited import decode, read_bytes

BYTE_LIMIT = 10**7

_NAME = r"""["']?([A-Za-z_][\w-]*)["']?"""
_HEADER = re.compile(rf"\s*\[\[?\s*{_NAME}\s*(?:\.\s*{_NAME}[\w.\s-]*)?\]\]?\s*(?:#.*)?")
_KEY = re.compile(r"""(?<![\w-])([A-Za-z_][\w-]*)["']?\s*[=.]""")
# Comments, and texts in quotes that are values.
_NOT_KEYS = re.compile(r"""("[^"]*"|'[^']*')(?!\s*=)|#.*""")


@dataclasses.dataclass(frozen=True)
class Source:
    """Where a study was written. With no path, it was written in Python."""

    path: Path | None = None
    lines: dict[tuple[int | None, str | None], int] = dataclasses.field(default_factory=dict)
    """The line of each grid's keys. Grid None is the top of the file; key None, a grid's header."""

    @property
    def folder(self) -> Path:
        """Where the study's own data files and modules are."""
        return self.path.absolute().parent if self.path else Path.cwd()

    def error(self, problem: object, grid: int | None, key: str | None = None) -> JaxrumError:
        if self.path is None:
            return JaxrumError(f"grid {grid + 1}: {problem}" if grid else str(problem))
        nearest = ((grid, key), (grid, None), (None, "grid"))
        line = next((self.lines[place] for place in nearest if place in self.lines), None)
        return JaxrumError(f"{self.path}{f', line {line}' if line else ''}: {problem}")

    @contextlib.contextmanager
    def at(self, grid: int | None, key: str | None) -> Iterator[None]:
        """Errors raised inside get this place put in front."""
        try:
            yield
        except JaxrumError as error:
            raise self.error(error, grid, key) from None


def read(path: Path) -> tuple[dict[str, Any], Source]:
    """The file's tables, and the places of their keys."""
    try:
        raw = read_bytes(path)
        if len(raw) > BYTE_LIMIT:
            raise JaxrumError(f"it is larger than the {BYTE_LIMIT // 10**6} MB of a study file")
        text = re.sub(r"\r\n?", "\n", decode(raw, None)[0]).lstrip("\ufeff")
        return tomllib.loads(text), Source(path, _locate_keys(text))
    except JaxrumError as error:
        raise JaxrumError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise JaxrumError(f"{path}: it is not valid TOML: {error}") from None


def _locate_keys(text: str) -> dict[tuple[int | None, str | None], int]:
    """`tomllib` keeps no positions. These serve messages only, so a line-by-line look is enough."""
    lines: dict[tuple[int | None, str | None], int] = {}
    grid, grids = None, 0
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.fullmatch(line):
            table, key = header.groups()
            if table == "grid" and key is None:
                grid, grids = grids, grids + 1
            elif table == "grid":
                grid = grid or 0
            lines.setdefault((grid, key) if table == "grid" else (None, table), number)
            continue
        keys = _KEY.findall(_NOT_KEYS.sub("", line))
        for key in keys:
            lines.setdefault((0 if keys[0] == "grid" != key else grid, key), number)
    return lines
