"""From a request to a Graph: weightless first, then with weights if the model needs them."""

import threading
from dataclasses import dataclass, replace
from typing import Any

from sphinx_modelgraph.errors import ModelGraphError, TraceError
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, TraceRequest, format_bytes, parse_inputs
from sphinx_modelgraph.tracing.attempts import Attempt, RunFailed, RunKind
from sphinx_modelgraph.tracing.recording.failures import explain, user_line
from sphinx_modelgraph.tracing.recording.inventory import Inventory
from sphinx_modelgraph.tracing.running.devices import gpu_calls_ignored
from sphinx_modelgraph.tracing.running.execution import NeedsValues
from sphinx_modelgraph.tracing.subjects.building import Build, TooLarge
from sphinx_modelgraph.tracing.subjects.recipes import (
    Recipe,
    as_arguments,
    body_recipe,
    object_recipe,
    target_recipe,
)
from sphinx_modelgraph.tracing.subjects.state import cycles_collected, isolated

#: A trace borrows state of the whole process, such as the random generators.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class Traced:
    """A graph, and the names of the Python modules that its model is known to come from."""

    graph: Graph
    modules: frozenset[str]


def trace_request(request: TraceRequest, max_memory: int = DEFAULT_MAX_MEMORY) -> Traced:
    """Import, build and trace the model that `request` names."""
    with _ONE_AT_A_TIME:
        if request.body:
            recipe = body_recipe(request.body, request.scope)
        else:
            recipe = target_recipe(request.target, request.scope)
        return _Job(recipe, request, max_memory).run()


def trace_model(
    model: Any, args: Any, kwargs: Any, request: TraceRequest, max_memory: int = DEFAULT_MAX_MEMORY
) -> Graph:
    """Trace a live instance, class or factory. `request.input` replaces `args` and `kwargs`."""
    arguments = as_arguments(args, kwargs)
    recipe = object_recipe(model, arguments if any(arguments) else None)
    with _ONE_AT_A_TIME:
        return _Job(recipe, request, max_memory).run().graph


class _Job:
    def __init__(self, recipe: Recipe, request: TraceRequest, max_memory: int) -> None:
        self._recipe, self._request, self._max_memory = recipe, request, max_memory
        self._inputs = parse_inputs(request.input) if request.input else None
        self._sizes = self._inputs.axis_sizes(dict(request.dims)) if self._inputs else {}
        #: Bytes of weights, as far as they are known.
        self._size = 0

    def run(self) -> Traced:
        try:
            with gpu_calls_ignored(), cycles_collected(False):
                return self._by_any_way()
        except RunFailed as failure:
            raise TraceError(str(failure)) from failure.__cause__
        except (ModelGraphError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise TraceError(f"Cannot trace {self._recipe.label}: {explain(error)}") from error

    def _by_any_way(self) -> Traced:
        attempt = None
        try:
            attempt = self._built(RunKind.WEIGHTLESS)
            # Autograd's nodes differ by device, and users know those of the CPU.
            if self._request.tracer != "autograd" or not self._fits():
                return self._traced(attempt)
            setback: BaseException = NeedsValues("the autograd tracer runs on the CPU")
        except RunFailed as failure:
            if failure.certain or not self._fits():
                raise
            setback = failure
        except NeedsValues as need:
            setback = need
        if self._fits():
            del attempt
            try:
                with cycles_collected(True):
                    return self._traced(self._built(RunKind.CPU))
            except TooLarge:
                pass
        elif attempt is not None:
            try:
                return self._traced(replace(attempt, way=RunKind.IMPROVISED))
            except NeedsValues as need:
                setback = need
        raise self._refusal(setback)

    def _fits(self) -> bool:
        return self._size <= self._max_memory

    def _refusal(self, setback: BaseException) -> TraceError:
        reason = str(setback) if isinstance(setback, NeedsValues) else "it fails without them"
        return TraceError(
            f"{self._recipe.label} can only be traced with real weights, because {reason}. They "
            f"would take at least {format_bytes(self._size)}, and the memory limit is "
            f"{format_bytes(self._max_memory)}. Raise the limit (modelgraph_max_memory, or "
            "--max-memory), or build a smaller model, from a config and not from a checkpoint."
            + user_line(setback.__cause__ or setback)
        )

    def _built(self, way: RunKind) -> Attempt:
        build = Build(way is not RunKind.CPU, self._max_memory)
        try:
            with isolated():
                subject = build.run(self._recipe.make)
        except (ModelGraphError, KeyboardInterrupt, NeedsValues, TooLarge):
            raise
        except BaseException as error:
            if build.executor.refusal is not None:
                raise build.executor.refusal from None
            message = f"Building {self._recipe.label} failed: {explain(error)}"
            raise RunFailed(message, certain=not isinstance(error, Exception)) from error
        finally:
            self._size = max(self._size, build.size)
        inventory = Inventory(subject.model)
        self._size = inventory.size()
        request, inputs = self._request, self._inputs
        return Attempt(subject, inventory, request, inputs, way, self._max_memory, build.executor)

    def _traced(self, attempt: Attempt) -> Traced:
        try:
            graph, modules = attempt.trace(self._sizes)
        except RunFailed as failure:
            if (gentler := _gentler(attempt, failure)) is None:
                raise
            try:
                return self._traced(gentler)
            except RunFailed:
                raise failure from failure.__cause__
        return Traced(graph, frozenset((modules | self._recipe.modules) - {"__body__"}))


def _gentler(attempt: Attempt, failure: RunFailed) -> Attempt | None:
    """Another attempt, if the failure may come from a choice that was ours."""
    text = str(failure.__cause__).lower()
    if attempt.gradients and attempt.request.tracer != "autograd" and "grad" in text:
        return replace(attempt, gradients=False)
    out_of_range = "out of" in text or "class values" in text or "length" in text
    if attempt.index and attempt.inputs is not None and out_of_range:
        return replace(attempt, index=0)
    return None
