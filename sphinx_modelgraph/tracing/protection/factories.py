"""What can be told about a factory before it is called: what it builds, and what it passes on."""

import ast
import re
from collections.abc import Iterator
from functools import partial
from inspect import Parameter, signature
from typing import Any

from sphinx_modelgraph.tracing.protection.inference import Function, Inference, is_module

#: A decorator that enters a function in a registry of models: `register_model`, `MODELS.register`.
_REGISTERS = re.compile(r"(?=.*regist)(?=.*(model|backbone|arch|encoder|network))", re.IGNORECASE)
_MOST_HOPS = 6
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def builds_module(function: Any) -> bool:
    """Whether the annotation, the returned value or a registry shows that it builds a module."""
    inference = Inference()
    source = inference.entered(function, (), {})
    decorators = getattr(source.node, "decorator_list", []) if source else []
    names = (ast.unparse(each).partition("(")[0] for each in decorators)
    return any(map(_REGISTERS.match, names)) or any(
        map(is_module, inference.results(function, (), {}))
    )


def forwarded_parameters(function: Any, hops: int = _MOST_HOPS) -> dict[str, Parameter]:
    """The keywords that `function` takes only through its `**kwargs`, with their defaults.

    For `def small(**kwargs): return Net(width=4, **kwargs)`, they are all of Net's but `width`.
    """
    if isinstance(function, partial):
        inner = forwarded_parameters(function.func, hops)
        return {name: each for name, each in inner.items() if name not in function.keywords}
    inference, found = Inference(), dict[str, Parameter]()
    if all(each.kind is not each.VAR_KEYWORD for each in _parameters(function).values()):
        return found
    source = inference.entered(_initialiser(function), (lambda: [function],), {})
    if not (hops and source and (rest := source.node.args.kwarg)):
        return found
    for call in (node for node in source.nodes() if isinstance(node, ast.Call)):
        if asked := _asked_of(rest.arg, call):
            found.setdefault(asked.name, asked)
        elif any(k.arg is None and _mentions(k.value, rest.arg) for k in call.keywords):
            fixed = {node.arg for node in ast.walk(call) if isinstance(node, ast.keyword)}
            for callee in _callees(call, function, source, inference):
                named = [pair for pair in _parameters(callee).items() if pair[1].kind in _BY_NAME]
                own = named[len(call.args) :]
                for name, parameter in [*own, *forwarded_parameters(callee, hops - 1).items()]:
                    if name not in fixed:
                        found.setdefault(name, parameter)
    return found


def _initialiser(function: Any) -> Any:
    return function.__init__ if isinstance(function, type) else function  # type: ignore[misc]


def _mentions(expression: ast.expr, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(expression))


def _asked_of(kwargs: str, call: ast.Call) -> Parameter | None:
    """The parameter that `kwargs.get("name", default)` and its like amount to."""
    match call:
        case ast.Call(
            func=ast.Attribute(value=ast.Name(id=owner), attr="get" | "pop" | "setdefault"),
            args=[ast.Constant(value=str(name)), ast.Constant(value=default)],
        ) if owner == kwargs and name.isidentifier():
            return Parameter(name, Parameter.KEYWORD_ONLY, default=default)
    return None


def _callees(call: ast.Call, caller: Any, source: Function, inference: Inference) -> Iterator[Any]:
    match call.func:
        case ast.Attribute(ast.Call(ast.Name("super")), "__init__") if isinstance(caller, type):
            yield from [base for base in caller.__mro__ if "__init__" in vars(base)][1:2]
        case _:
            callees = list(filter(callable, inference.values(call.func, source)))
            # Among the entries of a registry, what one takes says nothing of the others.
            yield from callees if len(callees) == 1 else ()


def _parameters(function: Any) -> dict[str, Parameter]:
    try:
        return dict(signature(function).parameters)
    except (TypeError, ValueError):
        return {}
