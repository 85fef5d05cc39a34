"""Following which module call is running.

Each `forward` is wrapped, which unlike a hook also sees a direct `.forward()` and suits scripted
modules. A module's hooks and its other methods are found on Python's stack.
"""

import copy
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import FrameType
from typing import Any

from msgspec import Struct
from torch import nn
from torch.distributions import Distribution

from sphinx_modelgraph.graph import Port
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.containers import MAX_ARGUMENT_DEPTH, Leaf, leaves
from sphinx_modelgraph.tracing.recording.sources import code_of
from sphinx_modelgraph.tracing.recording.variables import Results, Variables

_MAX_VIA = 3


class ModuleCall(Struct, eq=False):
    """One call, while it is being recorded."""

    id: str
    path: str
    module: nn.Module
    parent: "ModuleCall | None"
    #: Its module is one of torch's own, with no children.
    is_layer: bool
    inputs: list[Port] = []
    outputs: list[Port] = []
    variables: list[Port] = []
    #: How many operations and calls ran directly in it.
    steps: int = 0

    @property
    def repeat_id(self) -> str | None:
        """Its id, unless that is just its path, as it is for the first call of a module."""
        return None if self.id == self.path else self.id

    def place_of(self, op: str) -> str:
        """How a note names an operation in this call: "item() in head"."""
        return f"{op.removeprefix('to_')}() in {self.path or type(self.module).__name__}"


class Place(Struct):
    """Where in the model something happens."""

    call: ModuleCall
    #: "package/file.py:12".
    source: str
    #: The model's functions between the call's `forward` and here, outermost first.
    via: tuple[str, ...] = ()
    #: It is the work of a hook that the model's own code put on the call's module.
    is_hook: bool = False
    #: The method of one of torch's distributions that the model called: "Categorical.sample".
    distribution: str = ""


class _ActiveCall(Struct):
    call: ModuleCall
    frame: FrameType | None
    #: The line of the model's code that led here.
    source: str
    #: The entry is that of a wrapped `forward`, so no frame above it needs a look.
    wrapped: bool
    variables: Variables | None = None

    def close(self) -> None:
        """Give the call the names that its code gave to results."""
        if self.variables:
            self.call.variables += self.variables.close(self.call.inputs)


class Names:
    """Hands out ids: a name at first, then "name#2"."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def take(self, name: str) -> str:
        """An id that was not handed out before."""
        counts, unique = self._counts, name
        while unique in counts:
            counts[name] += 1
            unique = f"{name}#{counts[name]}"
        counts[unique] = 1
        return unique


class CallStack:
    """The calls of one run.

    `ports` says where the tensors at a call's border come from. `crossed` is told the call and
    the line that have been running, each time that a `forward` is about to begin or has ended.
    With `results`, each call gets the variables that held them.
    """

    def __init__(
        self,
        modules: dict[str, nn.Module],
        ports: Callable[[list[Leaf]], list[Port]] | None = None,
        crossed: Callable[[ModuleCall, str], None] | None = None,
        results: Results | None = None,
    ) -> None:
        self._modules, self._results = modules, results
        self._paths = {id(module): path for path, module in modules.items()}
        self._ports, self._crossed = ports, crossed
        self._names = Names()
        self._local = threading.local()
        self._hidden: dict[tuple[str, str], ModuleCall] = {}
        self.calls: list[ModuleCall] = []
        self.root = self._open(modules[""], None)
        #: The last exception to leave a call, that call, and the tensors that it was given.
        self.failure: tuple[BaseException, ModuleCall, list[Leaf]] | None = None

    def _open(self, module: nn.Module, parent: ModuleCall | None) -> ModuleCall:
        path = self._paths[id(module)]
        call = ModuleCall(self._names.take(path), path, module, parent, is_layer(module))
        self.calls.append(call)
        if parent is not None:
            parent.steps += 1
        return call

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Wrap every `forward`."""
        saved = []
        for module in self._modules.values():
            attributes = vars(module)
            if (forward := getattr(module, "forward", None)) is not None:
                saved.append((attributes, attributes.get("forward")))
                attributes["forward"] = WrappedForward(self, module, forward)
        try:
            yield
        finally:
            # These lead back to their owner, and a cycle would keep the model for the collector.
            self._ports = self._crossed = None
            for attributes, forward in saved:
                attributes.pop("forward", None)
                if forward is not None:
                    attributes["forward"] = forward

    def run(self, call: ModuleCall, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Run `function` as part of `call`, as the first thing that this thread does for us."""
        outer = getattr(self._local, "entries", None)
        self._local.entries = entries = [_ActiveCall(call, sys._getframe(), "", True)]
        try:
            return function(*args, **kwargs)
        finally:
            self._local.entries = outer
            entries.pop(0).close()

    def is_running(self) -> bool:
        """Whether this thread works for the run."""
        return bool(getattr(self._local, "entries", None))

    def locate(self, frame: FrameType | None) -> Place:
        """The innermost call at `frame`, and the model's code that is running in it."""
        entries = getattr(self._local, "entries", None)
        if not entries:
            return Place(self.root, "")
        anchor = len(entries) - 1
        while not entries[anchor].wrapped:
            anchor -= 1
        last, source = entries[anchor].frame, ""
        # With each, the number of helpers inside it.
        methods: dict[Any, int] = {}
        helpers: list[str] = []
        authors = self._results.authors if self._results else ()
        authored, hooked, distribution = [], None, ""
        while frame is not None and frame is not last:
            code = code_of(frame)
            if code.file:
                source = source or f"{code.file}:{code.line_at(frame)}"
                if code.package in authors:
                    authored.append(frame)
            elif code.is_distribution and not (source or methods):
                distribution = _distribution_method(frame) or distribution
            if code.is_method:
                methods[frame] = len(helpers)
                if source and not hooked and frame.f_code is internals.MODULE_CALL:
                    hooked = frame
            if code.helper:
                helpers.append(code.helper)
            frame = frame.f_back
        if authored and self._results:
            variables = entries[anchor].variables or Variables(self._results)
            entries[anchor].variables = variables
            variables.look(authored)
        while len(entries) > anchor + 1 and entries[-1].frame not in methods:
            entries.pop()
        for method in reversed(methods):
            owner = method.f_locals.get("self")
            if owner is entries[-1].call.module:
                continue
            if id(owner) in self._paths and all(e.call.module is not owner for e in entries):
                entries.append(_ActiveCall(self._open(owner, entries[-1].call), method, "", False))
        via = tuple(helpers[: methods.get(entries[-1].frame)][::-1][:_MAX_VIA]) if helpers else ()
        is_hook = hooked is not None and hooked is entries[-1].frame
        return Place(entries[-1].call, source or entries[anchor].source, via, is_hook, distribution)

    def descend(self, call: ModuleCall, path: str) -> ModuleCall:
        """A call of the module at `path` inside `call`, for an operation known to be its own."""
        prefix = f"{call.path}." if call.path else ""
        if not path.startswith(prefix):
            return call
        child = prefix + path[len(prefix) :].partition(".")[0]
        if child not in self._modules:
            return call
        inner = self._hidden.get((call.id, child)) or self._open(self._modules[child], call)
        self._hidden[call.id, child] = inner
        return inner if child == path else self.descend(inner, path)

    def forward(self, module: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        """Run a module's own `forward`."""
        entries = getattr(self._local, "entries", None)
        if not entries:
            return forward(*args, **kwargs)
        caller: Any = sys._getframe(2)
        if caller.f_code is internals.MODULE_CALL:
            # The module has no hooks, so its call is no more than this `forward`.
            caller = caller.f_back
        place = self.locate(caller)
        call, source = place.call, place.source
        depth = len(entries)
        if self._crossed:
            self._crossed(call, source)
        if call.module is not module or (entries[-1].wrapped and depth > 1):
            call = self._open(module, call)
        # A torch.nn leaf given one tensor runs one operation, whose node says all there is.
        ports = None if len(args) == 1 and not kwargs and call.is_layer else self._ports
        if ports and not call.inputs:
            # Plain objects are not searched: a cache that every layer is given holds them all.
            call.inputs = ports(named_leaves(forward, args, kwargs, objects=0))
        entries.append(_ActiveCall(call, sys._getframe(), source, True))
        try:
            result = forward(*args, **kwargs)
        except BaseException as error:
            if self.failure is None or self.failure[0] is not error:
                self.failure = (error, call, named_leaves(forward, args, kwargs))
            raise
        finally:
            entries[depth].close()
            del entries[depth:]
        if self._crossed:
            self._crossed(call, source)
        if self._ports and (ports or call.steps != 1):
            call.inputs = call.inputs or self._ports(named_leaves(forward, args, kwargs, objects=0))
            call.outputs = self._ports(leaves(result, objects=0))
        return result


class WrappedForward:
    """Stands in for a `forward`, and passes for it with code that inspects its signature."""

    def __init__(self, stack: CallStack, module: nn.Module, forward: Any) -> None:
        self._stack, self._module, self.__wrapped__ = stack, module, forward

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._stack.forward(self._module, self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        # A module that is copied during the run must not call the original.
        return copy.deepcopy(self.__wrapped__, memo)


def _distribution_method(frame: FrameType) -> str:
    owner = frame.f_locals.get("self")
    is_method = isinstance(owner, Distribution)
    return f"{type(owner).__name__}.{frame.f_code.co_name}" if is_method else ""


def is_layer(module: nn.Module) -> bool:
    """Whether `module` is one of torch's own, with no children."""
    return type(module).__module__.startswith("torch.nn.") and not internals.own_modules(module)


def named_leaves(
    function: Any, args: Any, kwargs: dict[str, Any], objects: int = MAX_ARGUMENT_DEPTH
) -> list[Leaf]:
    """The tensors among the arguments of a call, each under its parameter's name."""
    named = named_arguments(function, args, kwargs)
    return [leaf for name, value in named for leaf in leaves(value, name, objects)]


def named_arguments(function: Any, args: Any, kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
    """The arguments of a call, each with its parameter's name."""
    return [*zip(positional_names(function, len(args)), args, strict=True), *kwargs.items()]


def positional_names(function: Any, count: int) -> list[str]:
    """Names for the first `count` positional arguments of `function`."""
    if inspect.ismethod(function):
        names, rest = _parameters(function.__func__, True)
    else:
        # Not remembered, as it might keep a model alive.
        names, rest = _parameters.__wrapped__(function, False)
    extra = count - len(names)
    if extra <= 0:
        return list(names[:count])
    return [*names, rest] if extra == 1 else [*names, *(f"{rest}.{n}" for n in range(extra))]


@lru_cache(maxsize=2048)
def _parameters(function: Any, bound: bool) -> tuple[tuple[str, ...], str]:
    if schema := getattr(function, "schema", None):
        return tuple(argument.name for argument in schema.arguments[1:]), "input"
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return (), "input"
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = [p.name for p in parameters if p.kind is p.VAR_POSITIONAL and p.name != "args"]
    return tuple(names[bound:]), rest[0] if rest else "input"
