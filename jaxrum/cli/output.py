"""What commands print: one JSON object, or tables for people."""

import json
import math
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

from jaxrum._util import tabular

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def print_json(record: Mapping[str, Any]) -> None:
    """Strict JSON: infinities become "inf" and "-inf", and NaN becomes null."""
    print(json.dumps(_jsonable(record), allow_nan=False))


def print_result(result: Any, seed: int, *, json: bool) -> None:
    if json:
        print_json(result.to_dict() | {"seed": seed})
    else:
        print(result)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    print(tabular.text(header, rows, width))
