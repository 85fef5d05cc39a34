"""How to get a model, from a target, a Python body or a live object. Each can be followed twice."""

import ast
import inspect
import linecache
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import nn

from sphinx_modelgraph.errors import ModelGraphError, NotAModelError, RequestError, suggest
from sphinx_modelgraph.request import CallOf, DottedName, parse_target
from sphinx_modelgraph.request.target import program_file
from sphinx_modelgraph.tracing.lookup import Resolver, importing
from sphinx_modelgraph.tracing.protection.global_state import GlobalState
from sphinx_modelgraph.tracing.recording.inventory import type_name
from sphinx_modelgraph.tracing.running.arguments import substituted
from sphinx_modelgraph.tracing.subjects.dummies import Arguments
from sphinx_modelgraph.tracing.subjects.exported import is_exported, replayed

_BODY_FILE = "<body>"


class Subject(NamedTuple):
    """A model, and its arguments if it came with them."""

    model: nn.Module
    arguments: Arguments | None = None


@dataclass(frozen=True)
class Construction:
    """The call of a class or factory. Its arguments are literals, `DottedName`s and `CallOf`s."""

    label: str
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    resolver: Resolver
    #: What each name in the arguments stands for.
    found: dict[DottedName, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Imports happen now, since what a module makes at import must have real weights.
        substituted((self.args, self.kwargs), self._look_up, (DottedName, CallOf))

    def with_keywords(self, keywords: Mapping[str, Any]) -> "Construction":
        """The same call with more keywords, among which there may be classes."""
        more = substituted(dict(keywords), self.name_of, type)
        return replace(self, kwargs=self.kwargs | more)

    def name_of(self, kind: type) -> DottedName:
        """The shortest dotted name of a class, which may then stand in the arguments."""
        parts = kind.__module__.split(".")
        homes = (".".join(parts[:count]) for count in range(1, len(parts)))
        public = (h for h in homes if getattr(sys.modules.get(h), kind.__name__, None) is kind)
        name = DottedName(f"{next(public, kind.__module__)}.{kind.__qualname__}")
        self.found[name] = kind
        return name

    def typed_arguments(self) -> str:
        """What stands between the brackets, as the option `arguments` takes it."""
        return repr(CallOf(DottedName(""), self.args, self.kwargs))[1:-1]

    def build(self) -> Any:
        """Make the call."""
        args, kwargs = substituted((self.args, self.kwargs), self._evaluate, (DottedName, CallOf))
        return _call(self.label, self.function, args, kwargs)

    def _look_up(self, part: DottedName | CallOf) -> None:
        name = part.function if isinstance(part, CallOf) else part
        if name not in self.found:
            self.found[name] = self.resolver.resolve(name)
        if isinstance(part, CallOf):
            substituted((part.args, part.kwargs), self._look_up, (DottedName, CallOf))

    def _evaluate(self, part: DottedName | CallOf) -> Any:
        if isinstance(part, DottedName):
            return self.found[part]
        args, kwargs = substituted((part.args, part.kwargs), self._evaluate, (DottedName, CallOf))
        return _call(repr(part.function), self.found[part.function], args, kwargs)


@dataclass(frozen=True)
class Recipe:
    """`label` names the model in messages."""

    label: str
    #: A call, which may yet be completed, or else a function that returns the subject.
    source: Construction | Callable[[], Subject]
    #: The tensors that a Python caller gave for a model that is made by a call.
    arguments: Arguments | None = None
    #: What its builds and runs change outside the model.
    state: GlobalState = field(default_factory=GlobalState, compare=False)

    def code(self) -> list[Any]:
        """The classes and functions that a build calls, as far as they are known."""
        call = self.construction
        return [call.function, *call.found.values()] if call else []

    @property
    def construction(self) -> Construction | None:
        """None for an instance and for a Python body."""
        return self.source if isinstance(self.source, Construction) else None

    def make(self) -> Subject:
        """Build the model."""
        if isinstance(self.source, Construction):
            return _subject(self.label, self.source.build(), "returns", self.arguments)
        return self.source()


def object_recipe(found: Any, arguments: Arguments | None, typed: str = "") -> Recipe:
    """The recipe for an instance, or for a class or factory with the arguments `typed`."""
    if isinstance(found, nn.Module):
        label = type_name(found)
    else:
        label = getattr(found, "__name__", f"The {type(found).__name__} given")
    call = parse_target(f"model({typed})" if typed else "model")
    return _recipe(label, found, call, Resolver(), arguments)


def target_recipe(target: str, scope: str) -> Recipe:
    """The recipe for a dotted name with an optional call. All imports happen here."""
    parsed, resolver = parse_target(target), Resolver(scope)
    if path := program_file(parsed):
        return _recipe(path, _loaded(path), DottedName("model"), resolver, None)
    name = parsed.function if isinstance(parsed, CallOf) else parsed
    return _recipe(repr(name), resolver.resolve(name), parsed, resolver, None)


def _loaded(path: str) -> Any:
    """The program in a .pt2 file. It is opened here, so that the cache sees what was read."""
    try:
        with Path(path).open("rb") as file, importing(path):
            return torch.export.load(file)
    except OSError as error:
        raise RequestError(f"Cannot open the exported program {path}: {error.strerror}.") from None


def _recipe(
    label: str,
    found: Any,
    call: DottedName | CallOf,
    resolver: Resolver,
    arguments: Arguments | None,
) -> Recipe:
    _check_class(label, found)
    if isinstance(call, DottedName) and is_exported(found):
        # Its graph is prepared now, since a build would withhold the values of its constants.
        subject = _subject(label, found, "is", arguments)
        return Recipe(label, lambda: subject)
    if isinstance(call, DottedName) and (isinstance(found, nn.Module) or not callable(found)):
        return Recipe(label, lambda: _subject(label, found, "is", arguments))
    _check_callable(label, found)
    args, kwargs = (call.args, call.kwargs) if isinstance(call, CallOf) else ((), {})
    construction = Construction(label, found, args, kwargs, resolver)
    return Recipe(label, construction, arguments)


def body_recipe(body: str, scope: str) -> Recipe:
    """The recipe for Python source that sets `model` and, optionally, `args` and `kwargs`."""
    try:
        tree = ast.parse(body, _BODY_FILE)
        code = compile(tree, _BODY_FILE, "exec")
    except (SyntaxError, ValueError) as error:
        raise RequestError(f"The Python body cannot be read: {error}.") from None
    outer = vars(Resolver().resolve(DottedName(scope))) if scope else {}
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            # If this fails it will again, or it needs a line of the body that comes before it.
            with suppress(ModelGraphError), importing("a module"):
                exec(compile(ast.Module([statement], []), _BODY_FILE, "exec"), {})

    def make() -> Subject:
        linecache.cache[_BODY_FILE] = (len(body), None, body.splitlines(True), _BODY_FILE)
        inherited = {key: value for key, value in outer.items() if key not in _SET_BY_BODY}
        names = {**inherited, "__name__": "__body__"}
        exec(code, names)
        if "model" not in names:
            hint = suggest("model", set(names) - set(inherited))
            raise RequestError(f"The Python body must set `model`, as in model = Net().{hint}")
        given = "args" in names or "kwargs" in names
        arguments = as_arguments(names.get("args", ()), names.get("kwargs")) if given else None
        return _instance("The body's `model`", names["model"], arguments)

    return Recipe("the body's model", make)


_SET_BY_BODY = ("model", "args", "kwargs")


def as_arguments(args: Any, kwargs: Any) -> Arguments:
    """Positional and keyword arguments. Anything but a plain tuple or list is one argument."""
    if not isinstance(kwargs, Mapping | None):
        raise RequestError(f"`kwargs` must be a dict, not {type(kwargs).__name__}.")
    return tuple(args) if type(args) in (tuple, list) else (args,), dict(kwargs or {})


def _instance(label: str, found: Any, arguments: Arguments | None) -> Subject:
    if isinstance(found, nn.Module) or is_exported(found) or not callable(found):
        return _subject(label, found, "is", arguments)
    _check_class(label, found)
    return _subject(label, _call(label, found, (), {}), "returns", arguments)


def _check_class(label: str, found: Any) -> None:
    if isinstance(found, type) and not issubclass(found, nn.Module):
        raise NotAModelError(f"{label} is a class, but not a subclass of torch.nn.Module.")


def _subject(label: str, found: Any, verb: str, arguments: Arguments | None) -> Subject:
    if is_exported(found):
        model, recorded = replayed(found)
        return Subject(model, arguments or recorded)
    if isinstance(found, nn.Module):
        return Subject(found, arguments)
    what, hint = f"an object of type {type(found).__name__}", ""
    if isinstance(found, ModuleType):
        members = vars(found).items()
        models = [k for k, v in members if isinstance(v, type) and issubclass(v, nn.Module)]
        what = "a Python module"
        hint = f" Name a model in it, such as {label}.{models[0]}." if models else ""
    raise NotAModelError(f"{label} {verb} {what}, not a torch.nn.Module.{hint}")


def _check_callable(label: str, function: Any) -> None:
    if isinstance(function, nn.Module) or not callable(function):
        raise RequestError(f"{label} is an instance, so it takes no call. Remove the brackets.")


def _call(label: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    _check_callable(label, function)
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        if problem := call_mismatch(label, function, args, kwargs):
            raise RequestError(problem) from error
        raise


def call_mismatch(
    label: str, function: Any, args: Any, kwargs: dict[str, Any], partial: bool = False
) -> str:
    """What is wrong with the arguments, if anything. With `partial`, some may be missing."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    try:
        given = signature.bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        unknown = [name for name in kwargs if name not in signature.parameters]
        hint = suggest(unknown[0], signature.parameters) if unknown else ""
        return f"{label} cannot take these arguments: {error}.{hint}"
    missing = [
        p.name
        for p in signature.parameters.values()
        if p.default is p.empty
        and p.name not in given
        and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    if partial or not missing:
        return ""
    example = ", ".join(f"{name}=..." for name in missing)
    return (
        f"{label} needs the argument{'s' * (len(missing) > 1)} {', '.join(missing)}. "
        f"Write the target as a call: {label}({example})."
    )
