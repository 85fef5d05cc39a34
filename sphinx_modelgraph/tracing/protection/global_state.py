"""Undoes what a model's code leaves in globals, classes, closures and caches.

A tensor that it leaves there may have no data, so a later real call would compute garbage, and our
own next run would show a constant where the first showed how it is computed.

All of the project's state is put back. A library's is where it holds tensors or counts, or where
the project has called a setter. The rest is mostly notes of what the library has set up, which must
not be done twice.
"""

import ast
import gc
import itertools
import os
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from operator import is_
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.protection import reach
from sphinx_modelgraph.tracing.protection.imports import imports_through
from sphinx_modelgraph.tracing.protection.reach import UNSET, Places, Reachable, ReachedState
from sphinx_modelgraph.tracing.running.patching import patched
from sphinx_modelgraph.tracing.running.storages import Backups
from sphinx_modelgraph.tracing.subjects.state import Snapshot

#: A library's container with more items is a registry. It is saved, but not searched.
_MOST_SEARCHED = 32
#: How deep a tensor is looked for in a value.
_MAX_NESTING = 5
_CHANGEABLE = (dict, list, set, deque, Tensor)


class GlobalState:
    """The state outside one model. What a build changes lasts until the next build, or the end."""

    def __init__(self) -> None:
        self._reach, self._found = Reachable(), ReachedState()
        self._saved: list[_SavedGlobal] = []
        #: Undoes writes to the tensors in that state.
        self.backups = Backups()
        #: The project has imported one of its modules, which may have entered itself in registries.
        self._has_imported = False
        self._environment: dict[str, str] = {}
        #: The modules that a running import has loaded so far. None outside an import.
        self._loaded: list[Any] | None = None

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Put all back in the end, with the environment, the working folder and torch's hooks."""
        self._environment, folder = dict(os.environ), Path.cwd()
        members = vars(nn.modules.module).values()
        hooks = Snapshot({}, [each for each in members if type(each) is OrderedDict])
        try:
            with imports_through(self._import):
                yield
        finally:
            self._rewind()
            hooks.restore()
            os.chdir(folder)
            _assign(os.environ, _differences(self._environment, dict(os.environ)))

    @contextmanager
    def building(self, roots: Iterable[Any]) -> Iterator[None]:
        """Undo the last build, and save what `roots` and each module that is made can change."""
        self._rewind()
        self.include(roots)
        plain, kinds = nn.Module.__init__, set()

        @wraps(plain)
        def init(module: nn.Module, *args: Any, **kwargs: Any) -> None:
            if type(module) not in kinds and self._loaded is None:
                kinds.add(type(module))
                self.include([type(module)])
            plain(module, *args, **kwargs)

        with patched(nn.Module, "__init__", init):
            yield

    @contextmanager
    def running(self, roots: Iterable[Any]) -> Iterator[None]:
        """Undo what one run changes, and keep what the build did."""
        self.include(roots)
        count, backups, self.backups = len(self._saved), self.backups, Backups()
        self._save(self._found)
        try:
            yield
        finally:
            self._restore(count)
            self.backups = backups

    def module_names(self) -> set[str]:
        """The Python modules whose variables the model's code names."""
        variables = self._found.project.variables + self._found.library.variables
        return {str(namespace.get("__name__")) for namespace, _ in variables}

    def include(self, roots: Iterable[Any]) -> None:
        """Save the state that `roots` lead to, as far as that is new."""
        while roots:
            found = self._reach.from_roots(roots)
            self._found.project.extend(found.project)
            self._found.library.extend(found.library)
            roots = self._save(found)

    def _save(self, found: ReachedState) -> list[Any]:
        """Returns the functions and classes that the saved data refers to."""
        with internals.unobserved():
            own = _SavedGlobal(found.project, is_library=False)
            lent = _SavedGlobal(found.library, is_library=True, more=own.snapshot.passed_over)
            self._saved += [own, lent]
            self.backups.watch(own.tensors + lent.tensors)
        return own.snapshot.code + lent.snapshot.code

    def _restore(self, count: int) -> None:
        with internals.unobserved():
            self.backups.restore()
            while len(self._saved) > count:
                saved = self._saved.pop()
                is_careful = saved.is_library or self._has_imported
                saved.restore(_holds_tensor if is_careful else lambda value: True)

    def _rewind(self) -> None:
        self._restore(0)
        self._reach, self._found = Reachable(), ReachedState()
        self._has_imported = False

    def _import(self, load: Callable[[], Any]) -> Any:
        """What an import sets stays. Its modules are saved once all of them are complete."""
        if self._loaded is not None:
            loaded = self._loaded
            loaded.append(module := load())
            return module
        before, self._loaded = dict(os.environ), []
        try:
            module = self._import(load)
        finally:
            loaded, self._loaded = self._loaded, None
            _assign(self._environment, _differences(dict(os.environ), before))
        if own := [each for each in loaded if _is_project_module(each)]:
            self._has_imported = True
            self.include(own)
        return module


class _Data(Snapshot):
    """The data in global state. It notes the code that it meets, and what is a library's."""

    def __init__(self, data: list[Any], is_library: bool) -> None:
        self._is_library = is_library
        self.most_searched = _MOST_SEARCHED if is_library else self.most_searched
        self.passed_over: list[Any] = []
        super().__init__({})
        self.add_state(data)

    def enters(self, value: Any) -> bool:
        kind = type(value)
        is_lent = not issubclass(kind, nn.Module) and reach.is_library(reach.namespace_of(kind))
        if is_lent and not self._is_library:
            self.passed_over.append(value)
            return False
        return True


class _SavedGlobal:
    """What some places held at one moment."""

    def __init__(self, places: Places, is_library: bool, more: Iterable[Any] = ()) -> None:
        self.is_library = is_library
        self._variables = [
            (namespace, {name: namespace.get(name, UNSET) for name in names})
            for namespace, names in places.variables
        ]
        self._classes = [(kind, dict(vars(kind))) for kind in places.classes]
        self._cells = [(cell, reach.contents(cell)) for cell in places.cells]
        self._memos = [(memo, set(_entries(memo))) for memo in places.memos]
        held = [value for _, values in self._variables + self._classes for value in values.values()]
        held += [value for _, value in self._cells]
        data = [
            *places.data,
            *more,
            *(value for value in held if issubclass(type(value), _CHANGEABLE)),
        ]
        self.snapshot = _Data(data, is_library)
        self.tensors = [t for t in self.snapshot.tensors if type(t) in (Tensor, nn.Parameter)]
        self.snapshot.protect([tensor for tensor in self.tensors if not tensor.is_meta], [])
        # A counter cannot be set back, so the code gets a copy of it.
        for namespace, values in self._variables:
            _assign(namespace, _copied_counters(values))
        for kind, values in self._classes:
            _assign_attributes(kind, _copied_counters(values))

    def restore(self, matters: Callable[[Any], bool]) -> None:
        """Undo the changes to each holder for which `matters` is true of what it now holds."""
        self.snapshot.restore(matters)
        changes: list[tuple[Any, dict[str, Any], dict[str, Any]]] = []
        for namespace, values in self._variables:
            now = {name: namespace.get(name, UNSET) for name in values}
            changes.append((partial(_assign, namespace), values, now))
        for kind, values in self._classes:
            changes.append((partial(_assign_attributes, kind), values, dict(vars(kind))))
        for cell, value in self._cells:
            now = {"cell_contents": reach.contents(cell)}
            changes.append((partial(_assign_attributes, cell), {"cell_contents": value}, now))
        for assign, then, now in changes:
            if undoing := _differences(then, now):
                new = [now.get(name) for name in undoing]
                if matters(new) or any(type(value) in (int, itertools.count) for value in new):
                    assign(undoing)
        for memo, keys in self._memos:
            entries = _entries(memo)
            if (new_keys := entries.keys() - keys) and _holds_tensor(gc.get_referents(memo)):
                _assign(entries, dict.fromkeys(new_keys, UNSET))


def _is_project_module(module: Any) -> bool:
    namespace = getattr(module, "__dict__", {})
    has_file = namespace.get("__file__") is not None
    return has_file and reach.is_followed(namespace) and not reach.is_library(namespace)


def _differences(wanted: dict[Any, Any], present: dict[Any, Any]) -> dict[Any, Any]:
    """What to assign to turn `present` into `wanted`. A module that was imported stays."""
    if list(wanted) == list(present) and all(map(is_, wanted.values(), present.values())):
        return {}
    differing = {}
    for name in wanted.keys() | present.keys():
        old, new = wanted.get(name, UNSET), present.get(name, UNSET)
        is_same = old is new or (type(old) is type(new) is str and old == new)
        if not (is_same or issubclass(type(new), type(os))):
            differing[name] = old
    return differing


def _assign(mapping: Any, values: dict[Any, Any]) -> None:
    for name, value in values.items():
        if value is UNSET:
            mapping.pop(name, None)
        else:
            mapping[name] = value


def _assign_attributes(owner: Any, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if value is UNSET:
            delattr(owner, name)
        else:
            setattr(owner, name, value)


def _copied_counters(values: dict[str, Any]) -> dict[str, Any]:
    counters = {
        name: repr(value) for name, value in values.items() if type(value) is itertools.count
    }
    return {
        name: itertools.count(*ast.literal_eval(f"{text.removeprefix('count')[:-1]},)"))
        for name, text in counters.items()
    }


def _entries(memo: Any) -> dict[Any, Any]:
    """The dict inside a `functools` cache. `cache_clear` would drop the caller's entries too."""
    dicts = (each for each in gc.get_referents(memo) if type(each) is dict)
    return [each for each in dicts if each is not vars(memo)][-1]


def _holds_tensor(value: Any) -> bool:
    """Whether a tensor or a module is in `value`, or in the data that it refers to."""
    level = [value]
    for _ in range(_MAX_NESTING):
        if any(issubclass(type(each), Tensor | nn.Module) for each in level):
            return True
        data = (each for each in level if not callable(each) and type(each) is not type(os))
        level = gc.get_referents(*data)
    return False
