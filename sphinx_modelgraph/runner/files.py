"""Digests of files, and writing a file that another build may be reading."""

import os
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

_LARGE_FILE = 2**24


def digest(data: bytes) -> str:
    """A short hash of `data`. The names of stored traces are made with it, so it cannot change."""
    return sha256(data).hexdigest()[:32]


def digest_file(path: Path) -> str:
    """The digest of a file's content, or "" if there is no such file."""
    try:
        if not path.is_file():
            return ""
        size = path.stat().st_size
        if size <= _LARGE_FILE:
            return digest(path.read_bytes())
        # A checkpoint has its index of tensors at one end, and reading all of it takes seconds.
        with path.open("rb") as file:
            head = file.read(_LARGE_FILE // 2)
            file.seek(-_LARGE_FILE // 2, os.SEEK_END)
            return digest(b"%d" % size + head + file.read())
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
