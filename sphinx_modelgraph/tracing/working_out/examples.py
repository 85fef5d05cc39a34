"""Calls and shapes in a model's docstrings and source. They are parsed, and never executed."""

import ast
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from types import ModuleType
from typing import Any

from sphinx_modelgraph.request import TensorSpec
from sphinx_modelgraph.request.literals import parse_expression, read_literal
from sphinx_modelgraph.tracing.working_out.signatures import by_name

_PROMPT = re.compile(r"^\s*(?:>>>|\.\.\.)?\s*")
_STATEMENT = re.compile(r"(?:([\w, ]+?)\s*=(?!=)\s*)?(.+)", re.DOTALL)
_CHOICE = re.compile(r"""["']([\w-]+)["']|(?:from|of|:) +[\[{]([\w-]+),""")
_SHAPE = re.compile(r"[(\[]([\w .*/+-]+,[\w .*/+,-]*)[)\]]")
_MOST_LINES = 40
_MOST_REPEATS = 64
#: torch's functions that make a tensor from a shape, and the dtype that each gives.
_FACTORIES = dict.fromkeys(("rand", "randn", "zeros", "ones", "empty", "Tensor"), "float")
_FACTORIES["randint"] = "int64"

#: The variables that a statement sets, and the expression that it computes.
_Statement = tuple[str, ast.expr]


class _NotLiteral(Exception):
    """Only running the code would tell the value."""


def documented_calls(function: Any) -> Iterator[dict[str, Any]]:
    """The literal arguments of each call of `function` in its docstrings."""
    for statements in map(_statements, _docstrings(function)):
        yield from _calls_of(function, statements, {})


def calls_in_source(function: Any) -> Iterator[dict[str, Any]]:
    """The same for the functions beside it, which often build its usual sizes."""
    module = inspect.getmodule(function)
    for definition in _functions_of(module) if module else ():
        if definition.name == getattr(function, "__name__", ""):
            continue
        known: dict[str, Any] = {}
        parameters = definition.args
        names = [p.arg for p in parameters.args][len(parameters.args) - len(parameters.defaults) :]
        names += [p.arg for p in parameters.kwonlyargs]
        for name, default in zip(names, parameters.defaults + parameters.kw_defaults, strict=False):
            with suppress(_NotLiteral):
                if default is not None:
                    known[name] = _literal(default, {}, function)
        statements = [
            (ast.unparse(line.targets[0]) if isinstance(line, ast.Assign) else "", line.value)
            for line in definition.body
            if isinstance(line, ast.Assign | ast.Return) and line.value
        ]
        yield from _calls_of(function, statements, known)


def documented_inputs(owners: Sequence[Any], method: Any) -> Iterator[dict[str, TensorSpec]]:
    """The tensors that each example gives to a model that one of `owners` has built."""
    names = {getattr(owner, "__name__", "") for owner in owners}
    texts = [text for owner in (*owners, method) for text in _docstrings(owner)]
    for statements in map(_statements, dict.fromkeys(texts)):
        known: dict[str, Any] = {}
        models = {"model", "net"}
        for variable, expression in statements:
            if isinstance(expression, ast.Call) and _last_name(expression.func) in names:
                models.add(variable)
            for call in (node for node in ast.walk(expression) if isinstance(node, ast.Call)):
                called = ast.unparse(call.func).removesuffix(f".{getattr(method, '__name__', '')}")
                if called in models:
                    given = _known_arguments(call, known, method)
                    if tensors := {k: v for k, v in given.items() if isinstance(v, TensorSpec)}:
                        yield tensors
            _assign(variable, expression, known, method)


def documented_shapes(method: Any, name: str) -> list[list[str]]:
    """The axes that a docstring gives the parameter `name`, as in "x: shape (batch, time)"."""
    entry = " ".join(_description(inspect.getdoc(method) or "", name).split())
    shapes = (shape for shape in _SHAPE.findall(entry) if "optional" not in shape.lower())
    return [
        [re.sub(r"\W+", "_", axis.strip()) for axis in shape.split(",") if axis.strip()]
        for shape in shapes
    ]


def documented_choices(function: Any, name: str) -> list[str]:
    """The first word that a docstring offers for `name`, as in "mode: one of 'sum', 'mean'"."""
    texts = (inspect.cleandoc(text) for text in _docstrings(function))
    entries = (_description(text, name).partition(name)[2] for text in texts)
    return [choice[1] or choice[2] for entry in entries if (choice := _CHOICE.search(entry))][:1]


def _description(docstring: str, name: str) -> str:
    """What a docstring in Google's, NumPy's or Sphinx's style says of one parameter."""
    start = rf"^( *)(?::param |- )?\**{re.escape(name)}\**\s*[:(]"
    entry = re.search(rf"{start}.*(?:\n\1 +\S.*)*", docstring, re.MULTILINE)
    return entry[0] if entry else ""


def _docstrings(function: Any) -> list[str]:
    initialiser = getattr(function, "__init__", None) if isinstance(function, type) else None
    parts = [part for part in (function, initialiser) if part is not None]
    return [part.__doc__ for part in parts if isinstance(part.__doc__, str)]


@lru_cache(maxsize=8)
def _functions_of(module: ModuleType) -> list[ast.FunctionDef]:
    try:
        body = ast.parse(inspect.getsource(module)).body
    except (OSError, TypeError, SyntaxError):
        return []
    return [node for node in body if isinstance(node, ast.FunctionDef)]


def _statements(text: str) -> list[_Statement]:
    """Each stretch of lines that is Python. Examples come with prompts, fences or neither."""
    lines = [_PROMPT.sub("", line) for line in text.splitlines()]
    statements, start = [], 0
    while start < len(lines):
        end, source = start + 1, lines[start]
        while _is_open(source) and end < min(len(lines), start + _MOST_LINES):
            end, source = end + 1, f"{source}\n{lines[end]}"
        parts = _STATEMENT.fullmatch(source) if re.search(r"[=(]", source) else None
        try:
            if parts:
                statements.append((parts[1] or "", parse_expression(parts[2])))
            start = end
        except SyntaxError:
            start += 1
    return statements


def _is_open(source: str) -> bool:
    code = re.sub(r"#.*", "", source)
    return sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))


def _calls_of(
    function: Any, statements: Sequence[_Statement], known: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    name = getattr(function, "__name__", None)
    for variable, expression in statements:
        for node in ast.walk(expression):
            if isinstance(node, ast.Call) and _last_name(node.func) == name:
                given = _known_arguments(node, known, function)
                yield {k: v for k, v in given.items() if not isinstance(v, TensorSpec)}
        _assign(variable, expression, known, function)


def _assign(variables: str, expression: ast.expr, known: dict[str, Any], function: Any) -> None:
    names = re.findall(r"\w+", variables)
    try:
        value = _literal(expression, known, function)
        several = len(names) > 1 and isinstance(value, tuple)
        known.update(zip(names, value if several else [value], strict=False))
    except _NotLiteral:
        for name in names:
            known.pop(name, None)


def _known_arguments(call: ast.Call, known: Mapping[str, Any], function: Any) -> dict[str, Any]:
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    values = {}
    for name, node in by_name(function, tuple(call.args), keywords).items():
        with suppress(_NotLiteral):
            values[name] = _literal(node, known, function)
    return values


def _literal(node: ast.expr, known: Mapping[str, Any], function: Any) -> Any:
    """A literal, a variable that holds one, a class of `function`'s module, or a new tensor."""

    def other(part: ast.expr) -> Any:
        match part:
            case ast.Name(id=name) if name in known:
                return known[name]
            case ast.Name(id=name):
                if isinstance(found := getattr(inspect.getmodule(function), name, None), type):
                    return found
            case ast.BinOp(left=left, op=ast.Add() | ast.Mult() as op, right=right):
                return _arithmetic(read_literal(left, other), op, read_literal(right, other))
            case ast.Call(func=callee) if _last_name(callee) in _FACTORIES:
                return _tensor(part, [read_literal(arg, other) for arg in part.args])
        raise _NotLiteral

    if any(isinstance(part, ast.Constant) and part.value is ... for part in ast.walk(node)):
        raise _NotLiteral
    return read_literal(node, other)


def _arithmetic(left: Any, op: ast.operator, right: Any) -> Any:
    """Sums and products of whole numbers, and lists such as `[3] * 4 + [2]`."""
    if type(left) is type(right) and type(left) in (int, list, tuple) and isinstance(op, ast.Add):
        return left + right
    if isinstance(op, ast.Mult) and type(right) is int:
        is_short = type(left) in (list, tuple) and len(left) * right <= _MOST_REPEATS
        if type(left) is int or is_short:
            return left * right
    raise _NotLiteral


def _tensor(call: ast.Call, args: list[Any]) -> TensorSpec:
    shape = args[-1] if args and isinstance(args[-1], list | tuple) else args
    if not shape or not all(type(size) is int and size > 0 for size in shape):
        raise _NotLiteral
    dtype = _FACTORIES[_last_name(call.func)]
    for keyword in call.keywords:
        if keyword.arg == "dtype":
            asked = _last_name(keyword.value)
            dtype = {"long": "int64", "int64": "int64", "bool": "bool"}.get(asked, dtype)
    return TensorSpec(dtype, tuple(shape))


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
