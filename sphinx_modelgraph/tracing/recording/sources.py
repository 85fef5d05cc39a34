"""Telling a model's own code from torch's and ours, and naming its lines portably."""

import inspect
import sys
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import PurePath
from types import CodeType, FrameType
from typing import NamedTuple

from msgspec import Struct

from sphinx_modelgraph.tracing import internals

_MACHINERY = frozenset({"torch", "sphinx_modelgraph"})
#: Frames beyond those of these modules are the caller's, and not the model's.
_RUNNERS = ("sphinx_modelgraph.tracing.attempts", "sphinx_modelgraph.tracing.pipeline")
_MAX_REMEMBERED = 20_000
#: Tells live objects apart as `id` does, but calls no audit hook, such as that of a worker.
identity: Callable[[object], int] = object.__hash__


class Code(Struct):
    """Facts about a function."""

    #: "package/file.py", or "" for torch, this package and the standard library.
    file: str
    #: It may be a method of a module, which it then has as `self`.
    is_method: bool
    #: Its name, if it is the model's and says what a part of `forward` is for.
    helper: str
    #: The top package that defines it, or "" for a decorator and for what has no `file`.
    package: str
    #: It belongs to `torch.distributions`.
    is_distribution: bool
    #: The line of each instruction that was asked for.
    lines: dict[int, int] = {}

    def line_at(self, frame: FrameType) -> int:
        """The line that `frame` is running. Python would search the whole function each time."""
        return self.lines.get(frame.f_lasti) or self.lines.setdefault(frame.f_lasti, frame.f_lineno)


# Equal code objects can come from different files, so they are told apart by identity.
_remembered: dict[int, tuple[CodeType, Code]] = {}


def code_of(frame: FrameType) -> Code:
    """Describe the function that `frame` runs."""
    code = frame.f_code
    if known := _remembered.get(identity(code)):
        return known[1]
    module = str(frame.f_globals.get("__name__", ""))
    file = _portable(code.co_filename, module)
    takes_self = code.co_argcount > 0 and code.co_varnames[0] == "self"
    is_method = (takes_self and bool(file)) or code is internals.MODULE_CALL
    is_own = bool(file) and not _is_decorator(code)
    is_helper = is_own and code.co_name != "forward" and not code.co_name.startswith(("<", "__"))
    package = (module.partition(".")[0] or "builtins") if is_own else ""
    is_distribution = frame.f_globals.get("__package__") == "torch.distributions"
    facts = Code(file, is_method, code.co_name if is_helper else "", package, is_distribution)
    if len(_remembered) >= _MAX_REMEMBERED:
        _remembered.clear()
    _remembered[identity(code)] = (code, facts)
    return facts


def _is_decorator(code: CodeType) -> bool:
    passes_all_on = code.co_flags & inspect.CO_VARARGS and code.co_flags & inspect.CO_VARKEYWORDS
    return bool(passes_all_on and code.co_freevars)


def _portable(filename: str, module: str) -> str:
    package = module.partition(".")[0]
    if package in _MACHINERY or filename.startswith("<frozen"):
        return ""
    if package in sys.stdlib_module_names and filename.startswith(sys.base_prefix):
        return ""
    path = PurePath(filename)
    # A module that was loaded from a file may have a name that its folders do not spell.
    packages = module.split(".")[: None if path.name == "__init__.py" else -1]
    pairs = zip(reversed(path.parts[:-1]), reversed(packages), strict=False)
    folders = [folder for folder, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
    return "/".join([*reversed(folders), path.name])


class SourceLine(NamedTuple):
    """A line of a model's code."""

    #: The file as it is shown, and as it is opened.
    file: str
    filename: str
    number: int


def lines_in(frames: Iterable[tuple[FrameType, int]]) -> list[SourceLine]:
    """Those of the frames and line numbers that are a model's."""
    return [
        SourceLine(file, frame.f_code.co_filename, number)
        for frame, number in frames
        if (file := code_of(frame).file)
    ]


def is_outermost(frame: FrameType) -> bool:
    """Whether `frame` started the run, so that the frames above it are not the model's."""
    return frame.f_globals.get("__name__") in _RUNNERS


def model_lines(frame: FrameType | None) -> list[SourceLine]:
    """The lines of the model that led to `frame`, outermost first."""
    frames = []
    while frame is not None and not is_outermost(frame):
        frames.append((frame, frame.f_lineno))
        frame = frame.f_back
    return lines_in(reversed(frames))
