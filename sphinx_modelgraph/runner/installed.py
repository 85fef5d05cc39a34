"""Tells installed libraries from the project's own files, without importing either."""

import re
import sys
import sysconfig
from functools import cache
from pathlib import Path

from sphinx_modelgraph.runner.files import digest, digest_file

_PACKAGE = Path(__file__).parents[1]
_STDLIB = Path(sysconfig.get_path("stdlib"))
_SITES = {"site-packages", "dist-packages"}


def is_library(path: str | Path) -> bool:
    """Whether `path` belongs to Python, to an installed distribution, or to this package."""
    return _is_library(str(path))


@cache
def _is_library(name: str) -> bool:
    path = Path(name)
    if path.parent == path or (path.name in _SITES and path.parent == _STDLIB):
        return False
    return path in (_PACKAGE, _STDLIB) or _is_library(str(path.parent)) or _was_installed(path)


def _was_installed(path: Path) -> bool:
    """Whether `path` is, or was put there by, a distribution whose metadata lies beside it."""
    installed = _installed_in(path.parent)
    name = path.name.partition(".")[0].lower()
    return name in installed or path.name in _top_level_names(path.parent)


@cache
def _installed_in(folder: Path) -> dict[str, Path]:
    """The metadata folder of each distribution in `folder`, by the distribution's name."""
    try:
        names = sorted(entry.name for entry in folder.iterdir())
    except OSError:
        return {}
    # The metadata that an editable install leaves in a checkout has no version in its name.
    matches = (re.fullmatch(r"([^-]+)-\d.*\.(?:dist|egg)-info", name) for name in names)
    return {match[1].lower(): folder / match[0] for match in matches if match}


@cache
def _top_level_names(folder: Path) -> frozenset[str]:
    infos = _installed_in(folder).values()
    records = "\n".join(_read(info / "RECORD") for info in infos)
    return frozenset([*re.findall(r"^[^/,\n]+", records, re.MULTILINE), *(i.name for i in infos)])


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def distributions_in(folder: Path) -> dict[str, str]:
    """A digest of each distribution that is installed in `folder`, by its name."""
    return {name: _digest_distribution(info) for name, info in _installed_in(folder).items()}


@cache
def _digest_distribution(info: Path) -> str:
    if re.search(r'"editable":\s*true', _read(info / "direct_url.json")):
        # Its modules count as the project's, and its version may change with every commit.
        return digest(_read(info / "entry_points.txt").encode())
    # RECORD has a hash for each file, so a reinstall of edited code under one version is noticed.
    # Scripts, bytecode and metadata are left out because they name the machine.
    lines, local = _read(info / "RECORD").splitlines(), ("..", info.name)
    own = [line for line in lines if line[-1:] != "," and not line.startswith(local)]
    return digest("\n".join([info.name, *sorted(own)]).encode())


@cache
def own_digest() -> str:
    """A digest that changes with this package's code and with Python's version."""
    files = sorted(_PACKAGE.rglob("*.py"))
    return digest(repr([sys.version_info[:2], *map(digest_file, files)]).encode())


def forget_installed() -> None:
    """Look again at what is installed, which may have changed since an earlier build."""
    for remembered in (_is_library, _installed_in, _top_level_names, _digest_distribution):
        remembered.cache_clear()
