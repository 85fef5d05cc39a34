"""Results on disk, one JSON file for each, named by a digest of what was asked."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from sphinx_modelgraph.runner.files import DRAFT, digest, write_whole
from sphinx_modelgraph.runner.installed import own_digest

T = TypeVar("T")
KEEP_DAYS = 30
_ENTRY = re.compile(r"[0-9a-f]{32}\.json")


class _Entry(msgspec.Struct):
    #: Covers the key too, so that neither a damaged nor a misplaced file is believed.
    check: str
    value: msgspec.Raw


def cache_key(*parts: object) -> str:
    # Not JSON: msgspec leaves out a default only if it is the very same object, so a request
    # would get another key once it had been through Sphinx's pickled environment.
    return digest(ascii([own_digest(), *parts]).encode())


class Cache:
    """A folder of entries. Whatever is wrong with an entry makes it a miss."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        #: Why entries could not be written, if so.
        self.error: OSError | None = None

    def read(self, key: str, kind: type[T]) -> T | None:
        path = self.folder / f"{key}.json"
        try:
            value = msgspec.json.decode(_checked_value(path), type=kind)
        except (ValueError, RecursionError, msgspec.MsgspecError):
            return None
        with suppress(OSError):
            os.utime(path)
        return value

    def write(self, key: str, value: object) -> None:
        data = msgspec.json.encode(value)
        entry = _Entry(digest(key.encode() + data), msgspec.Raw(data))
        try:
            write_whole(self.folder / f"{key}.json", msgspec.json.encode(entry))
        except OSError as error:
            self.error = error

    def prune(self) -> None:
        """Delete the entries that no build has used for `KEEP_DAYS` days."""
        oldest = time.time() - KEEP_DAYS * 86400
        for path in self.folder.glob("*.json*"):
            with suppress(OSError):
                if path.stat().st_mtime < oldest and _is_ours(path):
                    path.unlink()


def _checked_value(path: Path) -> bytes:
    """The JSON of the value in an entry, or nothing if `path` is not a sound entry."""
    try:
        entry = msgspec.json.decode(path.read_bytes(), type=_Entry)
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError):
        return b""
    value = bytes(entry.value)
    return value if entry.check == digest(path.stem.encode() + value) else b""


def _is_ours(path: Path) -> bool:
    # Other tools name their files by a hash too, and may share the folder.
    if _ENTRY.fullmatch(path.name):
        return bool(_checked_value(path))
    return bool(_ENTRY.fullmatch(DRAFT.sub("", path.name)))
