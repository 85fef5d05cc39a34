"""The answer to one job that needs torch, with all that the answer depends on."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from sphinx_modelgraph.errors import ModelGraphError, NotAModelError
from sphinx_modelgraph.graph import to_json
from sphinx_modelgraph.request import CallOf, Name, TraceRequest, parse_target
from sphinx_modelgraph.runner.jobs import Failed, Found, MatchJob, Problem, TraceJob
from sphinx_modelgraph.runner.sources import Sources
from sphinx_modelgraph.runner.worker.dependencies import Dependencies
from sphinx_modelgraph.runner.worker.outline import Outline
from sphinx_modelgraph.tracing import find_targets, is_model, trace_request
from sphinx_modelgraph.tracing.targets import Resolver

_CHOSEN_BY_PATTERN = (
    "\nA pattern chose this target. Narrow it, or in modelgraph_autodoc give the name options "
    "of its own, or None."
)


def names_to_import(job: TraceJob | MatchJob) -> list[str]:
    """The dotted names that the job will look up, each also as the scope may supply it."""
    scope = job.scope if isinstance(job, MatchJob) else job.request.scope
    if isinstance(job, MatchJob):
        names = [job.pattern.replace(":", ".").rpartition(".")[0]]
    elif job.request.body:
        return [*filter(None, [scope]), *Outline(job.request.body).leading_imports]
    else:
        names = list(_names_in(parse_target(job.request.target)))
    return [name for name in names if name] + [f"{scope}.{n}".strip(".") for n in names if scope]


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, Name):
        yield value.dotted
    elif isinstance(value, CallOf):
        yield from _names_in([value.function, value.args, value.kwargs])
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _names_in(item)


def preload(name: str) -> None:
    """Import what `name` needs, as the tracer would. A failure is left for the tracer to report."""
    with suppress(ModelGraphError):
        Resolver().resolve(Name(name))


def warm_up() -> None:
    """Pay once, and outside any model's time limit, for what torch loads at its first meta run."""
    layers = "torch.nn.Conv2d(2, 2, 1), torch.nn.BatchNorm2d(2), torch.nn.Linear(2, 2)"
    with suppress(ModelGraphError):
        trace_request(TraceRequest(f"torch.nn.Sequential({layers})", input="B,2,2,2"))


@dataclass(frozen=True)
class Models:
    dependencies: Dependencies
    sources: Sources
    max_memory: int

    def answer(self, job: TraceJob | MatchJob) -> Found | Failed:
        try:
            if isinstance(job, MatchJob):
                return self._found(
                    job, "".join(f"{t}\n" for t in find_targets(job.pattern, job.scope))
                )
            if job.optional and not _is_worth_trying(job):
                return self._found(job, "")
            if job.optional and _needs_other_arguments(job):
                return replace(self._found(job, ""), needs_arguments=True)
            traced = trace_request(job.request, self.max_memory)
            return self._found(job, to_json(traced.graph), traced.modules)
        except ModelGraphError as error:
            optional = isinstance(job, TraceJob) and job.optional
            if optional and isinstance(error, NotAModelError):
                return self._found(job, "")
            advice = _CHOSEN_BY_PATTERN if optional else ""
            return Failed(Problem(error.subtype, f"{error}{advice}"), self._missing(job, error))

    def _found(self, job: TraceJob | MatchJob, text: str, modules: Iterable[str] = ()) -> Found:
        names = names_to_import(job)
        if isinstance(job, TraceJob) and job.request.body:
            scope = job.request.scope
            star = f"from {scope} import *\n" if scope else ""
            names = list(Outline(star + job.request.body).used)
        return Found(text, self.dependencies.digests(names, modules))

    def _missing(self, job: TraceJob | MatchJob, error: BaseException | None) -> str:
        """The package whose absence is the cause of `error`, if that is so."""
        while error and not isinstance(error, ModuleNotFoundError):
            error = error.__cause__
        if error:
            names = [getattr(error, "name", None) or ""]
        else:
            # The tracer reports a name with an unknown package itself.
            scope = job.scope if isinstance(job, MatchJob) else job.request.scope
            names = [scope] if scope else [n for n in names_to_import(job) if "." in n]
        absent = (name for name in names if name and not self.sources.provides(name))
        return next(absent, "").partition(".")[0]


def _look_up(job: TraceJob) -> tuple[Any, CallOf]:
    """What the job's target names, and the call that would build it."""
    target = parse_target(job.request.target)
    call = target if isinstance(target, CallOf) else CallOf(target, (), {})
    return Resolver(job.request.scope).resolve(call.function), call


def _is_worth_trying(job: TraceJob) -> bool:
    """False for what is no model, and for a base class."""
    if not is_model(job.request.target, job.request.scope):
        return False
    found, _ = _look_up(job)
    if not isinstance(found, type):
        return True
    # Every module inherits one `forward`, which only raises.
    defined = sum((job.request.method or "forward") in vars(base) for base in found.__mro__)
    return defined > (not job.request.method) and not inspect.isabstract(found)


def _needs_other_arguments(job: TraceJob) -> bool:
    """True for a building block or a helper, which the job's call cannot build."""
    found, call = _look_up(job)
    if isinstance(found, type) or inspect.isroutine(found):
        try:
            inspect.signature(found).bind(*call.args, **call.kwargs)
        except TypeError:
            return True
        except ValueError:
            pass  # It has no signature to ask.
    return False
