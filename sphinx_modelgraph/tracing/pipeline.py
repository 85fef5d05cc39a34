"""From a request to a Graph: find the model, complete its call, find its input, and trace it."""

import threading
from functools import partial
from typing import Any

from sphinx_modelgraph.errors import MissingArgumentsError
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, TraceRequest
from sphinx_modelgraph.tracing.protection.confinement import confined
from sphinx_modelgraph.tracing.recording.private import secrets_of, without_secrets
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
            trace = partial(_traced, recipe, request, max_memory, may_complete)
            return confined(trace, recipe.label, "a pattern chose it") if optional else trace()
        except CallNotFound as error:
            if optional:
                with secrets_of(_typed(recipe, request)):
                    # The reason is kept in the cache, which may lie in the published folder.
                    reason = without_secrets(str(error))
                raise MissingArgumentsError(reason) from error.__cause__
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
    with (
        gpu_calls_ignored(),
        cycles_collected(False),
        secrets_of(_typed(recipe, request)),
        recipe.state.kept(),
    ):
        return trace_completed(recipe, request, max_memory, may_complete)


def _typed(recipe: Recipe, request: TraceRequest) -> list[str]:
    """The texts through which the user gave the model something."""
    call = recipe.construction.typed_arguments() if recipe.construction else ""
    return [call, request.input, *(f"{name}={text}" for name, text in request.values or ())]
