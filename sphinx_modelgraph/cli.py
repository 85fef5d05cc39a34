"""The `modelgraph` command."""

import argparse
import io
import os
import shlex
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from sphinx_modelgraph import __version__
from sphinx_modelgraph.api import SUFFIXES, Trace, format_of, trace, trace_match, tracing
from sphinx_modelgraph.draw import (
    EQUATION_FORMATS,
    FIGURE_FORMATS,
    TABLE_FORMATS,
    format_equations,
    format_table,
)
from sphinx_modelgraph.errors import (
    ModelGraphError,
    ModelGraphWarning,
    NotAModelError,
    NotCalledError,
    RequestError,
    suggest,
)
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.machine import memory_ceiling
from sphinx_modelgraph.request import (
    DEFAULT_MAX_MEMORY,
    OPTIONS,
    is_pattern,
    make_view,
    parse_bytes,
    parse_options,
)
from sphinx_modelgraph.runner.folders import paired_traces
from sphinx_modelgraph.view.diff.summary import models_summary
from sphinx_modelgraph.view.equations import equations_of
from sphinx_modelgraph.view.tables import variants_table, zoo_table

_TARGET = "a dotted name with an optional call, an exported .pt2 program, or a stored .json trace"
_TABLE_GROUPS = ("trace", "view", "table")
_ERROR = 2


class _Once(argparse.Action):
    """Stores a value; argparse's own action would silently keep the last of two."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            raise RequestError(f"The option {self.dest!r} is given twice; remove one.")
        setattr(namespace, self.dest, value)


def make_parser() -> argparse.ArgumentParser:
    """The parser of the command line, with the options of the shared table."""
    parser = argparse.ArgumentParser(
        prog="modelgraph", description="Draw, tabulate and compare PyTorch models."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, help: str, *groups: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=help, description=help, allow_abbrev=False)
        for option, spec in OPTIONS.items():
            if spec.group in groups:
                sub.add_argument(f"--{option}", action=_Once, help=spec.help)
        sub.add_argument(
            "--max-memory",
            default=DEFAULT_MAX_MEMORY,
            metavar="SIZE",
            help="the most that a trace's tensors may take together, such as 8GB",
        )
        sub.add_argument("--traceback", action="store_true", help="show where an error arose")
        return sub

    draw = command("draw", "write a model's figure or trace to a file", "trace", "view")
    draw.add_argument("target", help=_TARGET)
    endings = " ".join(f".{suffix}" for suffix in SUFFIXES)
    draw.add_argument("-o", "--output", required=True, metavar="FILE", help=f"one of {endings}")
    draw.set_defaults(run=_draw)
    table = command("table", "print a model's layers, or several models' totals", *_TABLE_GROUPS)
    table.add_argument("targets", nargs="+", metavar="target", help=f"{_TARGET}, or a glob")
    table.add_argument("--format", choices=TABLE_FORMATS, default="text", help="default: text")
    table.set_defaults(run=_table)
    math = command("math", "print a model's equations", "trace", "view")
    math.add_argument("target", help=_TARGET)
    math.add_argument("--format", choices=EQUATION_FORMATS, default="text", help="default: text")
    math.set_defaults(run=_math)
    diff = command("diff", "list what changed; exit 0 if nothing, 1 if something", "trace", "view")
    diff.add_argument("old", help=f"{_TARGET}, or a folder of stored traces")
    diff.add_argument("new", help="the same")
    endings = " ".join(f".{suffix}" for suffix in FIGURE_FORMATS)
    diff.add_argument("-o", "--output", metavar="FILE", help=f"also draw them, to one of {endings}")
    diff.add_argument(
        "--format", choices=("text", "markdown"), default="text", help="default: text"
    )
    diff.set_defaults(run=_diff)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command; returns its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # Shapes hold "×", which the code page of a Windows pipe may lack.
        sys.stdout.reconfigure(encoding="utf-8")
    sys.path.insert(0, str(Path.cwd()))
    status = _ERROR
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ModelGraphWarning)
        try:
            arguments, unknown = make_parser().parse_known_args(argv)
            if unknown:
                _reject(unknown[0], arguments)
            status = arguments.run(arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has seen enough. Python flushes once more at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # Left to Python, any other error would exit with 1, which to `diff` means "different".
        except Exception as error:
            if "--traceback" in argv:
                traceback.print_exc()
            is_ours = isinstance(error, ModelGraphError)
            message = error if is_ours else f"{error!r}. Add --traceback to see where."
            print(f"modelgraph: error: {message}", file=sys.stderr)
    for warning in caught:
        if warning.category is ModelGraphWarning:
            print(f"modelgraph: warning: {warning.message}", file=sys.stderr)
    return status


def _reject(word: str, arguments: argparse.Namespace) -> NoReturn:
    if not word.startswith("-"):
        raise RequestError(f"Unexpected argument {word!r}. Put quotes around a value with spaces.")
    flags = [f"--{name.replace('_', '-')}" for name in vars(arguments)]
    flag = word.partition("=")[0]
    hint = suggest(flag, flags) or f" See modelgraph {arguments.command} --help."
    raise RequestError(f"Unknown option {flag!r}.{hint}")


def _given(arguments: argparse.Namespace, group: str) -> dict[str, Any]:
    """The options of one group that were typed, checked before any model is imported."""
    names = (name for name, option in OPTIONS.items() if option.group == group)
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    parse_options(given)
    return given


def _is_stored(target: str) -> bool:
    return target.lower().endswith(".json")


def _traces(targets: Sequence[str], arguments: argparse.Namespace) -> list[Trace]:
    if all(map(_is_stored, targets)):
        _refuse_trace_options(arguments, f"{targets[0]} is already a trace")
    return [_trace(target, arguments) for target in targets]


def _refuse_trace_options(arguments: argparse.Namespace, reason: str) -> None:
    if options := _given(arguments, "trace"):
        raise RequestError(
            f"--{next(iter(options))} decides how a model is traced, and {reason}. Remove the "
            "option, or name the model in place of the file."
        )


def _trace(target: str, arguments: argparse.Namespace, is_match: bool = False) -> Trace:
    if _is_stored(target):
        return Trace.load(target)
    options = _given(arguments, "trace")
    # What a model prints must not end up in a table or a diff.
    limit = parse_bytes(arguments.max_memory)
    with redirect_stdout(sys.stderr), tracing().own_process(), memory_ceiling(limit):
        if is_match:
            return trace_match(target, limit, options)
        traced = trace(target, max_memory=limit, **options)
    for option, value in traced.graph.worked_out.items():
        print(f"modelgraph: worked out --{option} {shlex.quote(value)}", file=sys.stderr)
    return traced


def _draw(arguments: argparse.Namespace) -> int:
    format_of(arguments.output)
    view = _given(arguments, "view")
    _traces([arguments.target], arguments)[0].save(arguments.output, **view)
    return 0


def _math(arguments: argparse.Namespace) -> int:
    view = make_view(parse_options(_given(arguments, "view")))
    equations = equations_of(_traces([arguments.target], arguments)[0].graph, view)
    for message in equations.warnings:
        warnings.warn(message, ModelGraphWarning, stacklevel=1)
    print(format_equations(equations, arguments.format), end="")
    return 0


def _table(arguments: argparse.Namespace) -> int:
    options = _given(arguments, "view") | _given(arguments, "table")
    globs = [
        target for target in arguments.targets if is_pattern(target) and not _is_stored(target)
    ]
    if not globs and len(arguments.targets) == 1:
        print(_traces(arguments.targets, arguments)[0].table(arguments.format, **options), end="")
        return 0
    if all(map(_is_stored, arguments.targets)):
        _refuse_trace_options(arguments, f"{arguments.targets[0]} is already a trace")
    models: dict[str, Graph | None] = {}
    for target in arguments.targets:
        models |= (
            _matches(target, arguments)
            if target in globs
            else {target: _trace(target, arguments).graph}
        )
    view = make_view(parse_options(options))
    # A program reads CSV, and needs names that do not depend on the other rows.
    make_table = variants_table if arguments.format == "csv" else zoo_table
    table = make_table(list(models.items()), view.columns, view.sort)
    print(format_table(table, arguments.format), end="")
    return 0


def _matches(glob: str, arguments: argparse.Namespace) -> dict[str, Graph | None]:
    """The models that a glob matches. One that fails costs only its own row."""
    models: dict[str, Graph | None] = {}
    errors = []
    for target in tracing().find_targets(glob):
        try:
            models[target] = _trace(target, arguments, is_match=True).graph
        except NotCalledError as error:
            print(f"modelgraph: skipped: {error} To draw it, name it in full.", file=sys.stderr)
        except NotAModelError:
            continue
        except ModelGraphError as error:
            models[target] = None
            errors.append(error)
    if not any(models.values()):
        raise errors[0] if errors else RequestError(f"No model matches {glob!r}.")
    for failure in errors:
        warnings.warn(str(failure), ModelGraphWarning, stacklevel=1)
    return models


def _diff(arguments: argparse.Namespace) -> int:
    sides, view = [arguments.old, arguments.new], _given(arguments, "view")
    if view and not arguments.output:
        raise RequestError(f"--{next(iter(view))} is for a figure. Add -o FILE to draw one.")
    if any(map(_is_folder, sides)):
        return _diff_folders(arguments)
    if arguments.output:
        format_of(arguments.output, FIGURE_FORMATS)
    old, new = _traces(sides, arguments)
    if arguments.output:
        old.save_diff(new, arguments.output, **view)
    if arguments.format == "markdown":
        text, differs = models_summary({arguments.new: (old.graph, new.graph)}, "markdown")
    else:
        text = old.diff(new)
        differs = bool(text)
    print(text or "No changes.")
    return int(differs)


def _is_folder(side: str) -> bool:
    """Whether it is a folder or is meant as one. A target has a slash only in its brackets."""
    name = side.partition("(")[0]
    return (name == side and Path(side).is_dir()) or (
        not _is_stored(side) and ("/" in name or os.sep in name)
    )


def _diff_folders(arguments: argparse.Namespace) -> int:
    _refuse_trace_options(arguments, "a folder holds traces already")
    if arguments.output:
        raise RequestError(
            "A figure compares two models, not two folders. Name two .json files, or leave out -o "
            "and redirect the summary to a file."
        )
    models = paired_traces(Path(arguments.old), Path(arguments.new))
    text, differs = models_summary(models, arguments.format)
    print(text)
    return int(differs)
