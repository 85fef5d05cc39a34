"""Traces a model or matches a glob, and reports what the result depends on."""

import re
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from sphinx_modelgraph.errors import (
    MissingArgumentsError,
    ModelGraphError,
    NotAModelError,
    NotCalledError,
    RequestError,
)
from sphinx_modelgraph.graph import to_json
from sphinx_modelgraph.request import TraceRequest, parse_target, program_file
from sphinx_modelgraph.runner.jobs import Failed, Found, MatchJob, ModelJob, Problem, TraceJob
from sphinx_modelgraph.runner.sources import Sources
from sphinx_modelgraph.runner.worker.dependencies import Dependencies
from sphinx_modelgraph.runner.worker.imports import names_used
from sphinx_modelgraph.tracing import (
    definition_of,
    find_targets,
    internals,
    own_process,
    trace_request,
)

_CHOSEN_BY_PATTERN = (
    "\nA pattern chose this target. Narrow it, or in modelgraph_autodoc give the name options "
    "of its own, or None."
)
_QUOTED = re.compile(r"""['"]([^'"\n]+)(?=['"])""")


def _as_typed(request: TraceRequest) -> str:
    return " ".join([request.target, request.body, *dict(request.values or ()).values()])


def warm_up(has_many_packages: bool) -> None:
    """Pay once, and outside any model's time limit, for what torch loads at its first meta run."""
    if has_many_packages:
        internals.import_compiler()
    layers = "torch.nn.Conv2d(2, 2, 1), torch.nn.BatchNorm2d(2), torch.nn.Linear(2, 2)"
    with suppress(ModelGraphError):
        trace_request(TraceRequest(f"torch.nn.Sequential({layers})", input="B,2,2,2"))


@dataclass(frozen=True)
class Models:
    dependencies: Dependencies
    sources: Sources
    max_memory: int

    def answer(self, job: ModelJob) -> Found | Failed:
        try:
            if isinstance(job, TraceJob):
                return self._trace(job)
            if job.is_lookup:
                return self._found(definition_of(job.pattern, job.scope))
            return self._found("".join(f"{t}\n" for t in find_targets(job.pattern, job.scope)))
        except ModelGraphError as error:
            advice = _CHOSEN_BY_PATTERN if isinstance(job, TraceJob) and job.optional else ""
            return Failed(Problem(error.subtype, f"{error}{advice}"), self._missing(job, error))

    def _trace(self, job: TraceJob) -> Found:
        self.dependencies.note_names(_QUOTED.findall(_as_typed(job.request)))
        try:
            with own_process():
                graph = trace_request(self._located(job.request), self.max_memory, job.optional)
        except RequestError as error:
            if job.optional and isinstance(error, NotAModelError):
                return replace(self._found(""), not_called=isinstance(error, NotCalledError))
            reason = str(error).partition("\n")[0]
            if job.plain:
                # A pattern's arguments need not fit all that it matches, such as an instance.
                with suppress(ModelGraphError):
                    if (found := self._trace(TraceJob(job.plain, job.optional))).text:
                        return replace(found, remark=reason)
            if job.optional and isinstance(error, MissingArgumentsError):
                return self._found("", remark=str(error))
            raise
        return self._found(to_json(graph))

    def _located(self, request: TraceRequest) -> TraceRequest:
        """The path of an exported program is relative to the folder of conf.py."""
        path = program_file(parse_target(request.target)) if request.target else ""
        return replace(request, target=str(self.sources.root / path)) if path else request

    def _found(self, text: str, remark: str = "") -> Found:
        seen = self.dependencies
        return Found(text, seen.digests(), seen.pending(), seen.packages(), remark=remark)

    def _missing(self, job: ModelJob, error: BaseException | None) -> str:
        """The package whose absence is the cause of `error`, if that is so."""
        while error and not isinstance(error, ModuleNotFoundError):
            error = error.__cause__
        if error:
            names = [getattr(error, "name", None) or ""]
        else:
            # The tracer reports a name with an unknown package itself.
            scope = job.scope if isinstance(job, MatchJob) else job.request.scope
            names = [scope] if scope else [n for n in names_used(job) if "." in n]
        absent = (name for name in names if name and not self.sources.provides(name))
        return next(absent, "").partition(".")[0]
