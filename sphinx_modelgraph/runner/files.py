"""Digests of files, and writing a file that another build may be reading."""

import os
import re
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

_LARGE_FILE = 2**24
#: Ends the name under which `write_whole` begins a file.
DRAFT = re.compile(r"\.[0-9a-f]{32}\.tmp$")


def digest(data: bytes) -> str:
    """A short hash of `data`. The names of stored traces are made with it, so it cannot change."""
    return sha256(data).hexdigest()[:32]


def stamp(path: str | Path) -> tuple[int, ...]:
    """What changes whenever a file is written, even if its date is then set back."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest_file(path: Path, dated: bool = True) -> str:
    """The digest of a file's content, or "" if there is no such file.

    Reading all of a large file takes seconds. Its two ends stand for it, and if `dated`, its stamp.
    """
    try:
        if not path.is_file():
            return ""
        size = path.stat().st_size
        if size <= _LARGE_FILE:
            return digest(path.read_bytes())
        with path.open("rb") as file:
            head = file.read(_LARGE_FILE // 2)
            file.seek(-_LARGE_FILE // 2, os.SEEK_END)
            return digest(ascii(stamp(path) if dated else size).encode() + head + file.read())
    except OSError:
        return ""


def absolute(path: str | Path) -> Path:
    """`path` from the root, with its symbolic links kept, so that a file stays in its package."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def write_whole(path: Path, data: bytes) -> None:
    """Write `data`, so that a reader finds the old file or the new one and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
