"""Tells whose code made a call that the worker watches."""

import sys
from collections.abc import Iterator
from types import FrameType

from sphinx_modelgraph.runner.installed import is_library

_WATCHERS = (
    __name__,
    "sphinx_modelgraph.runner.worker.dependencies",
    "sphinx_modelgraph.runner.worker.environment",
    "sphinx_modelgraph.tracing.protection.imports",
    "sphinx_modelgraph.tracing.protection.confinement",
    "__main__",
)


def callers() -> Iterator[FrameType]:
    """The frames that led to a watched call, the innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if module_of(frame) not in _WATCHERS:
            yield frame
        frame = frame.f_back


def asked_by(names: tuple[str, ...]) -> bool:
    """Whether the watched call comes from one of these modules or functions.

    It may come through the standard library, but not through any other code.
    """
    for frame in callers():
        if module_of(frame).startswith(names) or frame.f_code.co_name in names:
            return True
        if not in_stdlib(frame):
            break
    return False


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def in_stdlib(frame: FrameType) -> bool:
    return module_of(frame).partition(".")[0] in sys.stdlib_module_names


def in_project(frame: FrameType) -> bool:
    return not (in_stdlib(frame) or is_library(frame.f_code.co_filename))
