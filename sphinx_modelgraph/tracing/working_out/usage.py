"""How the source of a constructor or of `forward` uses an argument."""

import inspect
import re
from functools import lru_cache
from typing import Any

from torch import nn


def attributes_read(function: Any, name: str) -> set[str]:
    """What the code takes from the argument `name`, such as `width` in `config.width`."""
    read = re.findall(rf"(?<![\w.])(?:self\.)?{name}\.(\w+)", _source(function))
    return {each for each in read if not hasattr(nn.Module, each) and not hasattr("", each)}


def has_attributes(kind: type, names: set[str]) -> bool:
    """Whether a class or its constructor defines all of `names`."""
    sources = "\n".join(_source(base) for base in kind.__mro__ if base not in (object, nn.Module))
    return all(
        hasattr(kind, name) or re.search(rf"self\.{name}\b[^=\n(]*=|^\s+{name}:", sources, re.M)
        for name in names
    )


def is_called(function: Any, name: str) -> bool:
    """Whether the argument is called, as a module is."""
    return re.search(rf"(?<![\w.])(?:self\.)?{name}\(", _source(function)) is not None


def is_list(function: Any, name: str) -> bool:
    """Whether the code counts the entries of the argument."""
    return re.search(rf"\blen\({name}\)\s*[=!]=", _source(function)) is not None


def layers_beside(method: Any, name: str) -> str:
    """The attribute whose layers each take one entry of `name`, as in `zip(self.cells, name)`."""
    source = _source(inspect.unwrap(getattr(method, "__func__", method)))
    for arguments in re.findall(r"\bzip\(([^()]*)\)", source):
        if re.search(rf"(?<![\w.]){name}\b", arguments) and (
            own := re.search(r"self\.(\w+)", arguments)
        ):
            return own[1]
    loops = re.findall(r"for (\w+)(?:, \w+)? in (?:enumerate|range)\((?:len\()?self\.(\w+)", source)
    return next((owner for index, owner in loops if f"{name}[{index}]" in source), "")


def fixed_length(function: Any, name: str) -> int:
    """3 for an argument that is used as in `a, b, c = name` or `len(name) == 3`, or else 0."""
    source = _source(function)
    if unpacked := re.search(rf"^\s*((?:\w+, )+\w+) = {name}\s*$", source, re.M):
        return unpacked[1].count(",") + 1
    if compared := re.search(rf"\blen\({name}\)\s*[=!]=\s*(\d+)", source):
        return int(compared[1])
    last = max(map(int, re.findall(rf"(?<![\w.]){name}\[(\d\d?)\]", source)), default=0)
    # Usual values have up to four entries, which is enough for smaller indices.
    return last + 1 if last > 3 else 0


def required_classes(function: Any, name: str) -> list[str]:
    """The names of the classes in `isinstance(name, (First, Second))`."""
    checks = re.findall(rf"\bisinstance\({name}, \(?([\w, ]+)", _source(function))
    return [word for check in checks for word in re.findall(r"\w+", check)]


@lru_cache(maxsize=256)
def _source(function: Any) -> str:
    """A class's methods stand for it: to find the class itself, its whole file would be parsed."""
    members = vars(function).values() if isinstance(function, type) else [function]
    texts = []
    for member in filter(inspect.isfunction, members):
        try:
            texts.append(inspect.getsource(member).replace(member.__doc__ or "\0", ""))
        except OSError:
            continue  # It was generated, as the methods of a dataclass are.
    return "\n".join(texts)
