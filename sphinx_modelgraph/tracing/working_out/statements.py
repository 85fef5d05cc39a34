"""The statements of a model's code that an error passed through, and what their names stood for.

An error's text seldom says which argument was at fault, but the code does. Given
`assert len(widths) == depth`, this module tells that `widths` and `depth` took part, and that 2
was compared with 4.
"""

import ast
import linecache
import operator
import traceback
from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass
from functools import lru_cache
from types import FrameType
from typing import Any

from torch import Tensor

from sphinx_modelgraph.tracing.recording.sources import code_of

#: The value of an expression that only running it again would tell.
UNKNOWN = object()
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_SHAPE_METHODS = ("size", "dim", "ndimension")


@dataclass(frozen=True)
class Statement:
    """A statement that was running. A `raise` comes with the conditions that led to it."""

    frame: FrameType
    parts: tuple[ast.AST, ...]

    def nodes(self) -> Iterator[ast.AST]:
        """Everything in the statement."""
        for part in self.parts:
            yield from ast.walk(part)

    def variables(self) -> dict[str, Any]:
        """The local variables and attributes that the statement reads, by their last names."""
        found = {}
        for node in self.nodes():
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                found[node.id if isinstance(node, ast.Name) else node.attr] = self.value(node)
        return {name: value for name, value in found.items() if value is not UNKNOWN}

    def comparisons(self) -> Iterator[tuple[ast.expr, ast.cmpop, ast.expr]]:
        """Each comparison as its left side, its operator and its right side."""
        for node in self.nodes():
            if isinstance(node, ast.Compare):
                lefts = [node.left, *node.comparators]
                yield from zip(lefts, node.ops, node.comparators, strict=False)

    def value(self, node: ast.AST) -> Any:
        """What a name, a size, an entry or a sum of these stands for, or else UNKNOWN."""
        try:
            return self._evaluated(node)
        except (AttributeError, LookupError, TypeError, RuntimeError):
            return UNKNOWN

    def _evaluated(self, node: ast.AST) -> Any:
        evaluated = self._evaluated
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self.frame.f_locals[name]
            case ast.JoinedStr(values=pieces):
                return "".join(
                    str(evaluated(p.value if isinstance(p, ast.FormattedValue) else p))
                    for p in pieces
                )
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return tuple(map(evaluated, items))
            case ast.Attribute(value=owner, attr=name):
                return getattr(evaluated(owner), name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -evaluated(operand)
            case ast.BinOp(left=left, op=op, right=right):
                sides = evaluated(left), evaluated(right)
                if all(type(side) is int for side in sides):
                    return _ARITHMETIC[type(op)](*sides)
            case ast.Slice(lower=lower, upper=upper, step=None):
                return slice(lower and evaluated(lower), upper and evaluated(upper))
            case ast.Subscript(value=owner, slice=index):
                if isinstance(container := evaluated(owner), tuple | list | Mapping):
                    return container[evaluated(index)]
            case ast.Call(func=ast.Name(id="len"), args=[argument]):
                if isinstance(container := evaluated(argument), Sized):
                    return len(container)
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _SHAPE_METHODS:
                if isinstance(tensor := evaluated(owner), Tensor):
                    return getattr(tensor, name)(*map(evaluated, node.args))
        raise LookupError


def statements_of(error: BaseException) -> list[Statement]:
    """The statements that `error` left, the innermost first. Those of torch are left out."""
    frames = traceback.walk_tb(error.__traceback__)
    return [statement_at(frame, number) for frame, number in frames if code_of(frame).file][::-1]


def statement_at(frame: FrameType, number: int) -> Statement:
    """The statement of `frame` that holds the line `number`."""
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return Statement(frame, _parts_at(source, number))


@lru_cache(maxsize=256)
def _parts_at(source: str, number: int) -> tuple[ast.AST, ...]:
    node: ast.AST = _syntax_tree(source)
    conditions: list[ast.AST] = []
    while inner := next((each for each in _inner_statements(node) if _spans(each, number)), None):
        conditions = [node.test, *conditions] if isinstance(node, ast.If) else []
        node = inner
    if isinstance(node, ast.Raise):
        return (*conditions, node)
    if hasattr(node, "body"):
        # Only the first line of a loop or a branch was running.
        return tuple(part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    return (node,)


@lru_cache(maxsize=16)
def _syntax_tree(source: str) -> ast.Module:
    """The tree of a file. It is empty if the file is no longer Python."""
    try:
        return ast.parse(source)
    except SyntaxError:
        return ast.Module([], [])


def _inner_statements(node: ast.AST) -> Iterator[ast.stmt]:
    for part in ast.iter_child_nodes(node):
        if isinstance(part, ast.stmt):
            yield part
        elif isinstance(part, ast.ExceptHandler | ast.match_case):
            yield from part.body


def _spans(statement: ast.stmt, number: int) -> bool:
    return statement.lineno <= number <= (statement.end_lineno or statement.lineno)
