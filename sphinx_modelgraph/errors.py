"""Every error that the package raises, and the near-name hint that many of them carry."""

from collections.abc import Iterable
from difflib import get_close_matches


class ModelGraphError(Exception):
    """Root of every error that this package raises."""

    #: The subtype of the Sphinx warning that reports this error.
    subtype = "trace"
    #: The cause is the installation and not one figure, so a build reports it only once.
    once = False


class RequestError(ModelGraphError):
    """A target, input or option is malformed, or names something that does not exist."""

    subtype = "request"


class NotAModelError(RequestError):
    """The target exists, but neither is nor makes a `torch.nn.Module`."""


class NotCalledError(NotAModelError):
    """A pattern chose a function, and nothing shows that it builds a `torch.nn.Module`."""


class MissingArgumentsError(RequestError):
    """A pattern chose a model that cannot be built without arguments from its author."""


class TraceError(ModelGraphError):
    """The model could not be built or run."""


class RefusedError(TraceError):
    """A call that the user did not write would change a file, start a process or connect."""


class OldTorchError(TraceError):
    """The installed PyTorch is older than tracing needs."""

    once = True


class ViewError(ModelGraphError):
    """A trace could not be drawn as asked."""

    subtype = "view"


class MissingGraphvizError(ViewError):
    """There is no Graphviz that works on this machine."""

    once = True


class FormatError(ModelGraphError):
    """A stored trace is damaged, or was written by a newer release."""

    subtype = "stale"


class ModelGraphWarning(UserWarning):
    """Something that the reader of a figure should know, reported by the Python functions."""


def missing_torch() -> TraceError:
    """The error for a trace on a machine without torch."""
    return TraceError(
        "Tracing a model needs PyTorch, which is not installed. Install it with "
        "'pip install torch' (the [torch] extra of sphinx-modelgraph), or use stored traces."
    )


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the names nearest to `word`, with a leading space, or nothing."""
    by_lower = {name.lower(): name for name in sorted(known, reverse=True)}
    near = get_close_matches(word.lower(), by_lower, n=3)
    if not near:
        return ""
    return f" Did you mean {' or '.join(repr(by_lower[name]) for name in near)}?"
