"""What a build and its workers say to each other, as one line of JSON for each message."""

from typing import Literal

from msgspec import Struct

from sphinx_modelgraph.draw import Drawing
from sphinx_modelgraph.errors import ModelGraphError
from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, TraceRequest, ViewOptions
from sphinx_modelgraph.view.tables import Table

#: Seconds that imports get on top of the time limit: a model should not pay for a slow library.
IMPORT_ALLOWANCE = 20
Form = Literal["drawing", "svg", "pdf", "png", "layers", "variants"]


class WorkerSettings(Struct, frozen=True):
    """What holds for every job of a worker."""

    #: Data files are remembered relative to this folder, so that the checkout can move.
    root: str
    timeout: float = 120
    max_memory: int = DEFAULT_MAX_MEMORY
    dot: str = ""


class TraceJob(Struct, frozen=True, tag=True):
    """Trace one model."""

    request: TraceRequest
    #: A pattern chose the target, so it is no error if that is not a model.
    optional: bool = False

    def __str__(self) -> str:
        return self.request.target or "a Python body"


class MatchJob(Struct, frozen=True, tag=True):
    """Find the targets that a glob matches."""

    pattern: str
    scope: str = ""

    def __str__(self) -> str:
        return self.pattern


class RenderJob(Struct, frozen=True, tag=True):
    """Turn traces, each a name and its JSON, into something that a page can hold."""

    traces: tuple[tuple[str, str], ...]
    view: ViewOptions
    form: Form

    def __str__(self) -> str:
        return self.traces[0][0]


Job = TraceJob | MatchJob | RenderJob


class Problem(Struct, frozen=True):
    """A warning to give, under its subtype."""

    subtype: str
    message: str

    @classmethod
    def of(cls, error: ModelGraphError) -> "Problem":
        return cls(error.subtype, str(error))


class Found(Struct, frozen=True, tag=True):
    """What running the project's code gave."""

    #: A trace's JSON, or one target to a line. Empty for an optional target that is no model.
    text: str
    #: The digest of everything that the text depends on, by locator; see `Sources`.
    sources: dict[str, str]
    #: Why an optional target that may well be a model has no text.
    needs_arguments: bool = False


class Rendered(Struct, frozen=True, tag=True, omit_defaults=True):
    """A drawing, a picture with its description, or a table."""

    drawing: Drawing | None = None
    picture: bytes = b""
    description: str = ""
    table: Table | None = None
    problems: tuple[Problem, ...] = ()


class Failed(Struct, frozen=True, tag=True):
    """The job gave nothing. A failure is never cached."""

    problem: Problem
    #: The package whose absence is the cause, if that is so.
    missing: str = ""


class Died(Struct, frozen=True, tag=True):
    """The process that ran the job ended without a result. A signal is a negative status."""

    status: int


class Spent(Struct, frozen=True, tag=True):
    """Earlier jobs changed the worker in a way that this job could see, so it needs a new one."""


Outcome = Found | Rendered | Failed
Reply = Outcome | Died | Spent
