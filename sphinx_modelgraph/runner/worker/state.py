"""Notices changes that one job could leave for the next, where the two share a process."""

import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import SourceFileLoader
from itertools import zip_longest
from types import FunctionType, ModuleType

_TORCH = ("torch.nn", "torch.nn.functional", "torch.nn.init", "torch.nn.modules.module")
_DEEPEST = 4


class StateWatch:
    """Remembers what the project's modules and `torch.nn` hold, down to classes and settings.

    `modules` names the project's modules, and grows as they are imported. Each is remembered as
    its own code left it, so that a change by the module that imports it is seen too.
    """

    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = modules
        self._process = _process_state()
        self._held = {name: self._objects(name) for name in [*_TORCH, *modules]}
        execute = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            execute(loader, module)
            if loader.name in modules:
                self._held[loader.name] = self._objects(loader.name)

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]

    def has_changed(self) -> bool:
        """Whether anything has changed since the last call."""
        process, held = self._process, self._held
        self._process, self._held = _process_state(), {name: self._objects(name) for name in held}
        pairs = (pair for name in held for pair in zip_longest(held[name], self._held[name]))
        return process != self._process or any(old is not new for old, new in pairs)

    def _objects(self, module: str) -> list[object]:
        members = getattr(sys.modules.get(module), "__dict__", {})
        return list(self._inside(members, _DEEPEST, set()))

    def _inside(self, owner: object, depth: int, seen: set[int]) -> Iterator[object]:
        for value in self._contents(owner):
            # A package gains a member with each submodule that is imported.
            if isinstance(value, ModuleType):
                continue
            yield value
            if depth and id(value) not in seen and not isinstance(value, FunctionType):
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


def _process_state() -> object:
    dtype = sys.modules["torch"].get_default_dtype()
    return dict(os.environ), os.getcwd(), list(sys.path), dtype  # noqa: PTH109
