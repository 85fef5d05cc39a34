"""Finding the tensors in a value, whatever holds them."""

import dataclasses
import inspect
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from torch import Tensor, fx, nn

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
#: How many plain objects deep to look. Past that lie datasets, loggers and whole programs.
MAX_OBJECT_DEPTH = 4
_MAX_CLOSURE_DEPTH = 6
#: While torch.fx traces, a proxy stands where a tensor would.
_TENSORS: Any = (Tensor, fx.Proxy)


class Leaf(NamedTuple):
    """A tensor and the way to it, such as "logits" or "1.0"."""

    key: str
    tensor: Tensor
    #: It is an attribute of a plain object, such as a cache, which may hold it for its own use.
    internal: bool = False


def leaves(value: Any, key: str = "", objects: int = MAX_OBJECT_DEPTH) -> list[Leaf]:
    """Every tensor in `value`, depth first. `objects` is how many plain objects deep to look."""
    key = str.__str__(key)  # A keyword may be a member of an enum.
    if isinstance(value, _TENSORS):
        return [Leaf(key, value)]
    found: list[Leaf] = []
    _collect(value, key, 0, objects, set(), found)
    return found


def _collect(
    value: Any, key: str, depth: int, limit: int, open_ids: set[int], found: list[Leaf]
) -> None:
    if isinstance(value, _TENSORS):
        found.append(Leaf(key, value, depth > 0))
        return
    if type(value) in SCALARS or id(value) in open_ids:
        return
    items = _items(value)
    if items is None:
        if depth >= limit or isinstance(value, nn.Module) or not is_record(value):
            return
        items, depth = _attributes(value), depth + 1
    open_ids.add(id(value))
    for name, item in items:
        _collect(item, f"{key}.{name}" if key else str(name), depth, limit, open_ids, found)
    open_ids.discard(id(value))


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
    return bool(leaves(held)) or (depth > 0 and captures_tensors(held, depth))


def map_items(value: Any, key: str, function: Callable[[str, Any], Any]) -> Any:
    """A plain tuple, list or dict with `function(key, item)` for each item; else None."""
    if type(value) not in (tuple, list, dict, OrderedDict):
        return None
    items = [function(f"{key}.{name}", item) for name, item in _items(value) or ()]
    return type(value)(zip(value, items, strict=True) if isinstance(value, dict) else items)


def _items(value: Any) -> Iterable[tuple[object, object]] | None:
    if isinstance(value, Mapping):
        # The text of an arbitrary key could hold an address.
        return [
            (key if type(key) in SCALARS else getattr(key, "name", index), item)
            for index, (key, item) in enumerate(value.items())
        ]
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


def _attributes(value: object) -> Iterable[tuple[str, object]]:
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        slots = vars(kind).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            if not name.startswith("__"):
                found[name] = getattr(value, name, None)
    return found.items()


def is_record(value: object) -> bool:
    """Whether `value` holds a user's data, unlike a function, a lock or a logger."""
    kind: type = type(value)
    return _holds_data(kind)


@lru_cache(maxsize=1024)
def _holds_data(kind: type) -> bool:
    if kind is SimpleNamespace or kind.__module__ in ("argparse", "collections"):
        return True
    package = str(kind.__module__).partition(".")[0]
    standard = package in sys.stdlib_module_names and package != "__main__"
    return not (standard or issubclass(kind, type) or package == "sphinx_modelgraph")
