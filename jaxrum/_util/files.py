"""Files that appear whole or not at all, and the versioned JSON records among them."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from jaxrum._util.errors import JaxrumError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a hidden draft, which takes the place of `path` once it is all on the disk."""
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise JaxrumError(
            f"cannot write {path} ({error.strerror or error}): what was stored is safe, so put "
            "that right and try again"
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder and keep other processes out of it. The system frees it if this one dies."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise JaxrumError(
            f"another process is working in {folder}: wait for it, or choose another folder"
        ) from None
    except OSError as error:
        raise JaxrumError(f"cannot use {folder} as a folder: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def write_record(path: Path, kind: str, version: int, record: Mapping[str, Any]) -> None:
    text = json.dumps({"format": kind, "version": version, **record}, indent=1, allow_nan=False)
    with replacing(path) as file:
        file.write(text.encode() + b"\n")


def read_record(
    path: Path,
    kind: str,
    version: int,
    keys: tuple[str, ...] = (),
    remedy: str = "restore it, or choose another folder",
) -> dict[str, Any]:
    """What `write_record` wrote, which must hold `keys`."""
    try:
        return parse_record(path.read_bytes(), kind, version, keys, remedy)
    except OSError as error:
        raise JaxrumError(f"cannot read {path}: {error.strerror}") from None
    except JaxrumError as error:
        raise JaxrumError(f"{path}: {error}") from None


def parse_record(
    raw: bytes, kind: str, version: int, keys: tuple[str, ...], remedy: str
) -> dict[str, Any]:
    """`read_record` for a file's content. Its errors leave the file unnamed."""
    damaged = JaxrumError(f"it is damaged or cut short, or is not a {kind} file: {remedy}")
    try:
        record = json.loads(raw)
    except (ValueError, RecursionError):
        raise damaged from None
    if not isinstance(record, dict) or record.get("format") != kind:
        raise damaged
    if isinstance(found := record.get("version"), int) and found > version:
        raise JaxrumError(
            f"it is in version {found} of the format, and this jaxrum reads up to {version}: "
            "upgrade jaxrum"
        )
    if found != version or not record.keys() >= set(keys):
        raise damaged
    return record


def remove_drafts(folder: Path) -> None:
    """Clear away what a killed process was writing. Call it with the folder locked."""
    for draft in (*folder.glob(".*.draft"), *folder.glob("checkpoint/**/.*.draft")):
        draft.unlink(missing_ok=True)
