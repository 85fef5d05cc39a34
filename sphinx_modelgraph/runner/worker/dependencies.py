"""Records what a process learns from outside, so that the cache can tell when that changes.

A trace depends on every module that its process imported, on the files and folders that the process
read, listed or looked for, and on the environment variables that it read. Nothing is asked about
which of them the model really used: a module that only fills a registry counts like any other.
"""

import glob
import os
import pathlib
import re
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from sphinx_modelgraph.runner.files import absolute
from sphinx_modelgraph.runner.installed import installed_root, is_library
from sphinx_modelgraph.runner.sources import WORKING_FOLDER, PathQuestion, Sources
from sphinx_modelgraph.runner.worker.callers import asked_by, callers, in_project, in_stdlib
from sphinx_modelgraph.runner.worker.environment import watch_variables

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")
_LISTINGS = frozenset({"os.listdir", "os.scandir"})
_OUTSIDE = frozenset({"subprocess.Popen", "os.system", "socket.connect"})
_CHANGES = frozenset({"os.mkdir", "os.remove", "os.rename", "os.rmdir"})
_EVENTS = _LISTINGS | _OUTSIDE | _CHANGES | {"open", "sqlite3.connect"}
_FILE_NAME = re.compile(r"[^\n\0]{0,250}\w\.[A-Za-z]\w{0,11}")
_IMPORT_SYSTEM = ("importlib._bootstrap", "zipimport")
#: What these read is covered by the set of installed distributions, or is the worker's own affair.
_BOOKKEEPERS = (
    "importlib.metadata",
    "sphinx_modelgraph.runner.installed",
    "sphinx_modelgraph.tracing.protection.effects",
    "sphinx_modelgraph.machine",
    "sphinx_modelgraph.runner.worker.imports",
)
#: These raise no audit event. Depending on Python's version and platform, the later ones do not
#: go through `os.stat` either.
_LOOKUPS = (
    (os, ("stat", "lstat", "access")),
    (os.path, ("exists", "lexists", "isfile", "isdir")),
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
        self._variables: set[str] = set()
        #: The project's code asked another program or a server.
        self._went_outside = False
        #: The files of installed distributions that were imported or read, by their package.
        self._installed: dict[Path, set[str]] = {}
        #: The modules whose files have been noted.
        self._loaded: set[str] = set()
        #: For each question about a path, its locator and the answer that was first seen.
        self._seen: dict[tuple[PathQuestion, Path], tuple[str, str]] = {}
        #: Paths that this process wrote, made or removed.
        self._changed: set[Path] = set()
        #: Files that it wrote before it ever looked at them, so that they tell it nothing.
        self._own: set[Path] = set()
        self._thread = threading.local()

    def watch(self) -> None:
        self.note_imports()
        self._compile_from_source()
        sys.meta_path.insert(0, self)
        self._watch_lookups()
        self._watch_links()
        watch_variables(self._variables)

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS:
                self._quietly(self._note_event, event, arguments)

        sys.addaudithook(audit)

    def digests(self) -> dict[str, str]:
        """The digest of all that was seen so far, by locator."""
        self.note_imports()
        self._quietly(self._note_own_changes)
        return dict(self._seen.values())

    def pending(self) -> tuple[str, ...]:
        """The locators whose digests only the build can give."""
        locators = [f"import:{name}" for name in self.searched]
        locators += [f"env:{name}" for name in self._variables if name.isprintable()]
        return tuple(sorted(locators + (["outside:"] if self._went_outside else [])))

    def packages(self) -> dict[str, list[str]]:
        """The installed files that were seen so far, by the place of their package."""
        return {self._sources.place(root): sorted(files) for root, files in self._installed.items()}

    def note_imports(self) -> None:
        """Note the modules that are loaded. Do it before a fork, or each fork does it again."""
        self._quietly(self._note_loaded_modules)

    def note_names(self, texts: Iterable[object], folder: Path | None = None) -> None:
        """Note the files that `texts` name. Compiled code may read one, and raise no event."""
        for text in texts:
            if isinstance(text, CodeType | tuple):
                self.note_names(text if isinstance(text, tuple) else text.co_consts, folder)
            elif isinstance(text, str) and _FILE_NAME.fullmatch(text):
                for name in [text, *([folder / text] if folder else [])]:
                    self._quietly(self._note_named, name)

    def _note_named(self, name: str | Path) -> None:
        if Path(name).is_file():
            self._note("file", name)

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
            code = loader.source_to_code(loader.get_data(loader.path), loader.path)
            self.note_names([code], path.parent)
            return code

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def _watch_lookups(self) -> None:
        noting = {}
        for owner, names in _LOOKUPS:
            for name in names:
                plain = getattr(owner, name)
                noting[id(plain)] = self._noting_lookups(plain)
                setattr(owner, name, noting[id(plain)])
        # In some versions of Python, the classes behind `Path` have kept the plain functions.
        members = [*vars(glob).values(), *vars(pathlib).values()]
        for kind in (member for member in members if isinstance(member, type)):
            for name, kept in list(vars(kind).items()):
                if stand_in := noting.get(id(getattr(kept, "__wrapped__", kept))):
                    setattr(kind, name, staticmethod(stand_in))

    def _watch_links(self) -> None:
        """Watch `realpath` only where it meets a link. `inspect` calls it for every module."""
        plain = os.path.realpath

        @wraps(plain)
        def realpath(path: Any, **kwargs: Any) -> Any:
            resolved: list[Any] = []
            self._quietly(lambda: resolved.append(plain(path, **kwargs)))
            has_no_link = resolved == [os.path.abspath(path)]  # noqa: PTH100
            return resolved[0] if has_no_link else plain(path, **kwargs)

        os.path.realpath = realpath  # type: ignore[assignment]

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
        elif event in _OUTSIDE:
            asker = next((frame for frame in callers() if not in_stdlib(frame)), None)
            self._went_outside |= asker is not None and in_project(asker)
        elif event == "sqlite3.connect":
            self._note("file", given)
        elif event in _CHANGES:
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
        if asked_by(_BOOKKEEPERS):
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
        new = sys.modules.keys() - self._loaded
        self._loaded |= new
        for name in sorted(new):
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and is_library(file):
                self._note_installed(file)
            elif isinstance(file, str):
                self._record("file", absolute(file))

    def _note_installed(self, name: str) -> None:
        file = os.path.normpath(name)
        if file.isprintable() and (root := installed_root(file)):
            self._installed.setdefault(root, set()).add(file[len(str(root)) - len(root.name) :])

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
            if kind == "file" and not name.endswith((".py", ".pyc")) and not asked_by(_BOOKKEEPERS):
                self._note_installed(name)
            return
        path = absolute(name)
        if (kind, path) in self._seen or not self._counts(kind, path):
            return
        relative = not Path(name).is_absolute() and Path.cwd() == self._working_folder
        self._record(kind, path, WORKING_FOLDER + name if relative else "")

    def _counts(self, kind: PathQuestion, path: Path) -> bool:
        if path in self._own or str(path).startswith(_SYSTEM) or self._sources.is_output(path):
            return False
        if is_library(path) or asked_by(_BOOKKEEPERS + (_IMPORT_SYSTEM if kind != "file" else ())):
            return False
        # To follow symbolic links, realpath looks at every folder on the way down from the root.
        if kind == "stat" and asked_by(("realpath",)) and not path.is_symlink():
            return False
        if self._sources.is_near(path) or not self._search_path.isdisjoint([path, *path.parents]):
            return True
        # Elsewhere, libraries keep caches and probe the machine. Only the data that they read
        # for a model counts, and whatever the project's code asks for itself.
        frames = [frame for frame in callers() if not in_stdlib(frame)]
        if frames and in_project(frames[0]):
            return True
        importing = next((frame for frame in frames if frame.f_code.co_name == "<module>"), None)
        return kind == "file" and path.is_file() and (not importing or in_project(importing))

    def _record(self, kind: PathQuestion, path: Path, place: str = "") -> None:
        if (kind, path) not in self._seen:
            # JSON cannot hold a name that is not Unicode. Misspelt, it is never found unchanged.
            place = (place or self._sources.place(path)).encode(errors="replace").decode()
            locator = f"{kind}:{place}"
            self._seen[kind, path] = locator, self._sources.digest_path(kind, path)
