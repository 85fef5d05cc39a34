"""A record of what the project's code loads: its modules, and the files that they read."""

import importlib
import os
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from sphinx_modelgraph.runner.sources import absolute, digest_path, is_library

#: Stands for the running job among the names of modules.
JOB = ""
_TRACER = "sphinx_modelgraph.tracing"
_BOOKKEEPERS = ("sphinx_modelgraph.runner", "sphinx_modelgraph.runner.worker")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")
_EVENTS = frozenset({"open", "os.listdir", "os.scandir"})
_WRITING = os.O_WRONLY | os.O_RDWR


@dataclass(frozen=True)
class Source:
    """A module's file, and what it held when it was imported."""

    path: Path
    text: bytes


class Loads:
    """Watches this process from `install` on. A module is the project's unless it is a library."""

    def __init__(self) -> None:
        self.modules: dict[str, Source] = {}
        #: For each module, what it imported other than by an import statement.
        self.imports: defaultdict[str, set[str]] = defaultdict(set)
        self._reads: defaultdict[str, set[Path]] = defaultdict(set)
        self._digests: dict[Path, str] = {}
        self._written: set[Path] = set()

    def install(self) -> None:
        library_code, plain_import = SourceFileLoader.get_code, importlib.import_module

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            path = absolute(loader.path)
            if is_library(path):
                return library_code(loader, name)
            # Bytecode is never used: it is trusted by size and time, and a backdated edit has both.
            self.modules[name] = Source(path, loader.get_data(loader.path))
            if not _is_importlib(sys._getframe(2)):
                self._note_import(name)
            return loader.source_to_code(self.modules[name].text, loader.path)

        def import_module(name: str, package: str | None = None) -> ModuleType:
            module = plain_import(name, package)
            # The tracer's own imports only lead to a name, which says better what is used.
            if not _asker(sys._getframe(1)).startswith(_TRACER):
                self._note_import(resolve_name(name, package))
            return module

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        importlib.import_module = import_module
        sys.addaudithook(self._audit)

    def begin_job(self) -> None:
        self.imports.pop(JOB, None)
        self._reads.pop(JOB, None)

    def files_read(self, module: str) -> dict[Path, str]:
        """Digests of the files that `module` read, but for those that this process wrote."""
        return {path: self._digests[path] for path in self._reads[module] - self._written}

    def _note_import(self, name: str) -> None:
        for module in self._callers():
            self.imports[module].add(name)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or isinstance(arguments[0], int | None):
            return
        if _asker(sys._getframe(1)).startswith(_BOOKKEEPERS):
            return
        # On an error, the call itself is about to fail with a better message.
        with suppress(OSError, ValueError):
            path = absolute(os.fsdecode(arguments[0]))
            if event != "open":
                # A package that imports whatever it finds in a folder depends on what is there.
                if (path / "__init__.py").is_file() and not _is_importlib(sys._getframe(1)):
                    self._note_read(path)
            elif arguments[2] & _WRITING:
                self._written.add(path)
            else:
                self._note_read(path)

    def _note_read(self, path: Path) -> None:
        if path.suffix != ".pyc" and not str(path).startswith(_SYSTEM) and not is_library(path):
            if path not in self._digests:
                self._digests[path] = digest_path(path)
            for module in self._callers():
                self._reads[module].add(path)

    def _callers(self) -> set[str]:
        """The project's modules on the stack, up to the one being imported or else the job."""
        callers = set()
        frame: Any = sys._getframe(1)
        while frame:
            name = frame.f_globals.get("__name__")
            if name in self.modules:
                callers.add(name)
            if frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__"):
                return callers
            frame = frame.f_back
        return callers | {JOB}


def _asker(frame: FrameType | None) -> str:
    """The module for which the standard library is at work in `frame`."""
    while frame:
        name = str(frame.f_globals.get("__name__"))
        if name.partition(".")[0] not in sys.stdlib_module_names:
            return name
        frame = frame.f_back
    return ""


def _is_importlib(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")
