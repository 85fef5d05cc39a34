"""From a request to a Graph: find the model, complete its call, find its input, and trace it."""

import threading
from typing import Any

from sphinx_modelgraph.errors import MissingArgumentsError
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, TraceRequest
from sphinx_modelgraph.tracing.running.devices import gpu_calls_ignored
from sphinx_modelgraph.tracing.screening import check_call_fits, check_is_whole_model
from sphinx_modelgraph.tracing.subjects.recipes import (
    Recipe,
    as_arguments,
    body_recipe,
    object_recipe,
    target_recipe,
)
from sphinx_modelgraph.tracing.subjects.state import cycles_collected, isolated
from sphinx_modelgraph.tracing.working_out.completion import CallNotFound, trace_completed

#: A trace borrows state of the whole process, such as the random generators.
_ONE_AT_A_TIME = threading.RLock()


def trace_request(
    request: TraceRequest, max_memory: int = DEFAULT_MAX_MEMORY, optional: bool = False
) -> Graph:
    """Import, build and trace the model that `request` names.

    `optional` says that a glob chose the target. Then what is no model raises NotAModelError, and
    one that lacks arguments MissingArgumentsError. They are worked out only if there are `values`.
    """
    with _ONE_AT_A_TIME, isolated():
        if request.body:
            return _traced(body_recipe(request.body, request.scope), request, max_memory)
        if optional:
            check_is_whole_model(request)
        recipe = target_recipe(request.target, request.scope)
        may_complete = not optional or request.values is not None
        if not may_complete and recipe.construction:
            check_call_fits(recipe.construction)
        try:
            return _traced(recipe, request, max_memory, may_complete)
        except CallNotFound as error:
            if optional:
                raise MissingArgumentsError(str(error)) from error.__cause__
            raise


def trace_model(
    model: Any,
    args: Any,
    kwargs: Any,
    request: TraceRequest,
    max_memory: int = DEFAULT_MAX_MEMORY,
    arguments: str = "",
) -> Graph:
    """Trace a live instance, or a class or factory that is called with the text `arguments`.

    `request.input` replaces `args` and `kwargs`.
    """
    given = as_arguments(args, kwargs)
    with _ONE_AT_A_TIME:
        recipe = object_recipe(model, given if any(given) else None, arguments)
        return _traced(recipe, request, max_memory)


def _traced(
    recipe: Recipe, request: TraceRequest, max_memory: int, may_complete: bool = True
) -> Graph:
    with gpu_calls_ignored(), cycles_collected(False):
        return trace_completed(recipe, request, max_memory, may_complete)
