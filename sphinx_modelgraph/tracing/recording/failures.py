"""Saying what went wrong in a user's code, where, and what to type instead."""

import inspect
import linecache
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from torch import Tensor, nn

from sphinx_modelgraph.errors import suggest
from sphinx_modelgraph.request import Inputs, TensorSpec
from sphinx_modelgraph.tracing.recording.containers import Leaf
from sphinx_modelgraph.tracing.recording.inventory import settings, type_name
from sphinx_modelgraph.tracing.recording.labels import portable, shape_of, tensor_text
from sphinx_modelgraph.tracing.recording.runs import ModelRun, signed_method
from sphinx_modelgraph.tracing.recording.sources import SourceLine, lines_in
from sphinx_modelgraph.tracing.running.arguments import substituted

_MAX_MESSAGE = 600
_MAX_TENSORS = 4
_MEMORY_ADVICE = (
    " Use a smaller model or input, or raise the memory limit (modelgraph_max_memory, or "
    "--max-memory)."
)


class FailureSite(NamedTuple):
    """Where a run stopped."""

    #: The innermost module that was running, and the shapes of the tensors that it was given.
    layer: nn.Module
    shapes: tuple[tuple[int, ...], ...]
    #: How many operations had been started by then.
    progress: int


def explain(error: BaseException, outer: Sequence[SourceLine] = ()) -> str:
    """The error in a line, followed by the line of the user's code that it came from."""
    if isinstance(error, SystemExit):
        text = f"it called sys.exit({'' if error.code is None else repr(error.code)})"
    else:
        lines = traceback.format_exception_only(error)
        text = " ".join((lines[-1] if isinstance(error, SyntaxError) else "".join(lines)).split())
    advice = _MEMORY_ADVICE if isinstance(error, MemoryError) else ""
    return f"{portable(text, _MAX_MESSAGE).rstrip('.')}.{advice}{user_line(error, outer)}"


def user_line(error: BaseException, outer: Sequence[SourceLine] = ()) -> str:
    """Where `error` left the user's own code, and then an installed library's other than torch."""
    if isinstance(error, SyntaxError) and error.filename:
        return (
            f"\n  at {PurePath(error.filename).name}:{error.lineno}: {(error.text or '').strip()}"
        )
    found = [*outer, *lines_in(traceback.walk_tb(error.__traceback__))]
    own = [line for line in found if "-packages" not in line.filename]
    return "".join(map(_quoted, dict.fromkeys(own[-1:] + found[-1:])))


def _quoted(line: SourceLine) -> str:
    text = linecache.getline(line.filename, line.number).strip()
    return f"\n  at {line.file}:{line.number}{': ' if text else ''}{portable(text, 200)}"


def explain_run(error: BaseException, run: ModelRun, inputs: Inputs | None) -> str:
    """Why a run failed: the layer, what it got, the error, the user's line and any advice."""
    model = run.inventory.model
    name = type_name(model)
    if isinstance(error, TypeError) and (problem := signature_mismatch(run)):
        return f"The input does not fit {name}.{run.method or 'forward'}: {problem}"
    path, module, got = _failed_call(error, run)
    where, lines = "", []
    if step := run.step:
        path, module, got = step.call.path, step.call.module, step.given
        where, lines = f" at the node {step.name}", step.lines
    if path:
        where += f" in {path}, {type_name(module)}({portable(settings(module), 120)}), which got"
    else:
        where += ", given" if where else " on"
    problem = explain(error, lines) + _advice(error, inputs, got)
    return f"{name} failed{where} {_listed(got)}: {problem}"


def failure_site(error: BaseException, run: ModelRun) -> FailureSite:
    """Where `error` ended the run."""
    _, module, got = _failed_call(error, run)
    shapes = tuple(shape_of(leaf.tensor) for leaf in got if isinstance(leaf.tensor, Tensor))
    return FailureSite(module, shapes, run.executor.started)


def _failed_call(error: BaseException, run: ModelRun) -> tuple[str, nn.Module, list[Leaf]]:
    """The path of the innermost module that `error` left, that module, and what it was given."""
    failure = run.stack.failure if run.stack else None
    if failure and failure[0] in (error, error.__cause__, error.__context__):
        return failure[1].path, failure[1].module, failure[2]
    return "", run.inventory.model, run.inputs()


def _listed(tensors: list[Leaf]) -> str:
    texts = [_described(leaf, named=len(tensors) > 1) for leaf in tensors[:_MAX_TENSORS]]
    return ", ".join(texts + ["…"] * (len(tensors) > _MAX_TENSORS)) or "no tensor"


def _described(leaf: Leaf, named: bool) -> str:
    return f"{leaf.key}={tensor_text(leaf.tensor)}" if named else tensor_text(leaf.tensor)


def signature_mismatch(run: ModelRun) -> str:
    """What is wrong with the arguments, if they do not fit the model's signature."""
    try:
        signature = inspect.signature(signed_method(run.inventory.model, run.method))
    except (TypeError, ValueError):
        return ""
    try:
        signature.bind(*run.args, **run.kwargs)
    except TypeError as error:
        unknown = [name for name in run.kwargs if name not in signature.parameters]
        hint = suggest(unknown[0], signature.parameters) if unknown else ""
        return f"{error}. It takes ({', '.join(signature.parameters)}).{hint}"
    return ""


def _advice(error: BaseException, inputs: Inputs | None, got: list[Leaf]) -> str:
    text = str(error)
    wants_integers = ("indices" in text or "index" in text) and "long" in text.lower()
    floats = [leaf.tensor for leaf in got if leaf.tensor.is_floating_point()]
    if not (wants_integers and floats):
        return ""
    shape = shape_of(floats[0])
    if inputs is None:
        return f"\nIt looks up integers, so pass a tensor of int64[{','.join(map(str, shape))}]."
    candidates = [spec for spec in inputs.tensors() if "float" in spec.dtype]
    fitting = [spec for spec in candidates if _fits(spec, shape)] or candidates[:1]

    def retyped(spec: TensorSpec) -> TensorSpec:
        return replace(spec, dtype="int64", bounds=None) if spec in fitting else spec

    fixed = Inputs(*substituted((inputs.args, inputs.kwargs), retyped, TensorSpec))
    return f"\nIt looks up integers, so write ':input: {fixed}'." if fitting else ""


def _fits(spec: TensorSpec, shape: tuple[int, ...]) -> bool:
    pairs = zip(spec.shape, shape, strict=False)
    return len(spec.shape) == len(shape) and all(isinstance(a, str) or a == b for a, b in pairs)
