"""Notices that a job changed state which the next could see, where jobs share a process."""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from types import FunctionType, ModuleType

_TORCH = ("torch.nn", "torch.nn.functional", "torch.nn.init", "torch.nn.modules.module")
_DEEPEST = 4


class StateWatch:
    """Remembers what the project's modules and torch.nn hold, down to classes and settings."""

    def __init__(self, modules: Iterable[str]) -> None:
        self._modules = [*modules, *_TORCH]
        self._process = dict(os.environ), os.getcwd(), list(sys.path)  # noqa: PTH109
        self._held = list(self._objects())

    def changed(self) -> bool:
        process = dict(os.environ), os.getcwd(), list(sys.path)  # noqa: PTH109
        pairs = zip_longest(self._held, self._objects())
        return process != self._process or any(old is not new for old, new in pairs)

    def _objects(self) -> Iterator[object]:
        seen: set[int] = set()
        for name in self._modules:
            yield from self._inside(getattr(sys.modules.get(name), "__dict__", {}), _DEEPEST, seen)

    def _inside(self, owner: object, depth: int, seen: set[int]) -> Iterator[object]:
        for value in self._contents(owner):
            yield value
            if depth and id(value) not in seen and not isinstance(value, ModuleType | FunctionType):
                seen.add(id(value))
                yield from self._inside(value, depth - 1, seen)

    def _contents(self, owner: object) -> list[object]:
        if isinstance(owner, list | tuple | set):
            return list(owner)
        if not isinstance(owner, dict):
            home = (owner if isinstance(owner, type) else type(owner)).__module__
            ours = home in self._modules or home.startswith(("torch.nn.", "types", "argparse"))
            owner = dict(getattr(owner, "__dict__", {})) if ours else {}
        # Python itself adds names such as __warningregistry__ and __annotations__ as code runs.
        return [value for key, value in owner.items() if not str(key).startswith("__")]
