"""The target: a dotted name with an optional call, or the path of an exported program."""

import ast
import re
from dataclasses import dataclass
from typing import Any

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.request.literals import (
    check_length,
    parse_expression,
    read_arguments,
    read_literal,
)

_MODULE_PREFIX = re.compile(r"([\w.]+):(?=\w)")
_PROGRAM_FILE = re.compile(r"""(["']?)([^*?\n]+\.pt2)\1""", re.IGNORECASE)
_LOAD = "torch.export.load"
_FORM = "Write a dotted name with an optional call, such as mypkg.Net(width=64)"


@dataclass(frozen=True)
class DottedName:
    """A dotted name. `module` is its first part where "pkg.mod:Name" says what to import."""

    dotted: str
    module: str = ""

    def __repr__(self) -> str:
        if self.module:
            return f"{self.module}:{self.dotted[len(self.module) + 1 :]}"
        return self.dotted


@dataclass(frozen=True)
class CallOf:
    """A call, whose arguments are literals, containers, `DottedName`s and further calls."""

    function: DottedName
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __repr__(self) -> str:
        keywords = [f"{key}={value!r}" for key, value in self.kwargs.items()]
        return f"{self.function!r}({', '.join([*map(repr, self.args), *keywords])})"


def parse_target(text: str) -> DottedName | CallOf:
    """Read a target. Its `repr` is its normal spelling."""
    check_length(text, "target")
    text = text.strip()
    if file := _PROGRAM_FILE.fullmatch(text):
        return CallOf(DottedName(_LOAD), (file[2],), {})
    prefix = _MODULE_PREFIX.match(text)
    module = prefix[1] if prefix else ""
    try:
        tree = parse_expression(text.replace(":", ".", 1) if prefix else text)
    except SyntaxError as error:
        raise RequestError(f"Cannot read the target {text!r}: {error.msg}. {_FORM}.") from None
    match read_literal(tree, _name_or_call):
        case DottedName(dotted):
            return DottedName(dotted, module)
        case CallOf(function, args, kwargs):
            return CallOf(DottedName(function.dotted, module), args, kwargs)
    raise RequestError(f"The target {text!r} is not a name. {_FORM}.")


def program_file(target: DottedName | CallOf) -> str:
    """The path of the exported program that `target` names, or "" if it names none."""
    match target:
        case CallOf(DottedName(name), (str(path),), kwargs) if name == _LOAD and not kwargs:
            return path
    return ""


def _name_or_call(node: ast.expr) -> DottedName | CallOf:
    if isinstance(node, ast.Call):
        return CallOf(_name(node.func), *read_arguments(node, _name_or_call))
    return _name(node)


def _name(node: ast.expr) -> DottedName:
    parts, base = [], node
    while isinstance(base, ast.Attribute):
        parts.append(base.attr)
        base = base.value
    if not isinstance(base, ast.Name):
        raise RequestError(
            f"A target holds only literals, dotted names and calls of those, not "
            f"{ast.unparse(node)!r}. For anything else, give the directive a Python body "
            "that sets `model`, or write a factory function."
        )
    return DottedName(".".join([base.id, *reversed(parts)]))
