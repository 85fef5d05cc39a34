"""Telling, without a call, which of the names that a glob matched are worth building."""

import inspect

from torch import nn

from sphinx_modelgraph.errors import MissingArgumentsError, NotAModelError, NotCalledError
from sphinx_modelgraph.request import CallOf, TraceRequest, parse_target
from sphinx_modelgraph.tracing.lookup import Resolver, could_be_model, importing
from sphinx_modelgraph.tracing.protection.factories import builds_module
from sphinx_modelgraph.tracing.subjects.recipes import Construction, call_mismatch


def check_is_whole_model(request: TraceRequest) -> None:
    """Raise NotAModelError for a base class, and for what cannot be seen to be or make a model."""
    target = parse_target(request.target)
    name = target.function if isinstance(target, CallOf) else target
    found = Resolver(request.scope).resolve(name)
    if not could_be_model(found):
        raise NotAModelError(f"{name!r} neither is nor makes a torch.nn.Module.")
    if isinstance(found, type):
        # Every module inherits one `forward`, which only raises.
        defined = sum((request.method or "forward") in vars(base) for base in found.__mro__)
        if defined <= (not request.method) or inspect.isabstract(found):
            raise NotAModelError(f"{name!r} is a base class, which cannot run.")
    elif not isinstance(found, nn.Module):
        with importing(f"what {name!r} uses"):
            is_factory = builds_module(found)
        if not is_factory:
            raise NotCalledError(f"Nothing shows that {name!r} builds a torch.nn.Module.")


def check_call_fits(call: Construction) -> None:
    """Raise MissingArgumentsError for a building block or a helper that `call` cannot build."""
    if not (isinstance(call.function, type) or inspect.isroutine(call.function)):
        return
    if problem := call_mismatch(call.label, call.function, call.args, call.kwargs):
        first_sentence = problem.partition(". ")[0].rstrip(".")
        raise MissingArgumentsError(
            f"{first_sentence}.\nGive its pattern 'values', even empty ones, to have arguments "
            "worked out."
        )
