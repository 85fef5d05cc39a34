"""The `modelgraph` command."""

import argparse
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from sphinx_modelgraph import __version__
from sphinx_modelgraph.api import SUFFIXES, Trace, format_of, trace, tracing, variants_table
from sphinx_modelgraph.draw import TABLE_FORMATS
from sphinx_modelgraph.errors import ModelGraphError, ModelGraphWarning, RequestError, suggest
from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, OPTIONS, is_pattern, parse_options

_TARGET = "a dotted name with an optional call, or a stored .json trace"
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
            help="the most that real weights may take, such as 8GB, if a model needs them",
        )
        sub.add_argument("--traceback", action="store_true", help="show where an error arose")
        return sub

    draw = command("draw", "write a model's figure or trace to a file", "trace", "view")
    draw.add_argument("target", help=_TARGET)
    endings = " ".join(f".{suffix}" for suffix in SUFFIXES)
    draw.add_argument("-o", "--output", required=True, metavar="FILE", help=f"one of {endings}")
    draw.set_defaults(run=_draw)
    table = command("table", "print a model's layers, or several models' totals", "trace", "view")
    table.add_argument("targets", nargs="+", metavar="target", help=f"{_TARGET}, or a glob")
    table.add_argument("--format", choices=TABLE_FORMATS, default="text", help="default: text")
    table.set_defaults(run=_table)
    diff = command("diff", "list what changed; exit 0 if nothing, 1 if something", "trace")
    diff.add_argument("old", help=_TARGET)
    diff.add_argument("new", help="the same")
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
    options = _given(arguments, "trace")
    if options and all(map(_is_stored, targets)):
        raise RequestError(
            f"--{next(iter(options))} decides how a model is traced, and {targets[0]} is already "
            "a trace. Remove the option, or name the model in place of the file."
        )
    # What a model prints must not end up in a table or a diff.
    with redirect_stdout(sys.stderr):
        return [
            Trace.load(target)
            if _is_stored(target)
            else trace(target, max_memory=arguments.max_memory, **options)
            for target in targets
        ]


def _draw(arguments: argparse.Namespace) -> int:
    format_of(arguments.output)
    view = _given(arguments, "view")
    _traces([arguments.target], arguments)[0].save(arguments.output, **view)
    return 0


def _table(arguments: argparse.Namespace) -> int:
    view = _given(arguments, "view")
    targets: list[str] = []
    for target in arguments.targets:
        is_glob = is_pattern(target) and not _is_stored(target)
        targets += tracing().find_targets(target) if is_glob else [target]
    traces = _traces(targets, arguments)
    if targets == arguments.targets and len(targets) == 1:
        print(traces[0].table(arguments.format, **view), end="")
    else:
        print(variants_table(dict(zip(targets, traces, strict=True)), arguments.format), end="")
    return 0


def _diff(arguments: argparse.Namespace) -> int:
    old, new = _traces([arguments.old, arguments.new], arguments)
    changes = old.diff(new)
    print(changes or "No changes.")
    return 1 if changes else 0
