"""Tells installed libraries from the project's own files, without importing either."""

import json
import os
import sys
import sysconfig
from functools import cache
from importlib.metadata import Distribution, distributions
from pathlib import Path

from sphinx_modelgraph.runner.files import digest, digest_file

_PACKAGE = Path(__file__).parents[1]
_STDLIB = Path(sysconfig.get_path("stdlib"))
_SITES = {"site-packages", "dist-packages"}
_SITES_IN_STDLIB = {str(_STDLIB / name) for name in _SITES}


def is_library(path: str | Path) -> bool:
    """Whether `path` belongs to Python, to an installed distribution, or to this package."""
    return _library_root(str(path)) is not None


def installed_root(path: str | Path) -> Path | None:
    """The top-level package or module of an installed distribution that `path` belongs to."""
    root = _library_root(str(path))
    return None if root in (_PACKAGE, _STDLIB) else root


@cache
def _library_root(name: str) -> Path | None:
    # This runs for thousands of files, and to make a Path of each would take most of its time.
    folder = os.path.dirname(name)  # noqa: PTH120
    if folder == name or name in _SITES_IN_STDLIB:
        return None
    if name in (str(_PACKAGE), str(_STDLIB)):
        return Path(name)
    if root := _library_root(folder):
        return root
    path = Path(name)
    # All that lies in a site folder was installed, which spares reading its many lists of files.
    was_installed = path.parent.name in _SITES or path.name in _installed_names(path.parent)
    return path if was_installed else None


@cache
def _installed_names(folder: Path) -> frozenset[str]:
    """The names of the files and folders that distributions have put in `folder`."""
    # The metadata that an editable install leaves in a checkout lists sources, and has no RECORD.
    recorded = (each for each in _distributions(folder) if each.read_text("RECORD"))
    return frozenset(file.parts[0] for each in recorded for file in each.files or ())


def _distributions(folder: Path) -> list[Distribution]:
    return list(distributions(path=[str(folder)])) if folder.is_dir() else []


@cache
def digest_installed(folder: Path) -> str:
    """A digest of the distributions in `folder`, or "" if it has none."""
    texts = sorted(filter(None, map(_identity, _distributions(folder))))
    return digest(ascii(list(map(digest, texts))).encode()) if texts else ""


def _identity(distribution: Distribution) -> bytes:
    """Its metadata and its origin, which has the commit. They are not parsed, as that is slow."""
    origin = distribution.read_text("direct_url.json") or "{}"
    metadata = distribution.read_text("METADATA")
    if metadata is None or json.loads(origin).get("dir_info", {}).get("editable"):
        # Its modules count as the project's, and its version may change with every commit.
        return (distribution.read_text("entry_points.txt") or "").encode()
    return (metadata + origin).encode()


@cache
def own_digest() -> str:
    """A digest that changes with this package's code and with Python's version."""
    files = sorted(_PACKAGE.rglob("*.py"))
    return digest(repr([sys.version_info[:2], *map(digest_file, files)]).encode())


def forget_installed() -> None:
    """Look again at what is installed, which may have changed since an earlier build."""
    for remembered in (_library_root, _installed_names, digest_installed):
        remembered.cache_clear()
