"""The names under which a class or function can be found in documentation."""

import re
import sys
from functools import lru_cache
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from sphinx_modelgraph.graph import Symbol
from sphinx_modelgraph.tracing.recording.labels import stored_text

_MAX_SUMMARY = 200
_NAMESPACES = ("torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special")


def class_of(module: nn.Module) -> type:
    """The class that the user wrote, where torch has put one of its own making in its place."""
    kind = type(module)
    generated = kind.__module__ == parametrize.__name__ and kind.__name__.startswith("Parametrized")
    return kind.__bases__[0] if generated else kind


@lru_cache(maxsize=4096)
def class_symbol(kind: type) -> tuple[str, Symbol]:
    """The key and symbol of a module class."""
    bases = [base for base in kind.__mro__[1:] if issubclass(base, nn.Module)]
    names = tuple(base.__name__ for base in bases if base is not nn.Module)
    return f"{kind.__module__}:{kind.__qualname__}", Symbol(_aliases(kind), names, _summary(kind))


def _summary(kind: type) -> str:
    """The first line of the docstring of `kind` itself, with the rest of its sentence."""
    docstring = vars(kind).get("__doc__")
    lines = docstring.strip().splitlines() if isinstance(docstring, str) else []
    # A docstring that starts with a heading, such as "Args:", has no summary.
    if not lines or lines[0].rstrip().endswith(":") or (lines[1:2] and "---" in lines[1]):
        return ""
    summary = lines[0].strip()
    for line in lines[1:]:
        if summary.endswith((".", "!", "?")) or not line.strip() or line.rstrip().endswith(":"):
            break
        summary += " " + re.split(r"(?<=\.) ", line.strip())[0]
    return stored_text(summary, _MAX_SUMMARY)


@lru_cache(maxsize=4096)
def function_symbol(function: Any, name: str, form: str) -> tuple[str, Symbol] | None:
    """The key and symbol of the function that ran the operation `name`, if it has a public one."""
    if form in ("method", "attribute"):
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            return None
        return f"torch:Tensor.{name}", Symbol((f"torch.Tensor.{name}",))
    short = name.removeprefix("linalg_").removeprefix("fft_").removeprefix("special_")
    homes = [home for home in _NAMESPACES if vars(sys.modules[home]).get(short) is function]
    if homes:
        return f"{homes[-1]}:{short}", Symbol(tuple(f"{home}.{short}" for home in homes[::-1]))
    module, qualname = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    is_public = module and not module.startswith(("_", "torch._"))
    if is_public and getattr(sys.modules.get(module), qualname, None) is function:
        return f"{module}:{qualname}", Symbol(_aliases(function))
    return None


def _aliases(thing: Any) -> tuple[str, ...]:
    parts, name = str(thing.__module__).split("."), thing.__name__
    found = []
    for length in range(1, len(parts)):
        package = ".".join(parts[:length])
        names = getattr(sys.modules.get(package), "__dict__", {})
        # A lazy package lists a name before it has it.
        if name in names or name in names.get("__all__", ()):
            try:
                if getattr(sys.modules[package], name) is thing:
                    found.append(f"{package}.{name}")
            except (ImportError, AttributeError):
                continue
    return tuple(found)
