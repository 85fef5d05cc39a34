"""Runs Graphviz: the copy in pygraphviz's wheel if that loads, and otherwise a system `dot`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import cache
from io import StringIO
from pathlib import Path
from typing import IO, Any

import graphviz

from sphinx_modelgraph.errors import MissingGraphvizError, ViewError

# The library has global state, and its messages go to the process's own stderr.
_LOCK = threading.Lock()
_DATE = "SOURCE_DATE_EPOCH"
_INSTALL = {"darwin": "brew install graphviz", "win32": "winget install Graphviz.Graphviz"}
_PDF_DATE = re.compile(rb"/CreationDate \(D:[^)]*\)")


def lay_out(source: str, format: str, program: str = "", engine: str = "dot") -> bytes:
    """DOT `source` laid out and written in `format`, by `program` if one is named."""
    program = program or os.environ.get("MODELGRAPH_DOT", "")
    if program or _library_fault():
        output, messages = _run_program(source, format, program, engine)
    else:
        output, messages = _run_library(source, format, engine)
    # A bad label is reported only here: the picture is written, without the table.
    if not output or "in label of" in messages:
        lines = [line for line in messages.splitlines() if "Fontconfig" not in line]
        raise ViewError(f"Graphviz could not draw the figure: {' '.join(lines)[:500]}")
    # Older Cairo ignores the variable. Blanks keep the offsets in the PDF's index right.
    return _PDF_DATE.sub(lambda date: b" " * len(date[0]), output) if "pdf" in format else output


@cache
def _library_fault() -> str:
    """Why the bundled Graphviz cannot be used, or "" if it can."""
    try:
        import pygraphviz  # noqa: F401
    except ImportError as error:
        return str(error)
    return ""


def _advice(program: str) -> str:
    if program:
        return (
            f"Cannot find the Graphviz program {program!r}. Install Graphviz and put it on PATH, "
            "or give its path in modelgraph_dot or the MODELGRAPH_DOT environment variable."
        )
    install = _INSTALL.get(sys.platform, "apt-get install graphviz (on Debian and Ubuntu)")
    return (
        f"Figures need Graphviz. Install it with: {install}\n"
        f"There is no 'dot' on PATH, and the copy in pygraphviz did not load: {_library_fault()}"
    )


def _run_program(source: str, format: str, program: str, engine: str) -> tuple[bytes, str]:
    path = shutil.which(program or "dot")
    if path is None:
        raise MissingGraphvizError(_advice(program))
    done = subprocess.run(
        [path, f"-K{engine}", f"-T{format}"],
        input=source.encode(),
        capture_output=True,
        env={_DATE: "0", **os.environ},
    )
    return b"" if done.returncode else done.stdout, done.stderr.decode(errors="replace")


def _run_library(source: str, format: str, engine: str) -> tuple[bytes, str]:
    import pygraphviz

    with _LOCK, tempfile.TemporaryFile() as log:
        try:
            with _stderr_to(log), redirect_stderr(StringIO()), _no_date():
                graph = pygraphviz.AGraph(string=source)
                output = graph.draw(format=format, prog=engine)
                graph.close()
        except ValueError as error:
            return b"", str(error)
        log.seek(0)
        return output, log.read().decode(errors="replace")


@contextmanager
def _stderr_to(log: IO[bytes]) -> Iterator[None]:
    saved = os.dup(2)
    os.dup2(log.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def _no_date() -> Iterator[None]:
    """Keep the time of day out of a PDF."""
    was_set = _DATE in os.environ
    os.environ.setdefault(_DATE, "0")
    try:
        yield
    finally:
        if not was_set:
            del os.environ[_DATE]


class Digraph(graphviz.Digraph):
    """A `graphviz.Digraph` that pipes, renders and displays with no system `dot`."""

    #: A system program to use in place of the bundled library.
    program = ""

    def pipe(
        self,
        format: str | None = None,
        renderer: str | None = None,
        formatter: str | None = None,
        neato_no_op: bool | int | None = None,
        quiet: bool = False,
        *,
        engine: str | None = None,
        encoding: str | None = None,
    ) -> Any:
        """The picture as bytes, or as text if `encoding` is given."""
        if neato_no_op:
            return super().pipe(
                format, renderer, formatter, neato_no_op, quiet, engine=engine, encoding=encoding
            )
        parts = (format or self.format, renderer or self.renderer, formatter or self.formatter)
        data = lay_out(
            self.source, ":".join(filter(None, parts)), self.program, engine or self.engine
        )
        return data.decode(encoding) if encoding else data

    def render(
        self,
        filename: os.PathLike[str] | str | None = None,
        directory: os.PathLike[str] | str | None = None,
        view: bool = False,
        cleanup: bool = False,
        format: str | None = None,
        *,
        outfile: os.PathLike[str] | str | None = None,
        quiet_view: bool = False,
        raise_if_result_exists: bool = False,
        overwrite_source: bool = False,
        **options: Any,
    ) -> str:
        """Save the source and the picture as `graphviz` does; returns the picture's path."""
        if outfile is not None:
            outfile = Path(directory or self.directory, outfile)
            format = format or outfile.suffix[1:].lower()
            filename = filename or outfile.absolute().with_suffix(".gv")
        data = self.pipe(format, **options)
        source = self.save(filename, directory=directory)
        target = Path(outfile or f"{source}.{format or self.format}")
        if raise_if_result_exists and target.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(target)!r}")
        if cleanup:
            Path(source).unlink()
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
        if view or quiet_view:
            graphviz.view(target, quiet=quiet_view)
        return str(target)
