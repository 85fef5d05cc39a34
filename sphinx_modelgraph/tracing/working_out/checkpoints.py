"""Building a model without the checkpoint that its constructor insists on loading.

Libraries fetch and read checkpoints in many ways. So the failed build shows which function did,
and the next build gets an empty checkpoint from that function. The result counts only if the
checkpoint went into `load_state_dict`, and had no say in which layers there are.
"""

import ast
import inspect
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from torch import nn
from torch.nn.modules.module import (
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
)

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.request import CallOf, DottedName
from sphinx_modelgraph.tracing.fallbacks import FallbackTracer
from sphinx_modelgraph.tracing.protection.confinement import Refusal
from sphinx_modelgraph.tracing.running.patching import patched
from sphinx_modelgraph.tracing.subjects.recipes import Construction
from sphinx_modelgraph.tracing.working_out.conventions import (
    DOWNLOADS,
    FILE_ARGUMENTS,
    matches,
    row_for,
)
from sphinx_modelgraph.tracing.working_out.offline import offline
from sphinx_modelgraph.tracing.working_out.signatures import by_name
from sphinx_modelgraph.tracing.working_out.statements import statement_at


class _Loader(NamedTuple):
    """A function that fetches or reads a checkpoint, as the module that holds it and its name."""

    module: ModuleType
    name: str


class _LoadedKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _AbsentCheckpoint(dict[str, Any]):
    """Stands for a checkpoint and for each of its entries, and notes what is done with it."""

    def __init__(self) -> None:
        super().__init__()
        #: Whether the code has looked at its contents since it was last loaded.
        self.is_inspected = False
        self.is_loaded = False
        self.has_shaped_model = False

    def _entry(self, *args: Any, **kwargs: Any) -> "_AbsentCheckpoint":
        return self

    def _nothing(self, *args: Any) -> Any:
        self.is_inspected = True
        return iter(())

    def _no(self, *args: Any) -> Any:
        self.is_inspected = True
        return False

    def __bool__(self) -> bool:
        self.is_inspected = True
        return True

    __getitem__ = __delitem__ = get = pop = copy = _entry  # type: ignore[assignment]
    __iter__ = keys = values = items = _nothing
    __contains__ = __len__ = __eq__ = __ne__ = _no

    def only_filled_weights(self) -> bool:
        """Whether the model would have the same layers with the real checkpoint."""
        return self.is_loaded and not (self.has_shaped_model or self.is_inspected)


def asks_for_weights(call: Construction | None) -> bool:
    """Whether the call itself turns on a download, or names a file."""
    given = by_name(call.function, call.args, call.kwargs) if call else {}
    return any(
        value and (row_for(DOWNLOADS, name) or matches(FILE_ARGUMENTS, name))
        for name, value in given.items()
        if isinstance(value, str | bool | DottedName | CallOf)
    )


def build_offline(tracer: FallbackTracer) -> None:
    """Have `tracer` build its model with no network. If that will not do, it is left as it was."""
    loaders: list[_Loader] = []
    while True:
        absent = _AbsentCheckpoint()
        if loaders:
            tracer.while_building = partial(_without_checkpoints, loaders, absent)
        try:
            with offline():
                tracer.build()
        except TraceError as error:
            if not (loaders or _is_unreachable(error.__cause__)):
                raise
            loader = _loader_of(error.__cause__ or error)
            if loader is not None and loader not in loaders:
                loaders.append(loader)
                continue
        else:
            if not loaders or absent.only_filled_weights():
                return
        tracer.forget()
        return


def _is_unreachable(error: BaseException | None) -> bool:
    """Libraries wrap a missing file or a failed download in errors of their own."""
    if error is None:
        return False
    is_own = isinstance(error, OSError | Refusal)
    return is_own or _is_unreachable(error.__cause__ or error.__context__)


@contextmanager
def _without_checkpoints(loaders: Sequence[_Loader], absent: _AbsentCheckpoint) -> Iterator[None]:
    """Have `loaders` return an empty checkpoint, which any module accepts."""
    plain_load = nn.Module.load_state_dict

    def load(module: nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        # Code that renames the keys makes a new dict, which is empty too.
        if state_dict is not absent and state_dict:
            return plain_load(module, state_dict, *args, **kwargs)
        absent.is_loaded, absent.is_inspected = True, False
        return _LoadedKeys([], [])

    def registered(*_: Any) -> None:
        absent.has_shaped_model |= absent.is_inspected

    with ExitStack() as stack:
        stack.enter_context(patched(nn.Module, "load_state_dict", load))
        stack.enter_context(register_module_module_registration_hook(registered))
        stack.enter_context(register_module_parameter_registration_hook(registered))
        for module, name in loaders:
            stack.enter_context(patched(module, name, lambda *args, **kwargs: absent))
        yield


def _loader_of(error: BaseException) -> _Loader | None:
    """The function that failed with `error`, if its caller was going to load a state dict."""
    frames = list(traceback.walk_tb(error.__traceback__))
    for (caller, number), (callee, _) in reversed(list(pairwise(frames))):
        if "load_state_dict" in caller.f_code.co_names:
            calls = (
                node for node in statement_at(caller, number).nodes() if isinstance(node, ast.Call)
            )
            named = filter(None, (_named_by(call.func, caller) for call in calls))
            return next((each for each in named if _runs_in(getattr(*each), callee)), None)
    return None


def _named_by(node: ast.expr, frame: FrameType) -> _Loader | None:
    """What `load` or `torch.hub.load` stands for in `frame`, if a module holds it."""
    first, *rest = ast.unparse(node).split(".")
    if rest:
        owner = frame.f_locals.get(first, frame.f_globals.get(first))
        for name in rest[:-1]:
            owner = getattr(owner, name, None)
    elif first in frame.f_locals:
        owner = inspect.getmodule(frame.f_locals[first])
    else:
        owner = inspect.getmodule(frame.f_code)
    name = [first, *rest][-1]
    return _Loader(owner, name) if isinstance(owner, ModuleType) and hasattr(owner, name) else None


def _runs_in(function: Any, frame: FrameType) -> bool:
    return getattr(function, "__code__", None) is frame.f_code
