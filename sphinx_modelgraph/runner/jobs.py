"""The jobs that a build sends to its workers and their replies, each as one line of JSON."""

import re
from typing import Literal

from msgspec import Struct

from sphinx_modelgraph.draw import Drawing
from sphinx_modelgraph.errors import ModelGraphError
from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, TraceRequest, ViewOptions
from sphinx_modelgraph.view.equation_list import Equations
from sphinx_modelgraph.view.table import Table

Form = Literal["drawing", "svg", "pdf", "png", "layers", "variants", "equations"]


class WorkerSettings(Struct, frozen=True):
    """What holds for every job of a worker."""

    #: The folder of conf.py. Files are remembered relative to it, so that the checkout can move.
    root: str
    timeout: float = 120
    max_memory: int = DEFAULT_MAX_MEMORY
    dot: str = ""
    #: The folders that the build itself writes to, on which no trace depends.
    outputs: tuple[str, ...] = ()
    #: The worker may meet more than one package of models, and should load what they share first.
    has_many_packages: bool = False


class TraceJob(Struct, frozen=True, tag=True):
    """Trace one model."""

    request: TraceRequest
    #: A pattern chose the target, so it is no error if that is not a model.
    optional: bool = False
    #: The request without what name patterns added to it, if they added anything.
    plain: TraceRequest | None = None

    def __str__(self) -> str:
        return self.request.target or "a Python body"


class MatchJob(Struct, frozen=True, tag=True):
    """Find the targets that a glob matches."""

    pattern: str
    scope: str = ""
    #: The pattern is a plain name, and the answer is where its class or function is defined.
    is_lookup: bool = False

    def __str__(self) -> str:
        return self.pattern


class RenderJob(Struct, frozen=True, tag=True):
    """Turn traces, each a name and its JSON, into something that a page can hold."""

    traces: tuple[tuple[str, str], ...]
    view: ViewOptions
    form: Form

    def __str__(self) -> str:
        return self.traces[0][0]


#: A job that runs the project's code, and so needs torch.
ModelJob = TraceJob | MatchJob
Job = ModelJob | RenderJob


def package_of(job: Job) -> str:
    """The first name in what a job asks for, which is most often the package that it imports."""
    if isinstance(job, RenderJob):
        return ""
    scope = job.scope if isinstance(job, MatchJob) else job.request.scope
    return re.split(r"\W", scope or str(job))[0]


class Problem(Struct, frozen=True):
    """A warning to give, under its subtype."""

    subtype: str
    message: str
    #: A build gives this warning only once, however many directives it concerns.
    once: bool = False

    @classmethod
    def of(cls, error: ModelGraphError) -> "Problem":
        return cls(error.subtype, str(error), error.once)


class Found(Struct, frozen=True, tag=True):
    """The result of a `ModelJob`, with all that it depends on."""

    #: A trace's JSON, or one target to a line. Empty for an optional target that was skipped.
    text: str
    #: The digest of everything that the text depends on, by its locator; see `Sources`.
    sources: dict[str, str]
    #: More locators, whose digests the build adds: a worker's imports may change its search path.
    pending: tuple[str, ...] = ()
    #: The installed files that were used, by the place of their package; see `LibraryFiles`.
    packages: dict[str, list[str]] = {}
    #: The digests that the build makes of those, which the cache holds in their place.
    listings: dict[str, str] = {}
    #: Why a model was skipped for want of arguments, or was traced without those of a pattern.
    remark: str = ""
    #: The target is a function that was not called, as nothing shows that it builds a module.
    not_called: bool = False


class Rendered(Struct, frozen=True, tag=True, omit_defaults=True):
    """A drawing, a picture with its description, a table, or equations."""

    drawing: Drawing | None = None
    picture: bytes = b""
    description: str = ""
    table: Table | None = None
    equations: Equations | None = None
    problems: tuple[Problem, ...] = ()


class Failed(Struct, frozen=True, tag=True):
    """The job gave nothing. A failure is never cached."""

    problem: Problem
    #: The package whose absence is the cause, if that is so.
    missing: str = ""


class Died(Struct, frozen=True, tag=True):
    """The process that ran the job ended without a result. A signal is a negative status."""

    status: int


class NeedsNewProcess(Struct, frozen=True, tag=True):
    """The job was not run, because earlier jobs changed the process in a way that it could see."""


Outcome = Found | Rendered | Failed
Reply = Outcome | Died | NeedsNewProcess
