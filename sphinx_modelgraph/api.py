"""The Python functions."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sphinx_modelgraph import draw
from sphinx_modelgraph.analysis.facts import ModelFacts, facts_of
from sphinx_modelgraph.draw.dot import figure_digraph
from sphinx_modelgraph.errors import ModelGraphWarning, RequestError, missing_torch
from sphinx_modelgraph.garbage import no_full_collection
from sphinx_modelgraph.graph import Graph, from_json, read_graph, to_json
from sphinx_modelgraph.layout.fitting.build import complete_figure
from sphinx_modelgraph.request import (
    DEFAULT_MAX_MEMORY,
    ViewOptions,
    make_request,
    make_view,
    parse_bytes,
    parse_options,
)
from sphinx_modelgraph.runner.files import write_whole
from sphinx_modelgraph.view import tables
from sphinx_modelgraph.view.diff.summary import diff_text
from sphinx_modelgraph.view.equations import equations_of

if TYPE_CHECKING:
    import graphviz

SUFFIXES = ("svg", "pdf", "png", "dot", "json", "html", "tex", "drawio")


@dataclass(frozen=True, repr=False)
class Trace:
    """One run of a model. Methods that take `**options` take the view options."""

    graph: Graph

    @classmethod
    def from_json(cls, text: str | bytes) -> "Trace":
        """The trace that `to_json` wrote."""
        return cls(from_json(text))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        """The trace stored at `path`."""
        return cls(read_graph(Path(path)))

    def to_json(self) -> str:
        """The stored form, which is the same for the same model and library versions."""
        return to_json(self.graph)

    def save(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write a .svg, .pdf, .png, .dot, .json or .html file. A failure leaves it as it was."""
        format, view = format_of(path), _view(options)
        if format == "json":
            _write(path, self.to_json().encode())
        else:
            _save_figure(path, self.graph, view)

    def digraph(self, **options: Any) -> "graphviz.Digraph":
        """The panels that a page shows at first, as a graph that you can add to."""
        figure, digraph = draw.make_digraph(self.graph, _view(options))
        _warn(figure.warnings)
        return digraph

    def table(self, format: str = "text", **options: Any) -> str:
        """The layer table as "text", "markdown", "csv" or "latex". It takes table options too."""
        table = tables.layer_table(self.graph, make_view(parse_options(options, "view", "table")))
        _warn(table.warnings)
        return draw.format_table(table, format)

    def equations(self, **options: Any) -> list[str]:
        """The model's equations in running order, each as LaTeX with no `$` or environment."""
        equations = equations_of(self.graph, _view(options))
        _warn(equations.warnings)
        return [line.latex for line in equations.lines]

    def diff(self, new: "Trace") -> str:
        """What changed from this trace to `new`; "" if nothing did."""
        return diff_text(self.graph, new.graph)

    def save_diff(self, new: "Trace", path: str | os.PathLike[str], **options: Any) -> None:
        """Write those changes as a figure, to a .svg, .pdf, .png, .dot or .html file."""
        view = _view(options)
        if view.style == "maps":
            raise RequestError("A diff is drawn in the style boxes. Remove the option 'style'.")
        _save_figure(path, new.graph, view, old=self.graph)

    def facts(self) -> ModelFacts:
        """The model's parameters, those that a token uses, its cache and its mechanisms."""
        return facts_of(self.graph)

    def _repr_html_(self) -> str:
        return draw.viewer_html(draw.make_drawing(self.graph, ViewOptions()))

    def __repr__(self) -> str:
        graph = self.graph
        return (
            f"<Trace of {graph.model or 'a model'} by {graph.tracer}: "
            f"{len(graph.nodes):,} nodes, {graph.parameters:,} parameters>"
        )


def trace(
    model: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tracer: str = "eager",
    mode: str = "eval",
    method: str | None = None,
    input: str | None = None,
    dims: str | Mapping[str, int] | None = None,
    arguments: str | Mapping[str, Any] | None = None,
    values: str | Mapping[str, Any] | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
) -> Trace:
    """Trace a module, a module class, a factory, an exported program, or the text of a target.

    It runs on `args` and `kwargs`, or on dummies made from the text `input`. With neither, the
    inputs are worked out from the model, as are constructor arguments that it requires, and
    `graph.worked_out` says what was chosen. The model, the inputs and the random state are left
    as they were found.
    """
    raw = {"tracer": tracer, "mode": mode, "method": method, "input": input, "dims": dims}
    raw |= {"arguments": arguments, "values": values}
    options, limit = parse_options(raw), parse_bytes(max_memory)
    positional = tuple(args) if type(args) in (tuple, list) else (args,)
    model = os.fspath(model) if isinstance(model, os.PathLike) else model
    is_target = isinstance(model, str)
    if (positional or kwargs) and (input is not None or is_target):
        raise RequestError(
            "A target given as text takes its inputs as text too, in `input`."
            if input is None
            else "Give either `input`, or `args` and `kwargs`, not both."
        )
    request = make_request(options, target=model if is_target else "")
    with no_full_collection():
        if is_target:
            graph = tracing().trace_request(request, limit)
        else:
            call = options.get("arguments", "")
            keywords = dict(kwargs or {})
            graph = tracing().trace_model(model, positional, keywords, request, limit, call)
    _warn(note.message for note in graph.notes if note.warns)
    return Trace(graph)


def trace_match(target: str, max_memory: str | int, options: Mapping[str, Any]) -> Trace:
    """Trace a target that a glob matched. Raises NotAModelError if it is something else."""
    request = make_request(parse_options(options), target=target)
    with no_full_collection():
        graph = tracing().trace_request(request, parse_bytes(max_memory), optional=True)
    _warn(note.message for note in graph.notes if note.warns)
    return Trace(graph)


def model_graph(model: Any, /, *args: Any, **kwargs: Any) -> "graphviz.Digraph":
    """Every node of the model's torch.fx graph, run on the given inputs."""
    graph = trace(model, args, kwargs, tracer="fx").graph
    return figure_digraph(complete_figure(graph))


def make_dot(output: Any, params: Any = None) -> "graphviz.Digraph":
    """The autograd graph of `output`. `params`, a dict or `named_parameters()`, names leaves."""
    return figure_digraph(complete_figure(tracing().trace_output(output, params)))


def variants_table(traces: Mapping[str, Trace], format: str = "text", **options: Any) -> str:
    """One row for each named trace. The options `columns` and `sort` choose what it shows."""
    view = make_view(parse_options(options, "table"))
    graphs = [(name, each.graph) for name, each in traces.items()]
    return draw.format_table(tables.variants_table(graphs, view.columns, view.sort), format)


def format_of(path: str | os.PathLike[str], suffixes: Sequence[str] = SUFFIXES) -> str:
    """The format that a file's suffix asks for."""
    suffix = Path(path).suffix[1:].lower()
    if suffix not in suffixes:
        endings = ", ".join(f".{each}" for each in suffixes)
        raise RequestError(
            f"Cannot tell what to write to {path}. End its name in one of {endings}."
        )
    return suffix


def tracing() -> ModuleType:
    """The subpackage that imports torch."""
    if find_spec("torch") is None:
        raise missing_torch()
    from sphinx_modelgraph import tracing

    return tracing


def _save_figure(
    path: str | os.PathLike[str], graph: Graph, view: ViewOptions, old: Graph | None = None
) -> None:
    file = draw.make_file(graph, view, format_of(path, draw.FIGURE_FORMATS), old=old)
    _warn(file.warnings, stacklevel=4)
    _write(path, file.data)


def _write(path: str | os.PathLike[str], data: bytes) -> None:
    try:
        write_whole(Path(path).resolve(), data)
    except OSError as error:
        raise RequestError(f"Cannot write {path}: {error.strerror}.") from error


def _view(options: Mapping[str, Any]) -> ViewOptions:
    return make_view(parse_options(options, "view"))


def _warn(messages: Iterable[str], stacklevel: int = 3) -> None:
    for message in messages:
        warnings.warn(message, ModelGraphWarning, stacklevel=stacklevel)
