"""Records what a process learns from the file system, so that the cache can tell when it changes.

A trace depends on every module of the project that its process imported, and on the files and
folders that the process read, listed or looked for. Nothing is asked about which of them the
model really used: a module that only fills a registry counts like any other.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from sphinx_modelgraph.runner.files import absolute
from sphinx_modelgraph.runner.installed import is_library
from sphinx_modelgraph.runner.sources import WORKING_FOLDER, PathQuestion, Sources

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")
_LISTINGS = frozenset({"os.listdir", "os.scandir"})
_EVENTS = _LISTINGS | {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
_IMPORT_SYSTEM = ("importlib._bootstrap", "zipimport")
#: What these read is covered by the set of installed distributions, or is the worker's own affair.
_BOOKKEEPERS = (
    "importlib.metadata",
    "sphinx_modelgraph.runner.installed",
    "sphinx_modelgraph.runner.worker.imports",
)
#: These raise no audit event. Depending on Python's version and platform, the later ones do not
#: go through `os.stat` either.
_LOOKUPS = (
    (os, ("stat", "lstat", "access")),
    (os.path, ("exists", "lexists", "isfile", "isdir")),
    (Path, ("stat",)),
)
# setuptools answers a search for distutils by importing it.
_NEVER_THE_PROJECTS = sys.stdlib_module_names | {"distutils"}


class Dependencies:
    """Watches this process and its forks, from the call of `watch` on."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._working_folder = Path.cwd()
        self._search_path = set(map(absolute, sources.search_path))
        #: The project's modules that were imported from source.
        self.modules: list[str] = []
        #: The names that the import system searched for, whether it found them or not.
        self.searched: set[str] = set()
        #: For each question about a path, its locator and the answer that was first seen.
        self._seen: dict[tuple[PathQuestion, Path], tuple[str, str]] = {}
        #: Paths that this process wrote, made or removed.
        self._changed: set[Path] = set()
        #: Files that it wrote before it ever looked at them, so that they tell it nothing.
        self._own: set[Path] = set()
        self._thread = threading.local()

    def watch(self) -> None:
        self._note_loaded_modules()
        self._compile_from_source()
        sys.meta_path.insert(0, self)
        for owner, names in _LOOKUPS:
            for name in names:
                setattr(owner, name, self._noting_lookups(getattr(owner, name)))

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS:
                self._quietly(self._note_event, event, arguments)

        sys.addaudithook(audit)

    def digests(self) -> dict[str, str]:
        """The digest of all that was seen so far, by locator."""
        self._quietly(self._note_loaded_modules)
        self._quietly(self._note_own_changes)
        return dict(self._seen.values())

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> None:
        """Note a search of the import system. As a finder this finds nothing itself."""
        self._quietly(self._note_search, name, path)

    def _quietly(self, note: Callable[..., None], *arguments: Any) -> None:
        """Call `note`, and ignore what that does to the file system in turn."""
        if getattr(self._thread, "noting", False):
            return
        self._thread.noting = True
        try:
            # With a bad path, the watched call itself is about to fail with a better message.
            with suppress(OSError, TypeError, ValueError):
                note(*arguments)
        finally:
            self._thread.noting = False

    def _compile_from_source(self) -> None:
        """Never use the project's bytecode: a backdated edit passes Python's check of it."""
        library_code = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            path = absolute(loader.path)
            if is_library(path):
                return library_code(loader, name)
            self.modules.append(name)
            self._quietly(self._record, "file", path)
            return loader.source_to_code(loader.get_data(loader.path), loader.path)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def _noting_lookups(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def noting(*args: Any, **kwargs: Any) -> Any:
            if kwargs.get("dir_fd") is None:
                self._quietly(self._note, "stat", args[0] if args else kwargs.get("path"))
            return function(*args, **kwargs)

        # shutil looks a function up in these sets to learn which arguments it takes.
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in able:
                able.add(noting)
        return noting

    def _note_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        given = arguments[0]
        if event in _LISTINGS:
            self._note("list", os.curdir if given is None else given)
        elif event != "open":
            paths = arguments[: 2 if event == "os.rename" else 1]
            self._changed.update(absolute(os.fsdecode(path)) for path in paths)
        else:
            flags = arguments[2]
            if flags & (os.O_WRONLY | os.O_RDWR):
                path = absolute(os.fsdecode(given))
                self._changed.add(path)
                if flags & (os.O_TRUNC | os.O_EXCL) and ("stat", path) not in self._seen:
                    self._own.add(path)
            # Code that writes a default where it finds no file would read that file next time.
            if not flags & os.O_WRONLY or (flags & os.O_TRUNC and ("stat", path) in self._seen):
                self._note("file", given)

    def _note_search(self, name: str, path: Sequence[str] | None) -> None:
        if name in _NEVER_THE_PROJECTS or (path and all(map(is_library, path))):
            return
        if _asked_by(_BOOKKEEPERS):
            return
        self.searched.add(name)
        # The build cannot repeat a search in a folder that the project's code added to the path.
        for folder in set(map(absolute, () if path else sys.path)) - self._search_path:
            if not is_library(folder):
                self._record("installed", folder)
                self._record("stat", folder / f"{name}.py")
                self._record("stat", folder / name / "__init__.py")

    def _note_loaded_modules(self) -> None:
        """Note compiled modules, and those that were imported before the watch began."""
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and not is_library(file):
                self._record("file", absolute(file))

    def _note_own_changes(self) -> None:
        """What the process itself changed is expected next time as it was left."""
        folders = {path.parent for path in self._changed}
        for (kind, path), (locator, _) in self._seen.items():
            touched = path in folders or not self._changed.isdisjoint([path, *path.parents])
            if touched:
                self._seen[kind, path] = locator, self._sources.digest_path(kind, path)

    def _note(self, kind: PathQuestion, given: Any) -> None:
        name = os.fsdecode(given)
        if os.path.isabs(name) and is_library(os.path.dirname(name)):  # noqa: PTH117, PTH120
            return
        path = absolute(name)
        if (kind, path) in self._seen or not self._counts(kind, path):
            return
        relative = not Path(name).is_absolute() and Path.cwd() == self._working_folder
        self._record(kind, path, WORKING_FOLDER + name if relative else "")

    def _counts(self, kind: PathQuestion, path: Path) -> bool:
        if path in self._own or str(path).startswith(_SYSTEM) or self._sources.is_output(path):
            return False
        if is_library(path) or _asked_by(_BOOKKEEPERS + (_IMPORT_SYSTEM if kind != "file" else ())):
            return False
        # To follow symbolic links, realpath looks at every folder on the way down from the root.
        if kind == "stat" and _asked_by(("realpath",)) and not path.is_symlink():
            return False
        if self._sources.is_near(path) or not self._search_path.isdisjoint([path, *path.parents]):
            return True
        # Elsewhere, libraries keep caches and probe the machine. Only the data that they read
        # for a model counts, and whatever the project's code asks for itself.
        frames = [frame for frame in _callers() if not _in_stdlib(frame)]
        if frames and _in_project(frames[0]):
            return True
        importing = next((frame for frame in frames if frame.f_code.co_name == "<module>"), None)
        return kind == "file" and path.is_file() and (not importing or _in_project(importing))

    def _record(self, kind: PathQuestion, path: Path, place: str = "") -> None:
        if (kind, path) not in self._seen:
            # JSON cannot hold a name that is not Unicode. Misspelt, it is never found unchanged.
            place = (place or self._sources.place(path)).encode(errors="replace").decode()
            locator = f"{kind}:{place}"
            self._seen[kind, path] = locator, self._sources.digest_path(kind, path)


def _callers() -> Iterator[FrameType]:
    """The frames that led to a watched call, the innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if _module_of(frame) not in (__name__, "__main__"):
            yield frame
        frame = frame.f_back


def _asked_by(names: tuple[str, ...]) -> bool:
    """Whether the watched call comes from one of these modules or functions.

    It may come through the standard library, but not through any other code.
    """
    for frame in _callers():
        if _module_of(frame).startswith(names) or frame.f_code.co_name in names:
            return True
        if not _in_stdlib(frame):
            break
    return False


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _in_stdlib(frame: FrameType) -> bool:
    return _module_of(frame).partition(".")[0] in sys.stdlib_module_names


def _in_project(frame: FrameType) -> bool:
    return not is_library(frame.f_code.co_filename)
