"""Typed text (target, inputs, options) as validated values."""

from sphinx_modelgraph.request.constructor import read_values
from sphinx_modelgraph.request.inputs import Inputs, TensorSpec, parse_inputs
from sphinx_modelgraph.request.line import split_line
from sphinx_modelgraph.request.options import (
    DETAILS,
    OPTIONS,
    PLUMBING_KINDS,
    Option,
    parse_options,
)
from sphinx_modelgraph.request.page_size import Size
from sphinx_modelgraph.request.requests import (
    TraceRequest,
    ViewOptions,
    check_axes,
    make_request,
    make_view,
)
from sphinx_modelgraph.request.rules import Rules, full_names, trace_layer
from sphinx_modelgraph.request.sizes import DEFAULT_MAX_MEMORY, format_bytes, parse_bytes
from sphinx_modelgraph.request.target import CallOf, DottedName, parse_target, program_file
from sphinx_modelgraph.request.target_lists import is_pattern, split_targets

__all__ = [
    "DEFAULT_MAX_MEMORY",
    "DETAILS",
    "OPTIONS",
    "PLUMBING_KINDS",
    "CallOf",
    "DottedName",
    "Inputs",
    "Option",
    "Rules",
    "Size",
    "TensorSpec",
    "TraceRequest",
    "ViewOptions",
    "check_axes",
    "format_bytes",
    "full_names",
    "is_pattern",
    "make_request",
    "make_view",
    "parse_bytes",
    "parse_inputs",
    "parse_options",
    "parse_target",
    "program_file",
    "read_values",
    "split_line",
    "split_targets",
    "trace_layer",
]
