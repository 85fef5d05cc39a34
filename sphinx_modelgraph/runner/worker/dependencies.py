"""Which of the loaded modules and files a model came from.

Following every import would tie each model to its whole package, through `__init__`. So this
follows the names that code really uses, through re-exports, to the modules that define them.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sphinx_modelgraph.runner.sources import Sources, digest, digest_path
from sphinx_modelgraph.runner.worker.loads import JOB, Loads
from sphinx_modelgraph.runner.worker.outline import Outline

_ITSELF = ":"
_DEEPEST = 8


class Dependencies:
    def __init__(self, loads: Loads, sources: Sources) -> None:
        self._loads, self._sources = loads, sources
        self._outlines: dict[str, Outline] = {}
        self._records: dict[str, dict[str, str]] = {}

    def digests(self, names: Iterable[str], modules: Iterable[str] = ()) -> dict[str, str]:
        """By locator, all that is needed by code that uses the dotted `names` and by `modules`."""
        starts = [*names, *self._loads.imports[JOB], *map(_module_only, ["torch", *modules])]
        # A module that adds to another's registry, or patches it, is used without being named.
        starts += map(_module_only, self.meddlers(with_decorators=True))
        reached = _reach(starts, self._next_names)
        needed = {name.removesuffix(_ITSELF) for name in reached if name.endswith(_ITSELF)}
        digests = self._files_read(JOB)
        for module in sorted(needed):
            if module not in self._records:
                self._records[module] = self._record(module)
            digests |= self._records[module] | self._files_read(module)
        return digests

    def meddlers(self, with_decorators: bool = False) -> set[str]:
        """The project's modules that change some other module while they are imported."""
        found = set()
        for module in self._loads.modules:
            outline = self._outline(module)
            called = outline.called | outline.decorators if with_decorators else outline.called
            if outline.assigned or any(map(self._is_the_projects, called)):
                found.add(module)
        return found

    def imported_by(self, names: Iterable[str]) -> set[str]:
        """What importing `names` would load in a fresh interpreter."""

        def imported(name: str) -> Iterator[str]:
            yield name.rpartition(".")[0] or name
            if name in self._loads.modules:
                yield from self._outline(name).imported | self._loads.imports[name]

        return _reach(names, imported)

    def _next_names(self, name: str) -> Iterator[str]:
        """What using `name` needs in turn."""
        if name.endswith(_ITSELF):
            module = name.removesuffix(_ITSELF)
            yield _module_only(module.rpartition(".")[0] or module)
            if module in self._loads.modules:
                yield from self._outline(module).used | self._loads.imports[module]
                # Whether an optional import is there can decide what a model is built from.
                yield from (
                    _module_only(n.partition(".")[0]) for n in self._outline(module).imported
                )
            return
        module, _, rest = name.partition(".")
        while True:
            yield _module_only(module)
            first, _, after = rest.partition(".")
            if module in self._loads.modules:
                yield from self._exported(module, first, after)
            if not first or f"{module}.{first}" not in sys.modules:
                return
            module, rest = f"{module}.{first}", after

    def _exported(self, module: str, first: str, after: str) -> Iterator[str]:
        """Where `module` got its attribute `first` from; with none, where it got all of them."""
        outline = self._outline(module)
        if not first:
            yield from (name for names in outline.bindings.values() for name in names)
            yield from (name for name in self._loads.modules if name.startswith(f"{module}."))
            return
        # After "from .net import net", the name pkg.net would grow without end.
        if after.count(".") < _DEEPEST:
            yield from outline.resolve((first, *filter(None, after.split("."))))

    def _record(self, module: str) -> dict[str, str]:
        if source := self._loads.modules.get(module):
            return {self._sources.locator(source.path, module): digest(source.text)}
        top = module.partition(".")[0]
        if top in sys.stdlib_module_names:
            return {}
        record = {f"library:{top}": self._sources.digest(f"library:{top}")}
        # The file too, for an edit in place, and for a compiled module of the project.
        if file := getattr(sys.modules.get(module), "__dict__", {}).get("__file__"):
            record[self._sources.locator(Path(file), module)] = digest_path(Path(file))
        return record

    def _files_read(self, module: str) -> dict[str, str]:
        files = self._loads.files_read(module)
        return {self._sources.locator(path, module): known for path, known in files.items()}

    def _is_the_projects(self, name: str) -> bool:
        parts = name.split(".")
        return any(".".join(parts[:end]) in self._loads.modules for end in range(1, len(parts) + 1))

    def _outline(self, module: str) -> Outline:
        if module not in self._outlines:
            source = self._loads.modules[module]
            package = module if source.path.stem == "__init__" else module.rpartition(".")[0]
            self._outlines[module] = Outline(source.text, package)
        return self._outlines[module]


def _module_only(module: str) -> str:
    """Stands for a module's own code, where its plain name stands for all that it holds."""
    return module + _ITSELF


def _reach(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> set[str]:
    reached: set[str] = set()
    pending = list(starts)
    while pending:
        name = pending.pop()
        if name not in reached:
            reached.add(name)
            pending.extend(following(name))
    return reached
