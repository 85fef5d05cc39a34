"""Finding the tensors in a value, whatever holds them."""

import dataclasses
import inspect
import os
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from types import FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from msgspec import Struct
from torch import Tensor, fx, nn

from sphinx_modelgraph.tracing.recording.paths import without_folders

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
#: How many plain objects deep to look. Past that lie datasets, loggers and whole programs.
MAX_OBJECT_DEPTH = 4
#: The same for what a model takes and returns, all of which is data.
MAX_ARGUMENT_DEPTH = 12
_MAX_CLOSURE_DEPTH = 6
_STANDARD_LIBRARY = str(Path(os.__file__).parent)
#: While torch.fx traces, a proxy stands where a tensor would.
_TENSORS: Any = (Tensor, fx.Proxy)
_OPAQUE: Any = (Tensor, fx.Proxy, nn.Module)
#: A key, an item, and whether a plain object holds the item.
_Found = tuple[str, Any, bool]


class Leaf(Struct, frozen=True, eq=False):
    """A tensor inside a nested value, with its key there, such as "logits" or "1.0"."""

    key: str
    tensor: Tensor
    #: It is an attribute of a plain object, such as a cache, which may hold it for its own use.
    internal: bool = False


def leaves(value: Any, key: str = "", objects: int = MAX_ARGUMENT_DEPTH) -> list[Leaf]:
    """Every tensor in `value`, depth first. `objects` is how many plain objects deep to look."""
    if isinstance(value, _TENSORS):
        return [Leaf(str.__str__(key), value)]
    return [Leaf(*found) for found in find(value, key, _is_tensor, objects)]


def find(value: Any, key: str, wanted: Callable[[Any], bool], objects: int) -> list[_Found]:
    """The key of each `wanted` item in `value`, the item, and whether an object holds it.

    What objects hold is listed once, and under the name by which their users reach it.
    """
    search = _Search(wanted, objects)
    search.visit(value, (_Step(str.__str__(key)),), 0)  # A keyword may be a member of an enum.
    found = search.found
    if not any(internal for _, _, internal in found):
        return [(_key(steps), item, False) for steps, item, _ in found]
    # Of several ways to one item, the first of the most public is kept.
    best: dict[int, tuple[_Step, ...]] = {}
    for steps, item, _ in sorted(found, key=lambda entry: (entry[2], _privacy(entry[0]))):
        best.setdefault(id(item), steps)
    kept = [entry for entry in found if not entry[2] or best[id(entry[1])] is entry[0]]
    taken = {_key(steps) for steps, _, _ in kept}
    named = []
    for steps, item, internal in kept:
        public = _key(steps, public=True)
        named.append((_key(steps) if public in taken else public, item, internal))
        taken.add(public)
    return named


class _Step(NamedTuple):
    """One part of an item's key: an index, a key of a mapping, or an attribute."""

    name: str
    #: For a private attribute that its object makes public, the name that users write for it.
    #: That is empty for a store of fields, which they reach as attributes of the object itself.
    public: str | None = None


class _Search:
    def __init__(self, wanted: Callable[[Any], bool], limit: int) -> None:
        self._wanted, self._limit = wanted, limit
        self.found: list[tuple[tuple[_Step, ...], Any, bool]] = []
        #: The containers that are being searched, and all objects that have been.
        self._entered: dict[int, object] = {}

    def visit(self, value: Any, steps: tuple[_Step, ...], depth: int) -> None:
        if self._wanted(value):
            self.found.append((steps, value, depth > 0))
        elif type(value) in SCALARS or id(value) in self._entered or isinstance(value, _OPAQUE):
            return
        elif (items := _items(value)) is not None:
            self._entered[id(value)] = value
            for name, item in items:
                self.visit(item, (*steps, _Step(str(name))), depth)
            del self._entered[id(value)]
        elif depth < self._limit and is_record(value):
            self._entered[id(value)] = value
            for name, item in attributes_of(value).items():
                if type(item) not in SCALARS:
                    step = _Step(name, _public_name(value, name, item))
                    self.visit(item, (*steps, step), depth + 1)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, _TENSORS)


def _public_name(owner: object, name: str, item: Any) -> str | None:
    if not name.startswith("_"):
        return None
    kind, bare = type(owner), name.lstrip("_")
    if hasattr(getattr(kind, bare, None), "__get__"):
        return bare
    if hasattr(kind, "__getattr__") or hasattr(kind, "__getitem__"):
        return (
            "" if isinstance(item, Mapping) or (is_record(item) and not _is_tensor(item)) else None
        )
    return None


def _privacy(steps: tuple[_Step, ...]) -> int:
    return sum(step.name.startswith("_") and step.public is None for step in steps)


def _key(steps: tuple[_Step, ...], public: bool = False) -> str:
    names = [s.public if public and s.public is not None else s.name for s in steps]
    return without_folders(".".join(filter(None, names)))


def captures_tensors(value: Any, depth: int = _MAX_CLOSURE_DEPTH) -> bool:
    """Whether `value` is or holds a function that has a tensor or a module in reach."""
    if isinstance(value, partial):
        held = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, MethodType):
        held = [value.__self__]
    elif isinstance(value, FunctionType):
        held = list(inspect.getclosurevars(value).nonlocals.values())
    else:
        inner = value if isinstance(value, tuple | list) and depth else ()
        return isinstance(value, nn.Module) or any(captures_tensors(v, depth - 1) for v in inner)
    return bool(leaves(held, objects=MAX_OBJECT_DEPTH)) or (
        depth > 0 and captures_tensors(held, depth)
    )


def map_items(value: Any, key: str, function: Callable[[str, Any], Any]) -> Any:
    """A plain tuple, list or dict with `function(key, item)` for each item; else None."""
    if type(value) not in (tuple, list, dict, OrderedDict):
        return None
    items = [function(f"{key}.{name}", item) for name, item in _items(value) or ()]
    return type(value)(zip(value, items, strict=True) if isinstance(value, dict) else items)


def _items(value: Any) -> Iterable[tuple[object, object]] | None:
    if isinstance(value, Mapping):
        return [(_name_of(key, index), item) for index, (key, item) in enumerate(value.items())]
    if isinstance(value, tuple):
        names = getattr(value, "_fields", None) or getattr(value, "__match_args__", ())
        return zip(names, value, strict=True) if len(names) == len(value) else enumerate(value)
    if isinstance(value, list | deque):
        return enumerate(value)
    if isinstance(value, set | frozenset):
        return enumerate(sorted(value, key=lambda item: tuple(getattr(item, "shape", ()))))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
        return (fields | getattr(value, "__dict__", {})).items()
    return None


def _name_of(key: Any, index: int) -> object:
    """The text of an arbitrary key could hold an address, so its position stands for it."""
    if type(key) is tuple and key and all(type(part) is str for part in key):
        return "__".join(key)
    return key if type(key) in SCALARS else getattr(key, "name", index)


def attributes_of(value: object) -> dict[str, Any]:
    """What an object keeps in its `__dict__` and its slots."""
    found = dict(vars(value)) if type(value).__dictoffset__ else {}
    for slot in slots_of(value):
        with suppress(AttributeError):  # The slot is empty.
            found[slot.__name__] = slot.__get__(value)
    return found


def slots_of(value: object) -> list[MemberDescriptorType]:
    """The slots that the class of `value` and its ancestors declare."""
    kind: type = type(value)
    return _slots(kind)


@lru_cache(maxsize=1024)
def _slots(kind: type) -> list[MemberDescriptorType]:
    declaring = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [
        item for own in declaring for item in own.values() if type(item) is MemberDescriptorType
    ]


def is_record(value: object) -> bool:
    """Whether `value` holds a user's data, unlike a function, a lock or a logger."""
    kind: type = type(value)
    return _holds_data(kind)


@lru_cache(maxsize=1024)
def _holds_data(kind: type) -> bool:
    if kind is SimpleNamespace or kind.__module__ in ("argparse", "collections"):
        return True
    if issubclass(kind, type) or str(kind.__module__).startswith("sphinx_modelgraph."):
        return False
    return not all(map(_is_standard, kind.__mro__))


def _is_standard(kind: type) -> bool:
    """Whether Python's own library defines `kind`."""
    name = str(kind.__module__)
    if name == "__main__" or name.partition(".")[0] not in sys.stdlib_module_names:
        return False
    module = sys.modules.get(name)
    if name in ("abc", "types"):
        # A class that is made at run time claims to be from the module that made it.
        return getattr(module, kind.__name__, None) is kind
    # A project may have a package of its own that is called `code`, say.
    file = getattr(module, "__file__", None)
    return file is None or not file.endswith(".py") or file.startswith(_STANDARD_LIBRARY)
