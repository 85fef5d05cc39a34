"""Looking up the objects that a dotted name or a glob stands for, importing what that needs."""

import builtins
import fnmatch
import importlib
import pkgutil
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch
from torch import nn

from sphinx_modelgraph.errors import (
    ModelGraphError,
    RequestError,
    TraceError,
    suggest,
)
from sphinx_modelgraph.request import CallOf, DottedName, parse_target
from sphinx_modelgraph.tracing.protection.inference import return_annotation
from sphinx_modelgraph.tracing.recording.failures import explain
from sphinx_modelgraph.tracing.running.devices import OnCpu, gpu_calls_ignored
from sphinx_modelgraph.tracing.subjects.state import isolated

_MISSING = object()


class Resolver:
    """Looks names up, in `scope` first."""

    def __init__(self, scope: str = "") -> None:
        self.scope = scope

    def resolve(self, name: DottedName) -> Any:
        """The object that `name` stands for."""
        parts = name.dotted.split(".")
        with importing(name.dotted):
            if name.module:
                reached, found = name.module, self._required(name.module)
                parts = parts[name.module.count(".") + 1 :]
            else:
                reached, found = parts[0], self._first(parts.pop(0))
            for part in parts:
                found = self._member(found, reached, part)
                reached = f"{reached}.{part}"
        return found

    def _required(self, module: str) -> ModuleType:
        found = _import(module)
        if found is None:
            parent, _, last = module.rpartition(".")
            if parent:
                raise _no_member(self._required(parent), parent, last)
            raise self._unknown(module, None)
        return found

    def _first(self, word: str) -> Any:
        scope = _import(self.scope) if self.scope else None
        if scope is not None and hasattr(scope, word):
            return getattr(scope, word)
        found = _import(word) or getattr(builtins, word, None)
        if found is None:
            raise self._unknown(word, scope)
        return found

    def _unknown(self, word: str, scope: ModuleType | None) -> RequestError:
        known = [module.name for module in pkgutil.iter_modules()] + dir(scope or ())
        hint = suggest(word, [name for name in known if not name.startswith("_")])
        where = f", and {self.scope} has no such name" if scope else ""
        advice = " Give the full dotted name, and install its package or add it to sys.path."
        return RequestError(f"There is no module named {word!r}{where}.{hint or advice}")

    def _member(self, owner: Any, path: str, word: str) -> Any:
        found = getattr(owner, word, _MISSING)
        if found is _MISSING and hasattr(owner, "__path__"):
            found = _import(f"{owner.__name__}.{word}") or _MISSING
        if found is _MISSING and path in sys.modules:
            # A package may hide its module `net` behind the function `net` that is defined there.
            found = getattr(sys.modules[path], word, _MISSING)
        if found is _MISSING:
            raise _no_member(owner, path, word)
        return found


@contextmanager
def importing(what: str) -> Iterator[None]:
    """Run a user's imports. What they do to torch's settings is undone, but for the dtype."""
    try:
        with isolated(), gpu_calls_ignored(), OnCpu():
            yield
            dtype = torch.get_default_dtype()
        # A module that sets the default dtype builds its models with it.
        torch.set_default_dtype(dtype)
    except (ModelGraphError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise TraceError(f"Importing {what} failed: {explain(error)}") from error


def _import(module: str) -> ModuleType | None:
    """The module, or None if it does not exist. One that exists and fails to import raises."""
    for _ in range(2):
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
            importlib.invalidate_caches()
    return None


def _no_member(owner: Any, path: str, word: str) -> RequestError:
    names = dir(owner) + [m.name for m in pkgutil.iter_modules(getattr(owner, "__path__", []))]
    hint = suggest(word, [name for name in names if not name.startswith("_")])
    return RequestError(f"{path} has no member {word!r}.{hint}")


def definition_of(name: str, scope: str = "") -> str:
    """The module and name under which a class or function is defined, or "" for anything else."""
    parsed = parse_target(name)
    found = Resolver(scope).resolve(parsed) if isinstance(parsed, DottedName) else None
    module, own = getattr(found, "__module__", ""), getattr(found, "__qualname__", "")
    # Functions that a loop or a decorator makes may all bear one name.
    return f"{module}:{own}" if own and getattr(sys.modules.get(module), own, None) is found else ""


def is_model(target: str, scope: str = "") -> bool:
    """Whether `target` looks like a module, its class or its factory. Nothing is called."""
    parsed = parse_target(target)
    name = parsed.function if isinstance(parsed, CallOf) else parsed
    return could_be_model(Resolver(scope).resolve(name))


def could_be_model(found: Any) -> bool:
    """False for what clearly neither is nor makes a module."""
    if isinstance(found, type):
        return issubclass(found, nn.Module)
    if isinstance(found, nn.Module):
        return True
    if not callable(found) or isinstance(found, types.BuiltinFunctionType):
        return False
    return _admits_module(return_annotation(found))


def _admits_module(annotation: Any) -> bool:
    if annotation in (Any, object):
        return True
    origin = typing.get_origin(annotation)
    if origin in (typing.Union, types.UnionType):
        return any(map(_admits_module, typing.get_args(annotation)))
    kind = origin or annotation
    if isinstance(kind, type):
        return issubclass(kind, nn.Module) or kind is Callable
    return annotation is not None and origin is not typing.Literal


def find_targets(pattern: str, scope: str = "") -> list[str]:
    """The model classes and factories that a glob on the last part of a dotted name matches."""
    owner_name, _, glob = pattern.replace(":", ".").rpartition(".")
    if re.search(r"[*?\[]", owner_name) or not (owner_name or scope):
        raise RequestError(
            f"Cannot search for {pattern!r}. Name a module, then a pattern for its members, "
            "as in torchvision.models.resnet*."
        )
    owner = Resolver(scope if owner_name else "").resolve(DottedName(owner_name or scope))
    package = getattr(owner, "__name__", "").partition(".")[0]
    names = [name for name in dir(owner) if glob.startswith("_") or not name.startswith("_")]
    found = []
    for name in names:
        if fnmatch.fnmatchcase(name, glob):
            with importing(f"{owner_name or scope}.{name}"):
                member = getattr(owner, name, None)
            # What a module merely imports, such as `nn.Linear`, is not one of its models.
            home = str(getattr(member, "__module__", package)).partition(".")[0]
            if could_be_model(member) and (home == package or isinstance(member, nn.Module)):
                found.append(f"{owner_name or scope}.{name}")
    if not found:
        hint = suggest(glob.strip("*"), names)
        raise RequestError(f"No model class or factory matches {pattern!r}.{hint}")
    return sorted(found, key=_natural)


def _natural(name: str) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
