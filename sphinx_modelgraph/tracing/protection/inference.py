"""Infers what a function's expressions may stand for, from its source and without running it.

The answers are possibilities, whatever the order of statements. In

    def small():
        kind = BLOCKS.get("basic", Net)
        return kind(width=8).eval()

`kind` may be any value of `BLOCKS` or `Net`, and the result an `Instance` of any of those.
"""

import ast
import builtins
import inspect
import linecache
import sys
import typing
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import resolve_name
from tokenize import TokenError
from types import CodeType, FunctionType, MethodType, ModuleType, UnionType
from typing import Any

import torch
from torch import nn

#: Gives the possible values of a variable, once they are asked for.
Lazy = Callable[[], Iterable[Any]]
_Definition = ast.FunctionDef | ast.Lambda
#: These bound the work for one question. What is not found by then is unknown.
_MOST_STEPS = 20_000
_MOST_NESTED_CALLS = 12


@dataclass(frozen=True)
class Instance:
    """An object that running the code would make."""

    kind: type


@dataclass
class Function:
    """The source of a function, with the arguments that it is known to get."""

    node: _Definition
    #: The variables of its closure and its module.
    namespace: Mapping[str, Any]
    variables: dict[str, list[Lazy]] = field(default_factory=lambda: defaultdict(list))
    depth: int = 0

    def nodes(self) -> Iterator[ast.AST]:
        """All that is in its body, but not inside the functions and classes defined there."""
        body = self.node.body
        pending: list[ast.AST] = list(body) if isinstance(body, list) else [body]
        for node in pending:
            yield node
            if not isinstance(node, _Definition | ast.ClassDef):
                pending += ast.iter_child_nodes(node)


@dataclass(frozen=True)
class _Bound:
    """A function with some of its arguments, as a method or a `partial` is."""

    function: Any
    args: tuple[Lazy, ...]
    kwargs: Mapping[str, Lazy]


class Inference:
    """Answers one question, within a limited number of steps."""

    def __init__(self) -> None:
        self._steps = 0
        self._active: set[tuple[int, int]] = set()

    def results(
        self, callee: Any, args: tuple[Lazy, ...], kwargs: Mapping[str, Lazy], depth: int = 0
    ) -> Iterator[Any]:
        """What a call of `callee` may return."""
        if isinstance(callee, MethodType):
            callee = _Bound(callee.__func__, (_known(callee.__self__),), {})
        elif isinstance(callee, partial):
            keywords = {name: _known(value) for name, value in callee.keywords.items()}
            callee = _Bound(callee.func, tuple(map(_known, callee.args)), keywords)
        if isinstance(callee, _Bound):
            both = {**callee.kwargs, **kwargs}
            yield from self.results(callee.function, callee.args + args, both, depth)
        elif callee is partial and args:
            yield from (_Bound(function, args[1:], kwargs) for function in args[0]())
        elif callee is torch.compile and args:
            yield from args[0]()
        elif callee is getattr and args:
            yield from (item for owner in args[0]() for item in _members(owner))
        elif callee is dict.get and args:
            yield from (item for owner in args[0]() for item in _items(owner))
            yield from (item for default in args[2:] for item in default())
        elif isinstance(callee, type):
            yield Instance(callee)
        elif depth < _MOST_NESTED_CALLS:
            yield from self._returned(callee, args, kwargs, depth + 1)

    def _returned(
        self, callee: Any, args: tuple[Lazy, ...], kwargs: Mapping[str, Lazy], depth: int
    ) -> Iterator[Any]:
        if declared := declared_modules(callee):
            yield from map(Instance, declared)
        elif function := self.entered(callee, args, kwargs, depth):
            body = function.node.body
            returns = [node.value for node in function.nodes() if isinstance(node, ast.Return)]
            if not any(isinstance(node, ast.Yield | ast.YieldFrom) for node in function.nodes()):
                for expression in returns if isinstance(body, list) else [body]:
                    yield from self.values(expression, function)
        elif not isinstance(callee, Instance | nn.Module | FunctionType):
            for method in _attribute(callee, "__call__"):
                if isinstance(method, _Bound) and isinstance(method.function, FunctionType):
                    yield from self.results(method, args, kwargs, depth)

    def entered(
        self, callee: Any, args: tuple[Lazy, ...], kwargs: Mapping[str, Lazy], depth: int = 0
    ) -> Function | None:
        """`callee` with all that its variables may hold in this call. None if it has no source."""
        outer = callee if isinstance(callee, Function) else _source_of(callee)
        if outer is None:
            return None
        function = Function(outer.node, outer.namespace, depth=depth)
        variables, signature = function.variables, function.node.args
        variables.update({name: list(values) for name, values in outer.variables.items()})
        positional = [*signature.posonlyargs, *signature.args]
        defaults = dict(zip(reversed(positional), reversed(signature.defaults), strict=False))
        keyword_defaults = dict(zip(signature.kwonlyargs, signature.kw_defaults, strict=True))
        given = dict(zip((p.arg for p in positional), args, strict=False)) | dict(kwargs)
        for parameter in [*positional, *signature.kwonlyargs]:
            default = defaults.get(parameter) or keyword_defaults.get(parameter)
            variables[parameter.arg] = [
                given.get(parameter.arg) or partial(self.values, default, outer)
            ]
        for node in function.nodes():
            for name, value in self._assignments(node, function):
                variables[name].append(value)
        return function

    def _assignments(self, node: ast.AST, function: Function) -> Iterator[tuple[str, Lazy]]:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    yield from self._unpacked(target, partial(self.values, value, function))
            case ast.AnnAssign(target=target, value=value) | ast.NamedExpr(target, value):
                yield from self._unpacked(target, partial(self.values, value, function))
            case ast.FunctionDef(name=name):
                yield name, _known(Function(node, function.namespace, function.variables))
            case ast.ClassDef(name=name, bases=bases):
                yield from ((name, partial(self.values, base, function)) for base in bases)
            case ast.Import(names=aliases):
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    yield name, partial(_imported, alias.name, top=not alias.asname)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                origin = "." * level + (module or "")
                package = function.namespace.get("__package__")
                for alias in aliases:
                    member = partial(_imported_from, origin, package, alias.name)
                    yield alias.asname or alias.name, member

    def _unpacked(self, target: ast.expr, value: Lazy) -> Iterator[tuple[str, Lazy]]:
        if isinstance(target, ast.Name):
            yield target.id, value
        elif isinstance(target, ast.Tuple | ast.List):
            for index, part in enumerate(target.elts):
                yield from self._unpacked(part, partial(_item_at, value, index))

    def values(self, node: ast.expr | None, function: Function) -> list[Any]:
        """What the expression `node` of `function` may stand for."""
        key = id(node), id(function)
        self._steps += 1
        # In `model = wrap(model)`, the variable leads back to the expression.
        if key in self._active or self._steps > _MOST_STEPS:
            return []
        self._active.add(key)
        found = list(self._evaluated(node, function))
        self._active.remove(key)
        distinct = {each if isinstance(each, Instance) else id(each): each for each in found}
        return list(distinct.values())

    def _evaluated(self, node: ast.expr | None, function: Function) -> Iterator[Any]:
        def values(*parts: ast.expr) -> list[Any]:
            return [value for part in parts for value in self.values(part, function)]

        match node:
            case ast.Name(id=name) if name in function.variables:
                yield from (value for lazy in function.variables[name] for value in lazy())
            case ast.Name(id=name) if name in function.namespace:
                yield function.namespace[name]
            case ast.Attribute(value=owner, attr=name):
                yield from (found for each in values(owner) for found in _attribute(each, name))
            case ast.Subscript(value=owner, slice=ast.Constant(value=int(index))):
                yield from _item_at(partial(values, owner), index)
            case ast.Subscript(value=owner):
                yield from (item for each in values(owner) for item in _items(each))
            case ast.IfExp(body=first, orelse=second):
                yield from values(first, second)
            case ast.BoolOp(values=parts):
                yield from values(*parts)
            case ast.NamedExpr(value=value):
                yield from values(value)
            case ast.Dict(values=parts):
                yield dict(enumerate(values(*parts)))
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                yield tuple(next(iter(values(part)), None) for part in parts)
            case ast.Lambda():
                yield Function(node, function.namespace, function.variables)
            case ast.Call(func=ast.Name(id="globals")):
                yield dict(function.namespace)
            case ast.Call(func=callee, args=positional, keywords=keywords):
                args = tuple(partial(values, argument) for argument in positional)
                kwargs = {k.arg: partial(values, k.value) for k in keywords if k.arg}
                for each in values(callee):
                    yield from self.results(each, args, kwargs, function.depth)


def is_module(value: Any) -> bool:
    """Whether an inferred value is a `torch.nn.Module`."""
    return issubclass(value.kind if isinstance(value, Instance) else type(value), nn.Module)


def declared_modules(function: Any) -> list[type]:
    """The module classes that the return annotation of `function` names."""
    annotation = return_annotation(function) if inspect.isroutine(function) else None
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    options = typing.get_args(annotation) if is_union else [annotation]
    kinds = [typing.get_origin(option) or option for option in options]
    return [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, nn.Module)]


def return_annotation(function: Any) -> Any:
    """What `function` says that it returns, or `Any` if it says nothing that can be read."""
    try:
        annotation = inspect.signature(function).return_annotation
    except (TypeError, ValueError):
        return Any
    if not isinstance(annotation, str):
        return Any if annotation is inspect.Signature.empty else annotation

    def holder() -> None: ...

    holder.__annotations__ = {"return": annotation}
    # A name may be imported for type checkers only, as `nn` often is.
    usual = {"torch": torch, "nn": nn, "Module": nn.Module}
    try:
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(holder, usual | namespace)["return"]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return Any


def _known(value: Any) -> Lazy:
    return lambda: [value]


def _attribute(owner: Any, name: str) -> Iterator[Any]:
    """What `owner.name` is. No property runs, but a package may import its member."""
    if isinstance(owner, ModuleType):
        yield from _imported_from(owner.__name__, None, name)
        return
    holder = owner.kind if isinstance(owner, Instance) else owner
    found = inspect.getattr_static(holder, name, None)
    is_object = not isinstance(owner, type)
    if found is None:
        if is_module(owner):
            yield Instance(nn.Module)  # A part of it, as in `resnet18().layer1`.
    elif is_module(owner) and name in _RETURN_SELF:
        yield _Bound(typing.cast, (_known(None), _known(owner)), {})
    elif isinstance(found, staticmethod):
        yield found.__func__
    elif isinstance(found, classmethod):
        kind = holder if isinstance(holder, type) else type(holder)
        yield _Bound(found.__func__, (_known(kind),), {})
        if name.startswith("from_") and _keeps_models(kind):
            yield nn.Module
    elif is_object and inspect.isroutine(found) and found is getattr(_kind(owner), name, None):
        yield _Bound(found, (_known(owner),), {})
    else:
        yield found


_RETURN_SELF = frozenset(
    {"to", "cpu", "cuda", "float", "double", "half", "bfloat16", "type", "to_empty"}
    | {"eval", "train", "apply", "requires_grad_", "share_memory", "append", "extend"}
)


def _kind(owner: Any) -> type:
    return owner.kind if isinstance(owner, Instance) else type(owner)


def _keeps_models(kind: type) -> bool:
    """Whether a class is a registry of models, which it may fill only when it is asked for one."""
    members = vars(kind).items()
    return any(name.endswith("model_mapping") and value is not None for name, value in members)


def _members(owner: Any) -> list[Any]:
    """What `getattr` may give for a name that is not known."""
    return list(vars(owner).values()) if isinstance(owner, ModuleType) else []


def _items(owner: Any) -> list[Any]:
    if isinstance(owner, dict):
        return list(dict.values(owner))
    if isinstance(owner, list | tuple):
        return list(owner)
    return [Instance(nn.Module)] if is_module(owner) else []


def _item_at(owners: Lazy, index: int) -> Iterator[Any]:
    for owner in owners():
        yield from owner[index:][:1] if isinstance(owner, list | tuple) else _items(owner)


def _imported(name: str, top: bool = False) -> list[ModuleType]:
    """The module that an import inside a function binds."""
    try:
        module = import_module(name)
    except ImportError:
        return []
    return [sys.modules[name.partition(".")[0]] if top else module]


def _imported_from(origin: str, package: str | None, name: str) -> list[Any]:
    try:
        module = import_module(origin, package)
        if hasattr(module, name):
            return [getattr(module, name)]
    except ImportError:
        return []
    return _imported(f"{resolve_name(origin, package)}.{name}")


def _source_of(callee: Any) -> Function | None:
    function = inspect.unwrap(callee) if inspect.isroutine(callee) else callee
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    key = (code.co_firstlineno, code.co_name)
    node = _definitions(_only_function(lines, code)).get(key)
    node = node or _definitions("".join(lines)).get(key)
    if node is None:
        return None
    return Function(node, ChainMap(closure_of(function), function.__globals__, vars(builtins)))


def _only_function(lines: list[str], code: CodeType) -> str:
    """A source that holds just one `def`, at its own line. To parse a whole file is slow."""
    start = code.co_firstlineno - 1
    if code.co_name.startswith("<") or not 0 < start < len(lines):
        return ""
    opening = "if True:" if lines[start][:1].isspace() else ""
    try:
        return opening + "\n" * start + "".join(inspect.getblock(lines[start:]))
    except (SyntaxError, TokenError):  # The file has been edited since it was imported.
        return ""


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The variables that `function` takes from the functions around it."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # It has not been assigned yet.
            continue
    return variables


@lru_cache(maxsize=64)
def _definitions(source: str) -> dict[tuple[int, str], _Definition]:
    """Each function of a file, by the first line and the name that its code has."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[int, str], _Definition] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found[first.lineno, node.name] = node
        elif isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), node)
    return found
