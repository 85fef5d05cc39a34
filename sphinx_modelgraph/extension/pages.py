"""Which pages in the output folder show something other than the current results.

The environment cannot say: several builders share it, and it is saved before any page is written.
"""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec
from sphinx.application import Sphinx

from sphinx_modelgraph.extension.directive_uses import DirectiveUse
from sphinx_modelgraph.runner import OrderResult, digest, write_whole


class Pages:
    """Keeps, for one builder and output folder, a digest of what each page was written with."""

    def __init__(self, app: Sphinx, results: Mapping[DirectiveUse, OrderResult]) -> None:
        shown = defaultdict(list)
        for use, result in results.items():
            shown[use.docname].append(result.key or result.problems)
        self._current = {name: digest(msgspec.json.encode(keys)) for name, keys in shown.items()}
        try:
            out = os.path.relpath(app.outdir, app.doctreedir)
        except ValueError:  # They are on different drives.
            out = str(app.outdir)
        name = f"modelgraph-{app.builder.name}-{digest(os.fsencode(out))[:8]}.json"
        self._path = Path(app.doctreedir, name)
        try:
            before = msgspec.json.decode(self._path.read_bytes(), type=dict[str, str])
        except (OSError, msgspec.MsgspecError):
            before = {}
        self._written = dict(before.items() & self._current.items())
        # Saved at once, so that an interrupted build leaves no page counted as up to date.
        if self._written != before:
            self.save()

    def outdated(self) -> list[str]:
        return sorted(self._current.keys() - self._written.keys())

    def note_written(self, docname: str) -> None:
        self._written[docname] = self._current[docname]

    def save(self) -> None:
        if self._written or self._path.exists():
            write_whole(self._path, msgspec.json.encode(self._written, order="sorted"))
