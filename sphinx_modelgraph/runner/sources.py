"""Names the things that a trace depends on, and finds their present state without importing them.

A *locator* is a kind and a place. Its digest changes when the answer to its question does:

    file:../mypkg/net.py      What does this file hold?
    list:../configs           What is in this folder?
    stat:../local.yaml        Is there a file or a folder here, and how large is the file?
    import:mypkg.net          Which file of the project would this import load?
    installed:../vendor       Which distributions are installed in this folder?
    env:NET_WIDTH             What is in this environment variable?
    outside:                  Has Sphinx started afresh? Nothing else tells of a change in what
                              another program or a server answered.

Places in the project are relative to the folder of conf.py, so the checkout can move.
"""

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Literal, NamedTuple

from sphinx_modelgraph.runner.files import absolute, digest, digest_file
from sphinx_modelgraph.runner.installed import digest_installed, forget_installed, is_library

PathQuestion = Literal["file", "list", "stat", "installed"]
#: Begins a place that the project's code gave relative to the working folder.
WORKING_FOLDER = "<cwd>/"
#: Stands for the name of a variable where code went through all of them.
ALL_VARIABLES = "="
#: A shell or a test runner changes these by itself.
_OF_THE_SHELL = {"_", "PWD", "OLDPWD", "SHLVL", "PYTEST_CURRENT_TEST"}


def search_path(root: Path) -> list[str]:
    """`sys.path` for a worker. A relative entry that conf.py added was meant from its `root`."""
    entries = [str(entry) for entry in sys.path]
    relative = [entry for entry in entries if entry and not Path(entry).is_absolute()]
    return entries + [os.path.normpath(root / entry) for entry in relative]


def _digest_variable(name: str) -> str:
    names = sorted(os.environ.keys() - _OF_THE_SHELL) if name == ALL_VARIABLES else [name]
    return digest(ascii([(each, os.environ.get(each)) for each in names]).encode())


class _Importable(NamedTuple):
    """Where an import would find a module. A namespace package has folders and no file."""

    file: Path | None
    folders: list[str]

    @classmethod
    def of(cls, spec: ModuleSpec) -> "_Importable":
        file = absolute(spec.origin) if spec.origin and spec.has_location else None
        return cls(file, list(spec.submodule_search_locations or ()))


class Sources:
    """The project whose conf.py is in `root`. What lies in the folders `outputs` is ignored.

    `epoch` changes whenever Sphinx starts afresh, as it does with -E.
    """

    def __init__(self, root: Path, outputs: Iterable[str] = (), epoch: str = "") -> None:
        self.root, self._epoch = root, epoch
        self._outputs = [out for out in map(absolute, outputs) if not root.is_relative_to(out)]
        self.search_path = search_path(root)
        # Having one of these folders in common does not make two paths one project.
        home = Path(os.path.expanduser("~"))  # noqa: PTH111
        common = {home, *home.parents, Path(tempfile.gettempdir())}
        self._top = next((up for up in reversed(root.parents) if up not in common), root)
        self._modules: dict[str, _Importable | None] = {}
        self._digests: dict[str, str] = {}
        # An earlier build in this process may have seen other files.
        invalidate_caches()
        forget_installed()

    @cached_property
    def installed(self) -> str:
        """A digest of the installed distributions."""
        digests = (digest_installed(absolute(folder)) for folder in self.search_path)
        return digest(" ".join(dict.fromkeys(filter(None, digests))).encode())

    def unchanged(self, digests: Mapping[str, str]) -> bool:
        return all(self.digest(locator) == known for locator, known in digests.items())

    def digest(self, locator: str) -> str:
        """The digest of `locator`, as it was when this build first asked."""
        if locator not in self._digests:
            kind, place = locator.split(":", 1)
            if kind == "import":
                found = self._digest_import(place)
            elif kind == "env":
                found = _digest_variable(place)
            elif kind == "outside":
                found = self._epoch
            elif place.startswith(WORKING_FOLDER):
                found = self.digest_path(kind, absolute(place.removeprefix(WORKING_FOLDER)))
            else:
                found = self.digest_path(kind, absolute(self.root / place))
            self._digests[locator] = found
        return self._digests[locator]

    def digest_path(self, kind: str, path: Path) -> str:
        """The present answer to a `PathQuestion`, which is "" for what does not exist."""
        try:
            if kind == "file":
                return digest_file(path)
            if kind == "stat":
                link = f" at {path.readlink()!a}" if path.is_symlink() else ""
                return ("folder" if path.is_dir() else f"{path.stat().st_size} bytes") + link
            if kind == "installed":
                return digest_installed(path)
            entries = (entry for entry in path.iterdir() if not self._leads_to_output(entry))
            return digest(ascii(sorted((e.name, e.is_dir()) for e in entries)).encode())
        except OSError:
            return ""

    def place(self, path: Path) -> str:
        """How a locator spells `path`."""
        return os.path.relpath(path, self.root) if self.is_near(path) else str(path)

    def is_near(self, path: Path) -> bool:
        """Whether `path` is likely to be in the same checkout as the docs."""
        return path.is_relative_to(self._top)

    def is_output(self, path: Path) -> bool:
        return "__pycache__" in path.parts or any(map(path.is_relative_to, self._outputs))

    def provides(self, name: str) -> bool:
        """Whether the top-level package of a dotted name could be imported."""
        return self._find(name.partition(".")[0]) is not None

    def module_file(self, module: str) -> Path | None:
        """The file of `module`."""
        found = self._find(module)
        return found.file if found else None

    def _leads_to_output(self, path: Path) -> bool:
        return self.is_output(path) or any(out.is_relative_to(path) for out in self._outputs)

    def _digest_import(self, module: str) -> str:
        found = self._find(module)
        if found is None:
            return ""
        paths = [found.file] if found.file else map(absolute, found.folders)
        return " ".join(self.place(path) for path in paths if not is_library(path))

    def _find(self, module: str) -> _Importable | None:
        if module not in self._modules:
            package, _, name = module.rpartition(".")
            if not package:
                spec = self._search(name)
            else:
                parent = self._find(package)
                spec = PathFinder.find_spec(name, parent.folders) if parent else None
            self._modules[module] = _Importable.of(spec) if spec else None
        return self._modules[module]

    def _search(self, top: str) -> ModuleSpec | None:
        # Not importlib.util.find_spec: it believes sys.modules, where conf.py may have put mocks.
        for finder in sys.meta_path:
            try:
                spec = finder.find_spec(top, self.search_path if finder is PathFinder else None)
            except AttributeError:
                continue
            except ImportError:
                return None
            if spec is not None:
                return spec
        return None
