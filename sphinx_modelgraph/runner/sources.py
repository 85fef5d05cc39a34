"""Digests of the files and libraries that a trace came from, found without importing them."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_STDLIB = Path(sysconfig.get_path("stdlib"))
_SITES = {"site-packages", "dist-packages"}
_LARGE_FILE = 2**24


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def digest_path(path: Path) -> str:
    """The digest of a file's content or of the names of a folder's modules, or else ""."""
    try:
        if path.is_dir():
            modules = [*path.glob("*.py"), *path.glob("*/__init__.py")]
            return digest(ascii(sorted(m.relative_to(path).parts for m in modules)).encode())
        if not path.is_file():
            return ""
        size = path.stat().st_size
        if size <= _LARGE_FILE:
            return digest(path.read_bytes())
        # A checkpoint: its ends hold the index of tensors, and reading it all takes seconds.
        with path.open("rb") as file:
            head = file.read(_LARGE_FILE // 2)
            file.seek(-_LARGE_FILE // 2, os.SEEK_END)
            return digest(b"%d" % size + head + file.read())
    except OSError:
        return ""


def absolute(path: str) -> Path:
    """Not `resolve`: through a symbolic link, a file would no longer lie in its package."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def digest_program(name: str) -> str:
    """The digest of a program on PATH."""
    path = shutil.which(name)
    return digest_path(Path(path)) if path else ""


@cache
def own_digest() -> str:
    """Changes with this package's code and with Python's version."""
    files = sorted(_PACKAGE.rglob("*.py"))
    return digest(repr([sys.version_info[:2], *map(digest_path, files)]).encode())


def search_path(root: Path) -> list[str]:
    """`sys.path` for a worker. A relative entry that conf.py added was meant from its `root`."""
    entries = [str(entry) for entry in sys.path]
    relative = [entry for entry in entries if entry and not Path(entry).is_absolute()]
    return entries + [os.path.normpath(root / entry) for entry in relative]


def is_library(path: Path) -> bool:
    """Whether `path` belongs to Python, to an installed distribution, or to this package."""
    in_stdlib = path.is_relative_to(_STDLIB) and _SITES.isdisjoint(path.parts[len(_STDLIB.parts) :])
    return in_stdlib or path.is_relative_to(_PACKAGE) or _distribution(path) is not None


@cache
def _distribution(path: Path) -> Path | None:
    """The metadata folder of the distribution that installed `path`."""
    if path.parent == path:
        return None
    installed = _installed_in(path.parent)
    if named := installed.get(path.name.partition(".")[0].lower()):
        return named
    entry = re.compile(rf"^{re.escape(path.name)}[/,]", re.MULTILINE)
    owners = (info for info in installed.values() if entry.search(_record(info)))
    return _distribution(path.parent) or next(owners, None)


@cache
def _installed_in(folder: Path) -> dict[str, Path]:
    try:
        names = sorted(entry.name for entry in folder.iterdir())
    except OSError:
        return {}
    # The metadata that an editable install leaves in a checkout has no version in its name.
    matches = (re.fullmatch(r"([^-]+)-\d.*\.(?:dist|egg)-info", name) for name in names)
    return {match[1].lower(): folder / match[0] for match in matches if match}


def _record(info: Path) -> str:
    try:
        return (info / "RECORD").read_text("utf-8", "replace")
    except OSError:
        return ""


@cache
def _digest_distribution(info: Path) -> str:
    # RECORD has a hash for each file, so a reinstall of edited code under one version is noticed.
    # Scripts, bytecode and metadata are left out because they name the machine.
    lines, local = _record(info).splitlines(), ("..", info.name)
    own = [line for line in lines if not line.startswith(local) and line[-1:] != ","]
    return digest("\n".join([info.name, *sorted(own)]).encode())


class Sources:
    """Finds what a locator stands for on this machine, now.

    "module:pkg/a.py" is a file of an importable package, "path:../x.yaml" any other file,
    and "library:torch" whatever provides that name. None depends on where the checkout is.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._search_path = search_path(root)
        self._specs: dict[str, ModuleSpec | None] = {}
        self._digests: dict[str, str] = {}
        # An earlier build in this process may have seen other files.
        invalidate_caches()
        for remembered in (_distribution, _installed_in, _digest_distribution):
            remembered.cache_clear()

    def unchanged(self, digests: Mapping[str, str]) -> bool:
        return all(self.digest(locator) == known for locator, known in digests.items())

    def digest(self, locator: str) -> str:
        """The digest of what `locator` stands for, or "" if that is absent."""
        if locator not in self._digests:
            self._digests[locator] = self._digest(*locator.split(":", 1))
        return self._digests[locator]

    def provides(self, name: str) -> bool:
        """Whether the top-level package of a dotted name could be imported."""
        return self._spec(name.partition(".")[0]) is not None

    def module_file(self, module: str) -> Path | None:
        """The source file of `module`."""
        stem = module.replace(".", "/")
        names = [f"{stem}/__init__.py", f"{stem}.py" if "." in module else module]
        return next((path for path in map(self._find, names) if path and path.is_file()), None)

    def locator(self, path: Path, module: str = "") -> str:
        """The locator of a file, which is looked for in the package of `module` first."""
        top = module.partition(".")[0]
        for place in self._places(top) if top else ():
            if path.is_relative_to(place):
                return "module:" + "/".join([top, *path.relative_to(place).parts])
        shared = next(
            (folder for folder in path.parents if self._root.is_relative_to(folder)), None
        )
        # A file that shares no more than the home folder with the checkout does not move with it.
        if shared is None or Path(os.path.expanduser("~")).is_relative_to(shared):  # noqa: PTH111
            return f"path:{path}"
        return f"path:{os.path.relpath(path, self._root)}"

    def _digest(self, kind: str, name: str) -> str:
        if kind == "library":
            infos = map(_distribution, self._places(name))
            return " ".join(_digest_distribution(info) if info else "present" for info in infos)
        path = self._find(name) if kind == "module" else self._root / name
        return digest_path(path) if path else ""

    def _find(self, name: str) -> Path | None:
        top, _, rest = name.partition("/")
        return next((place / rest for place in self._places(top) if (place / rest).exists()), None)

    def _places(self, top: str) -> list[Path]:
        """The folders of a top-level package, or the file of a top-level module."""
        spec = self._spec(top)
        if spec is None:
            return []
        file = [spec.origin] if spec.origin and spec.has_location else []
        return list(map(absolute, spec.submodule_search_locations or file))

    def _spec(self, top: str) -> ModuleSpec | None:
        if top not in self._specs:
            self._specs[top] = self._search(top)
        return self._specs[top]

    def _search(self, top: str) -> ModuleSpec | None:
        # Not importlib.util.find_spec: it believes sys.modules, where conf.py may have put mocks.
        for finder in sys.meta_path:
            try:
                spec = finder.find_spec(top, self._search_path if finder is PathFinder else None)
            except AttributeError:
                continue
            except ImportError:
                return None
            if spec is not None:
                return spec
        return None
