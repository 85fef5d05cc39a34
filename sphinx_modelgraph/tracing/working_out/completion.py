"""Tracing a model whose call or input may be incomplete, and recording what was worked out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import msgspec
from torch import Tensor

from sphinx_modelgraph.errors import NotAModelError, RequestError, TraceError
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import (
    CallOf,
    DottedName,
    Inputs,
    TraceRequest,
    check_axes,
    parse_inputs,
    read_values,
)
from sphinx_modelgraph.tracing.fallbacks import FallbackTracer
from sphinx_modelgraph.tracing.protection.confinement import confined
from sphinx_modelgraph.tracing.recording.failures import explain
from sphinx_modelgraph.tracing.recording.inventory import type_name
from sphinx_modelgraph.tracing.running.arguments import substituted, tensors_in
from sphinx_modelgraph.tracing.running.devices import OnCpu
from sphinx_modelgraph.tracing.subjects.dummies import OwnExample, own_example
from sphinx_modelgraph.tracing.subjects.recipes import Construction, Recipe, call_mismatch
from sphinx_modelgraph.tracing.subjects.state import isolated
from sphinx_modelgraph.tracing.working_out.checkpoints import (
    asks_for_weights,
    build_offline,
)
from sphinx_modelgraph.tracing.working_out.constructors import KeywordSearch
from sphinx_modelgraph.tracing.working_out.guesses import as_typed
from sphinx_modelgraph.tracing.working_out.search import InputSearch
from sphinx_modelgraph.tracing.working_out.signatures import by_name

MOST_BUILDS = 24
#: How many models that could be built are run, and on how many inputs each is traced in full.
_MOST_MODELS = 3
_MOST_TRACES = 3
_LISTED = 3
_GUESSED = "its arguments were worked out"


class CallNotFound(RequestError):
    """A constructor needed arguments that nobody gave, and none that were tried worked."""


class InputNotFound(RequestError):
    """The model ran on none of the inputs that were tried."""


class _FailedCall(NamedTuple):
    call: Construction
    was_built: bool
    error: Exception


def trace_completed(
    recipe: Recipe, request: TraceRequest, max_memory: int, may_complete: bool
) -> Graph:
    """Trace `recipe`. Without `may_complete`, its constructor gets nothing that it lacks."""
    try:
        return _trace_any_call(recipe, request, max_memory, may_complete)
    except (RequestError, TraceError) as error:
        if not isinstance(cause := error.__cause__, ImportError):
            raise
        package = f"the package {cause.name.partition('.')[0]}" if cause.name else "a package"
        problem = f"{recipe.label} needs {package}, which is missing or cannot be imported"
        raise TraceError(f"{problem}: {explain(cause)}") from cause


def _trace_any_call(
    recipe: Recipe, request: TraceRequest, max_memory: int, may_complete: bool
) -> Graph:
    call = recipe.construction
    if call is None:
        return _Completion(recipe, request, max_memory).trace()
    if problem := call_mismatch(call.label, call.function, call.args, call.kwargs, partial=True):
        raise RequestError(problem)
    search = KeywordSearch(call, read_values(request.values), _given_shape(recipe, request))
    failures: list[_FailedCall] = []
    for keywords in islice(search, MOST_BUILDS):
        completed = call.with_keywords(keywords)
        completion = _Completion(replace(recipe, source=completed), request, max_memory)
        try:
            trace = partial(completion.trace_sparingly, is_guessed=bool(search.needed))
            graph = confined(trace, call.label, _GUESSED) if search.needed else trace()
        except NotAModelError:
            raise
        except (RequestError, TraceError) as error:
            if not (may_complete and _other_arguments_may_help(error, completion, search)):
                raise
            failures.append(_FailedCall(completed, completion.is_built, error))
            if sum(failure.was_built for failure in failures) == _MOST_MODELS:
                break
            search.learn(error.__cause__ or error, completion.is_built)
            continue
        if keywords.keys() <= search.from_values.keys():
            return graph
        return _stating(graph, "arguments", _publishable(completed, call, search, request))
    if not search.needed:
        raise failures[0].error
    cause = failures[0].error.__cause__ if failures else None
    raise CallNotFound(_no_call(call, search, failures)) from cause


class _Completion:
    """One complete call, traced on the input that was given or on one that is worked out."""

    def __init__(self, recipe: Recipe, request: TraceRequest, max_memory: int) -> None:
        self._recipe, self._request = recipe, request
        self._tracer = FallbackTracer(recipe, request, max_memory)
        self._values = read_values(request.values)
        whole = {
            name: size for name, size in self._values.items() if type(size) is int and size > 0
        }
        self._sizes = whole | dict(request.dims)
        self.is_built = False

    def trace_sparingly(self, is_guessed: bool) -> Graph:
        """Trace without the network, and without a checkpoint that is not at hand.

        If that fails, the call is made as it is.
        """
        if not asks_for_weights(self._recipe.construction):
            build_offline(self._tracer)
        return self.trace(is_guessed)

    def trace(self, prefer_named_axes: bool = False) -> Graph:
        subject = self._tracer.build().subject
        self.is_built = True
        if self._request.input:
            return self._tracer.trace(parse_inputs(self._request.input), self._sizes)
        if subject.arguments:
            self._check_dims({})
            return self._tracer.trace(None, {})
        with self._tracer.errors_explained(), isolated(), OnCpu():
            example = own_example(subject.model, self._request.method)
        name = type_name(subject.model)
        del subject  # A trace with weights should not find this model still in memory.
        if example is None:
            return self._on_worked_out_input(name)
        sources = [self._on_example, lambda: self._on_worked_out_input(name)]
        if _is_placeholder(example) and (prefer_named_axes or self._request.dims):
            sources.reverse()
        try:
            return sources[0]()
        except (RequestError, TraceError) as error:
            # An example that the author wrote for this model is not replaced in silence.
            if example.attribute != "dummy_inputs":
                raise
            try:
                return sources[1]()
            except (RequestError, TraceError):
                raise error from error.__cause__

    def _on_example(self) -> Graph:
        self._check_dims({})
        return self._tracer.trace(None, {})

    def _on_worked_out_input(self, name: str) -> Graph:
        call = self._recipe.construction
        function = call.function if call else None
        arguments = by_name(function, call.args, call.kwargs) if call else {}
        errors = []
        with self._tracer.errors_explained():
            search = InputSearch(self._tracer.build(), function, arguments, self._values)
            for inputs, dims in islice(search, _MOST_TRACES):
                self._check_dims(inputs.axis_sizes({}))
                try:
                    return self._without_idle_inputs(inputs, dims)
                except TraceError as error:
                    errors.append((inputs, error))
        account = search.account()
        if errors and f"'{as_typed(errors[0][0])}', which" not in account:
            account = f"{account}\nWith '{as_typed(errors[0][0])}', {errors[0][1]}".strip()
        raise InputNotFound(
            f"No input could be worked out for {name}, so it needs the option 'input'.\n{account}\n"
            "Add its shape, such as ':input: B,3,224,224' (--input on the command line), or give "
            "the model an `example_input_array`."
        ) from (errors[0][1].__cause__ if errors else None)

    def _without_idle_inputs(self, inputs: Inputs, dims: dict[str, int]) -> Graph:
        """An optional input that the model ignores would suggest a part that it does not have."""
        sizes = dims | self._sizes
        graph = self._tracer.trace(inputs, sizes)
        read = {edge.source for edge in graph.edges}
        idle = {node.name for node in graph.nodes if node.kind == "input" and node.id not in read}
        kept = Inputs(inputs.args, {k: v for k, v in inputs.kwargs.items() if k not in idle})
        if kept != inputs and kept.tensors():
            with suppress(TraceError):
                graph, inputs = self._tracer.trace(kept, sizes), kept
        if dims.keys() - self._sizes.keys():
            graph = _stating(graph, "dims", ", ".join(f"{name}={sizes[name]}" for name in dims))
        return _stating(graph, "input", as_typed(inputs))

    def _check_dims(self, named: Mapping[str, int]) -> None:
        """With `values`, sizes may be inherited, and be meant for other models."""
        if self._request.values is None:
            check_axes(dict(self._request.dims), named)


def _other_arguments_may_help(
    error: Exception, completion: _Completion, search: KeywordSearch
) -> bool:
    if isinstance(error.__cause__, ImportError):
        return False
    if not completion.is_built:
        return True
    return bool(search.needed) and isinstance(error, TraceError | InputNotFound)


def _is_placeholder(example: OwnExample) -> bool:
    """Hugging Face gives every model the same fifteen tokens, which say nothing of this one."""
    tensors = tensors_in(list(example.arguments[1].values()))
    return example.attribute == "dummy_inputs" and not any(map(Tensor.is_floating_point, tensors))


def _given_shape(recipe: Recipe, request: TraceRequest) -> tuple[int, ...]:
    """The shape of the first tensor that the user gave."""
    if request.input:
        inputs = parse_inputs(request.input)
        values = {k: v for k, v in read_values(request.values).items() if type(v) is int}
        sizes = inputs.axis_sizes(values | dict(request.dims))
        specs = [spec for spec in inputs.tensors() if "float" in spec.dtype]
        return tuple(sizes[a] if isinstance(a, str) else a for s in specs[:1] for a in s.shape)
    tensors = tensors_in(list(recipe.arguments[0])) if recipe.arguments else []
    return tuple(tensors[0].shape) if tensors and tensors[0].is_floating_point() else ()


def _publishable(
    completed: Construction, given: Construction, search: KeywordSearch, request: TraceRequest
) -> str:
    """The arguments of a call, for a page. What the user gave may be a token or a local path.

    So `values` are left out, which still apply if the line is pasted, and other text reads "...".
    """
    private = {name for name, value in read_values(request.values).items() if _holds_text(value)}

    def without_values(call: CallOf) -> CallOf:
        kept = {name: value for name, value in call.kwargs.items() if name not in private}
        return replace(call, kwargs=substituted(kept, without_values, CallOf))

    def masked(value: object) -> object:
        return DottedName("...") if _holds_text(value) else value

    chosen = {k: v for k, v in completed.kwargs.items() if k not in search.from_values}
    kwargs = substituted(chosen, without_values, CallOf)
    kwargs |= {name: masked(value) for name, value in given.kwargs.items()}
    return repr(CallOf(DottedName(""), tuple(map(masked, given.args)), kwargs))[1:-1]


def _holds_text(value: object) -> bool:
    return "'" in repr(value) or '"' in repr(value)


def _stating(graph: Graph, option: str, text: str) -> Graph:
    worked_out = dict(sorted({**graph.worked_out, option: text}.items()))
    return msgspec.structs.replace(graph, worked_out=worked_out)


def _no_call(call: Construction, search: KeywordSearch, failures: list[_FailedCall]) -> str:
    """What was tried, the most telling failure, and what to write."""
    wanted = search.unknown() or search.needed
    names = f"argument{'s' * (len(wanted) > 1)} {', '.join(wanted)}"
    lines = [f"{call.label} needs the {names}, which could not be worked out."]
    if ran := [failure for failure in failures if failure.was_built]:
        lines = [f"{call.label} was built with arguments that were worked out, but did not run."]
    if len(failures) > 1:
        texts = [f"({failure.call.typed_arguments()})" for failure in failures[:_LISTED]]
        more = len(failures) - len(texts)
        lines.append(f"Tried {', '.join(texts)}{f' and {more} more' * (more > 0)}.")
    if failures:
        whole = [each for each in failures if each.call.kwargs.keys() >= set(search.needed)]
        shown = [*ran, *whole, failures[-1]][0]
        lines.append(f"With ({shown.call.typed_arguments()}): {shown.error}")
    example = ", ".join(f"{name}=..." for name in wanted)
    lines.append(
        f"To choose the arguments, write the target as a call, {call.label}({example}), or use the "
        "option 'arguments' or 'values'."
    )
    return "\n".join(lines)
