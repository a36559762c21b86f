"""Files that appear whole or not at all, and the versioned JSON records among them."""

import contextlib
import hashlib
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from jaxrum._util.decoding import read_bytes
from jaxrum._util.errors import JaxrumError

LEASE_SECONDS = 15.0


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
    """Make the folder and keep other processes out of it, on any file system.

    The lock is a file that its holder keeps touching. That of a process which died on this machine
    is free at once, and any other once it has lain untouched for the length of the lease.
    """
    import filelock

    marker = folder / ".lease"
    lock = filelock.SoftFileLease(marker, lease_duration=LEASE_SECONDS)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_stale = marker.exists() and time.time() - marker.stat().st_mtime > LEASE_SECONDS
        lock.acquire(timeout=1.5 * LEASE_SECONDS if is_stale else 0.2)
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


class Damaged(JaxrumError):
    """A stored file is not as it was written."""


def digest(path: Path) -> str | None:
    """None if the file is missing."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None


class Format(NamedTuple):
    """A kind of JSON record. This release reads every version up to `version`."""

    name: str
    version: int
    sealed_from: int | None
    """The first version that carries a digest of itself. None if people may edit it."""
    remedy: str = "restore it, or choose another folder"

    def write(self, path: Path, record: Mapping[str, Any]) -> None:
        whole = json.loads(
            json.dumps({"format": self.name, "version": self.version, **record}, allow_nan=False)
        )
        whole |= {"sha256": _seal(whole)} if self.sealed_from else {}
        with replacing(path) as file:
            file.write(json.dumps(whole, indent=1).encode() + b"\n")

    def read(self, path: Path, keys: tuple[str, ...] = ()) -> dict[str, Any]:
        """What `write` wrote, which must hold `keys`."""
        damaged = Damaged(
            f"{path} is damaged, cut short or changed, or is not a {self.name} file: {self.remedy}"
        )
        try:
            raw = read_bytes(path)
        except JaxrumError as error:
            raise JaxrumError(f"{path}: {error}") from None
        try:
            record = json.loads(raw)
            seal, found = record.pop("sha256", None), record["version"]
            is_whole = (
                seal == _seal(record) if seal else not found >= (self.sealed_from or math.inf)
            )
        except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
            raise damaged from None
        if record.get("format") != self.name or (seal and not is_whole):
            raise damaged
        if isinstance(found, int) and found > self.version:
            raise JaxrumError(
                f"{path} is in version {found} of the format, and this jaxrum reads up to "
                f"{self.version}: upgrade jaxrum"
            )
        if not is_whole or found not in range(1, self.version + 1) or set(keys) - record.keys():
            raise damaged
        return record


def _seal(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(
        json.dumps(record, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def remove_drafts(folder: Path) -> None:
    """Clear away what a killed process was writing. Call it with the folder locked."""
    for draft in (*folder.glob(".*.draft"), *folder.glob("checkpoint/**/.*.draft")):
        draft.unlink(missing_ok=True)
