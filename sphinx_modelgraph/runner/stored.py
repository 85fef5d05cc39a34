"""The folder of traces that a project commits, so that its docs build without torch."""

import io
import json
import re
import tokenize
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from sphinx_modelgraph.errors import FormatError, RequestError
from sphinx_modelgraph.graph import REVISION, from_json, model_changes, read_graph, to_json
from sphinx_modelgraph.request import TraceRequest, parse_target
from sphinx_modelgraph.runner.files import DRAFT, digest, write_whole
from sphinx_modelgraph.runner.jobs import MatchJob, ModelJob, TraceJob

_OUR_FILE = re.compile(r".+-[0-9a-f]{10}\.(json|txt)")
_PLAIN = TraceRequest()
_UPDATE = "Build with -D modelgraph_traces_mode=update, and commit the result."
_NEWER = "A newer sphinx-modelgraph wrote it, so upgrade that first."


class Store:
    """A trace is a JSON file; what a glob matched is a text file, one target to a line."""

    def __init__(self, folder: Path, checking: bool) -> None:
        self.folder = folder
        #: Compare only, and write nothing.
        self.checking = checking
        self._used: set[str] = set()
        #: The drafts that were there when this build began. One that stays is a killed build's.
        self._drafts = [
            p for p in folder.glob("*.tmp") if _OUR_FILE.fullmatch(DRAFT.sub("", p.name))
        ]
        #: What each file that was read holds, by its name; None if it is missing.
        self._texts: dict[str, str | None] = {}

    def path(self, job: ModelJob) -> Path:
        """The file of `job`. Committed files depend on this name, so it must never change."""
        if isinstance(job, MatchJob):
            name, suffix, asked = job.pattern, "txt", {"pattern": job.pattern, "scope": job.scope}
        else:
            name, suffix, asked = job.request.target or "body", "json", _asked(job.request)
        stem = re.sub(r"[^\w.]+", "_", name.partition("(")[0], flags=re.ASCII)[-80:].strip("._")
        key = digest(json.dumps(asked, sort_keys=True).encode())[:10]
        return self.folder / f"{stem or 'model'}-{key}.{suffix}"

    def read(self, job: ModelJob) -> str | None:
        """The stored text in its normal form, or None if there is no file."""
        path = self.path(job)
        if path.name not in self._texts:
            # Counted as used even if it turns out to be damaged.
            self._used.add(path.name)
            self._texts[path.name] = _read(job, path) if path.exists() else None
        return self._texts[path.name]

    def as_stored(self, job: ModelJob) -> ModelJob:
        """`job`, or the plain job under whose name the first release stored its trace."""
        if isinstance(job, MatchJob) or job.plain is None or self.path(job).exists():
            return job
        former = TraceJob(job.plain, job.optional)
        with suppress(FormatError):
            if self.path(former).exists() and read_graph(self.path(former)).revision == 0:
                return former
        return job

    def as_checked(self, job: ModelJob) -> ModelJob:
        """`job` with what an older tracer worked out for it. This one may choose otherwise."""
        if isinstance(job, MatchJob) or not self.path(job).exists():
            return job
        try:
            stored = read_graph(self.path(job))
        except FormatError:
            return job
        request, chosen = job.request, stored.worked_out if stored.revision < REVISION else {}
        if "arguments" in chosen:
            name = request.target.partition("(")[0]
            request = replace(request, target=f"{name}({chosen['arguments']})")
        if "input" in chosen:
            request = replace(
                request, input=chosen["input"], dims=tuple(sorted(stored.dims.items()))
            )
        return replace(job, request=request)

    def would_write(self, job: ModelJob, fresh: str) -> bool:
        """Whether `reconcile` would write `fresh` to the file."""
        try:
            stored = self.read(job)
        except FormatError:
            return False
        return stored != fresh and (stored is None or _needs_rewriting(job, stored, fresh))

    def reconcile(self, job: ModelJob, fresh: str) -> str:
        """Bring the file in line with `fresh`, or raise FormatError if that is not allowed.

        Returns the text to draw from. That is the stored one where only source lines or versions
        differ, so that the file does not churn and every machine builds the same site.
        """
        path, stored = self.path(job), self.read(job)
        if self.checking and stored is None:
            raise FormatError(f"There is no stored trace of {job}; it belongs in {path}. {_UPDATE}")
        if stored and (self.checking or not self.would_write(job, fresh)):
            if changes := _changes(job, stored, fresh):
                raise FormatError(
                    f"The stored trace {path} is stale: it no longer matches {job}. "
                    f"{_UPDATE}\n{changes}"
                )
            return stored
        try:
            write_whole(path, fresh.encode())
        except OSError as error:
            raise FormatError(f"Cannot write the stored trace {path}: {error.strerror}.") from None
        # Read back, so that this build draws from exactly the text that later builds will.
        self._texts[path.name] = written = _read(job, path)
        return written

    def remove_drafts(self) -> None:
        """Delete what a killed build left half written. Call it at the end of a build."""
        for draft in () if self.checking else self._drafts:
            with suppress(OSError):  # Then `unused` names it.
                draft.unlink()

    def unused(self) -> list[str]:
        """Names of the stored traces that this build has not asked for."""
        names = (path.name for path in self.folder.glob("*"))
        ours = (name for name in names if _OUR_FILE.fullmatch(DRAFT.sub("", name)))
        return sorted(name for name in ours if name not in self._used)


def _asked(request: TraceRequest) -> dict[str, Any]:
    """What `request` sets, so that a field that a later release adds renames no file."""
    given = asdict(replace(request, body=_without_comments(request.body)))
    return {name: value for name, value in given.items() if value != getattr(_PLAIN, name)}


def _read(job: ModelJob, path: Path) -> str:
    return _read_targets(path) if isinstance(job, MatchJob) else to_json(read_graph(path))


def _changes(job: ModelJob, stored: str, fresh: str) -> str:
    """What makes the stored text stale, one change to a line."""
    if stored == fresh:
        return ""
    if isinstance(job, TraceJob):
        was, now = from_json(stored), from_json(fresh)
        if was.revision == now.revision:
            # A build that compares nothing need not import the analysis, or NumPy.
            from sphinx_modelgraph.view.diff.summary import diff_text

            return diff_text(was, now)
        if was.revision < now.revision:
            return model_changes(was, now)
        return model_changes(now, was) and _NEWER
    old, new = stored.splitlines(), fresh.splitlines()
    removed = [f"- {target}" for target in old if target not in new]
    return "\n".join(removed + [f"+ {target}" for target in new if target not in old])


def _needs_rewriting(job: ModelJob, stored: str, fresh: str) -> bool:
    if isinstance(job, TraceJob):
        old, new = from_json(stored), from_json(fresh)
        if old.revision > new.revision:
            return False
        # None of these makes a trace stale. But the links of a class that has moved need its new
        # place, a figure shows the names of variables, and a newer tracer has more to tell.
        if (old.symbols, old.calls) != (new.symbols, new.calls) or old.revision < new.revision:
            return True
    return bool(_changes(job, stored, fresh))


def _read_targets(path: Path) -> str:
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
        targets = [repr(parse_target(line)) for line in lines if line]
    except (OSError, ValueError, RequestError):
        targets = []
    if not targets:
        raise FormatError(
            f"{path} is damaged: it should list one target on each line. "
            "Restore it from version control, or delete it and build again."
        )
    return "".join(f"{target}\n" for target in targets)


def _without_comments(body: str) -> str:
    lines = body.split("\n")
    try:
        for token in tokenize.generate_tokens(io.StringIO(body).readline):
            if token.type == tokenize.COMMENT:
                row, column = token.start
                lines[row - 1] = lines[row - 1][:column]
    except (tokenize.TokenError, SyntaxError):
        return body
    return "\n".join(line.rstrip() for line in lines if line.strip())
