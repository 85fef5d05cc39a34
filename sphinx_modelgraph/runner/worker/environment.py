"""Records the environment variables that a process reads. Their values never leave it."""

import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from sphinx_modelgraph.runner.sources import ALL_VARIABLES
from sphinx_modelgraph.runner.worker.callers import callers, in_project, in_stdlib, module_of

#: Libraries read these to learn where they run. They differ by shell, and decide no model.
_OF_THE_MACHINE = re.compile(
    r"(\w*PATH|HOME|USER\w*|LOGNAME|\w*PWD|TE?MP\w*|\w*TERM\w*|COLUMNS|LINES|\w*COLOR\w*|DISPLAY"
    r"|LANG\w*|LC_\w+|XDG_\w+|PYTEST_\w+|SHELL|SHLVL|_)",
)


def watch_variables(names: set[str]) -> None:
    """From now on, add to `names` each variable that is read on behalf of a model."""
    environment: Any = type(os.environ)
    plain_read, plain_list = environment.__getitem__, environment.__iter__

    def note(name: str) -> None:
        if name not in names and _counts(name):
            names.add(name)

    def read(self: Any, name: Any) -> Any:
        # To go through all variables is to read each one, and that was judged as a whole.
        if isinstance(name, str | bytes) and not _is_listing():
            note(os.fsdecode(name))
        return plain_read(self, name)

    def listed(self: Any) -> Iterator[Any]:
        note(ALL_VARIABLES)
        return plain_list(self)

    environment.__getitem__, environment.__iter__ = read, listed


def _is_listing() -> bool:
    reader = sys._getframe(2)
    return in_stdlib(reader) and reader.f_code.co_name in ("__iter__", "copy")


def _counts(name: str) -> bool:
    frames = [frame for frame in callers() if not in_stdlib(frame)]
    if not frames or module_of(frames[0]).startswith("sphinx_modelgraph."):
        return False
    if in_project(frames[0]):
        return True
    if name != ALL_VARIABLES:
        return not _OF_THE_MACHINE.fullmatch(name)
    # A library of settings lists the variables for the project; others do while they are imported.
    importer = next((frame for frame in frames if frame.f_code.co_name == "<module>"), None)
    return any(map(in_project, frames)) and (importer is None or in_project(importer))
