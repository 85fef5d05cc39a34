"""Imports and builds a model, makes its inputs and runs a tracer. Only this part imports torch."""

from sphinx_modelgraph.tracing import torch_version as torch_version
from sphinx_modelgraph.tracing.lookup import Resolver, definition_of, find_targets, is_model
from sphinx_modelgraph.tracing.pipeline import trace_model, trace_request
from sphinx_modelgraph.tracing.protection.confinement import own_process
from sphinx_modelgraph.tracing.tracers.autograd import trace_output

__all__ = [
    "Resolver",
    "definition_of",
    "find_targets",
    "is_model",
    "own_process",
    "trace_model",
    "trace_output",
    "trace_request",
]
