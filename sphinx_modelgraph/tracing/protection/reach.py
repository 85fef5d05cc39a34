"""Finds the state outside a model that its code can change, by following the names in that code.

From a class it goes to the methods, and from a function to the global variables and closures that
it names, and on to the functions, classes and modules in those. Nothing is run.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from sphinx_modelgraph.tracing.recording.containers import SCALARS

MEMO = type(cache(int))
#: Their state is `isolated`'s to keep, or is none of the model's business.
_NOT_FOLLOWED = sys.stdlib_module_names - {"__main__"} | {"torch", "numpy", "sphinx_modelgraph"}
#: How many functions deep a library's code is followed. The project's is followed to its end.
_LIBRARY_DEPTH = 3
#: What such a function of a library changes is the doing of the project that calls it.
_SETTER = re.compile(r"(set|enable|disable|use)_")


@dataclass
class Places:
    """Where state is kept."""

    #: Each module's globals, with the names that the code uses.
    variables: list[tuple[dict[str, Any], Iterable[str]]] = field(default_factory=list)
    classes: list[type] = field(default_factory=list)
    cells: list[CellType] = field(default_factory=list)
    memos: list[Any] = field(default_factory=list)
    #: Containers, tensors and other objects that those hold.
    data: list[Any] = field(default_factory=list)

    def extend(self, other: "Places") -> None:
        for name, found in vars(other).items():
            getattr(self, name).extend(found)


@dataclass
class ReachedState:
    """The places in the project's own code, and those in installed libraries."""

    project: Places = field(default_factory=Places)
    library: Places = field(default_factory=Places)


class Reachable:
    """Finds each place once."""

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}
        self._names: dict[int, set[str]] = {}

    def from_roots(self, roots: Iterable[Any]) -> ReachedState:
        """The places that `roots` lead to, and that no earlier call has found."""
        found = ReachedState()
        pending = [(root, found.project, 0) for root in roots]
        for value, holder, depth in pending:
            if type(value) in SCALARS or id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            home = _home(value)
            if home is None:
                pending += [(inner, holder, depth) for inner in _unwrapped(value, holder)]
            elif is_followed(home) and not (is_library(home) and depth > _LIBRARY_DEPTH):
                is_setting = holder is found.project and _SETTER.match(
                    getattr(value, "__name__", "")
                )
                places = found.library if is_library(home) and not is_setting else found.project
                deeper = depth + is_library(home)
                pending += [(inner, places, deeper) for inner in self._inside(value, places)]
            elif isinstance(value, FunctionType) and value.__closure__:
                # A decorator of torch's, say, leads on to the function that it wraps.
                wrapped = vars(value).get("__wrapped__")
                pending.append((wrapped, holder, depth))
        return found

    def _inside(self, value: Any, places: Places) -> Iterator[Any]:
        if isinstance(value, ModuleType):
            yield from self._named(vars(value), frozenset(vars(value)), places)
        elif issubclass(type(value), type):
            places.classes.append(value)
            yield from value.__bases__
            yield from (item for name, item in vars(value).items() if _is_state(name, item))
        else:
            names = _names_in(value.__code__)
            yield from self._named(value.__globals__, names, places)
            for module in _imported_by(names, value.__globals__.get("__package__") or ""):
                yield from self._named(vars(module), names, places)
            places.cells += value.__closure__ or ()
            yield from (
                item for item in map(contents, value.__closure__ or ()) if item is not UNSET
            )
            yield from value.__defaults__ or ()
            yield from (value.__kwdefaults__ or {}).values()
            if vars(value):
                yield vars(value)

    def _named(
        self, namespace: dict[str, Any], names: frozenset[str], places: Places
    ) -> Iterator[Any]:
        """The values of `names`, also as attributes of the modules that they name."""
        pending, entered = [namespace], {id(namespace)}
        for each in pending:
            known = self._names.setdefault(id(each), set())
            new = [name for name in names - known if not name.startswith("__")]
            known.update(new)
            places.variables += [(each, new)] if new else []
            for value in [each[name] for name in names if name in each and name[:2] != "__"]:
                if not issubclass(type(value), ModuleType):
                    yield value
                elif id(vars(value)) not in entered and is_followed(vars(value)):
                    entered.add(id(vars(value)))
                    pending.append(vars(value))


#: What a variable holds before it is assigned.
UNSET: Any = object()


def contents(cell: CellType) -> Any:
    """What a closure's variable holds."""
    try:
        return cell.cell_contents
    except ValueError:
        return UNSET


def _is_state(name: str, value: Any) -> bool:
    return not name.startswith("__") or callable(value)


def _home(value: Any) -> dict[str, Any] | None:
    """The globals of the module that defines a function or a class, or of a module itself."""
    kind = type(value)
    if kind is FunctionType:
        return value.__globals__
    if issubclass(kind, type):
        return namespace_of(value)
    return vars(value) if issubclass(kind, ModuleType) else None


def namespace_of(kind: type) -> dict[str, Any]:
    """The globals of the module that defines a class."""
    return getattr(sys.modules.get(str(kind.__module__)), "__dict__", {})


def is_followed(namespace: dict[str, Any]) -> bool:
    """Whether a module's state may be a model's."""
    return str(namespace.get("__name__")).partition(".")[0] not in _NOT_FOLLOWED


def is_library(namespace: dict[str, Any]) -> bool:
    """Whether a module is part of an installed package."""
    return "-packages" in str(namespace.get("__file__"))


def _unwrapped(value: Any, holder: Places) -> list[Any]:
    """What a wrapper leads to. Anything else is data, and leads to its class."""
    kind = type(value)
    if kind is MEMO:
        holder.memos.append(value)
    if kind in (MEMO, staticmethod, classmethod):
        return [value.__wrapped__]
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind is partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind is property:
        return [value.fget, value.fset]
    holder.data.append(value)
    return [kind]


def _imported_by(names: frozenset[str], package: str) -> list[ModuleType]:
    """The loaded modules that an import inside a function may name."""
    parents = [package, package.rpartition(".")[0]] if package else []
    spellings = [*names, *(f"{parent}.{name}" for parent in parents for name in names), *parents]
    modules = [sys.modules[name] for name in spellings if name in sys.modules]
    return [m for m in modules if issubclass(type(m), ModuleType) and is_followed(vars(m))]


@lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> frozenset[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(code.co_names).union(*inner)
