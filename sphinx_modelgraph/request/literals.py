"""Python's literal syntax, read from a syntax tree and never evaluated."""

import ast
import warnings
from collections.abc import Callable
from typing import Any

from sphinx_modelgraph.errors import RequestError

MAX_TEXT = 10_000
_TYPOGRAPHIC_QUOTES = "“”‘’"


def check_length(text: str, what: str) -> None:
    """Refuse text too long to be typed by hand."""
    if len(text) > MAX_TEXT:
        raise RequestError(
            f"The {what} is {len(text):,} characters long, and the limit is {MAX_TEXT:,}. "
            "Build it in a Python body or a factory instead."
        )


def parse_expression(text: str) -> ast.expr:
    """The syntax tree of `text`. Raises SyntaxError for anything that is not one expression."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text, mode="eval").body
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None
    except SyntaxError as error:
        if any(quote in error.msg for quote in _TYPOGRAPHIC_QUOTES):
            raise SyntaxError("it holds a typographic quote; use straight quotes") from None
        raise


def read_literal(node: ast.expr, other: Callable[[ast.expr], Any]) -> Any:
    """The value of a literal, list, tuple or dict. `other` reads each part that is none."""
    match node:
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items):
            return [read_literal(item, other) for item in items]
        case ast.Tuple(elts=items):
            return tuple(read_literal(item, other) for item in items)
        case ast.Dict(keys=keys, values=values) if all(isinstance(k, ast.Constant) for k in keys):
            return {
                key.value: read_literal(value, other)
                for key, value in zip(keys, values, strict=True)
                if isinstance(key, ast.Constant)
            }
    return other(node)


def read_arguments(
    call: ast.Call, other: Callable[[ast.expr], Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and keyword arguments of `call`."""
    kwargs: dict[str, Any] = {}
    for keyword in call.keywords:
        if keyword.arg is None:
            raise RequestError("Arguments cannot be unpacked with **; write each one out.")
        if keyword.arg in kwargs:
            raise RequestError(f"The argument {keyword.arg!r} is given twice; remove one.")
        kwargs[keyword.arg] = read_literal(keyword.value, other)
    return tuple(read_literal(arg, other) for arg in call.args), kwargs
