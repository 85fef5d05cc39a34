"""Works out, one module at a time, what a job is certain to import.

A worker imports each of these modules in a fork of its own, which later jobs that need the same
modules can start from. For `zoo.vit.Net`, where zoo/vit.py begins with `import timm`, they are
`zoo`, then `timm`, then `zoo.vit`.
"""

import ast
import sys
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path

from sphinx_modelgraph.errors import ModelGraphError
from sphinx_modelgraph.request import CallOf, DottedName, parse_target
from sphinx_modelgraph.runner.installed import is_library
from sphinx_modelgraph.runner.jobs import MatchJob, ModelJob
from sphinx_modelgraph.tracing import Resolver


def preload(name: str) -> None:
    """Import what `name` needs, as the tracer would. A failure is left for the tracer to report."""
    with suppress(ModelGraphError):
        Resolver().resolve(DottedName(name))


def names_used(job: ModelJob) -> Iterator[str]:
    """The dotted names that `job` will look up. Import each before you ask for the next."""
    scope = job.scope if isinstance(job, MatchJob) else job.request.scope
    if scope:
        yield scope
    if isinstance(job, MatchJob):
        names = [job.pattern.replace(":", ".").rpartition(".")[0]]
    elif job.request.body:
        yield from _leading_imports(job.request.body)
        return
    else:
        names = list(_names_in(parse_target(job.request.target)))
    for name in filter(None, names):
        in_scope = scope in sys.modules and name.partition(".")[0] in dir(sys.modules[scope])
        yield f"{scope}.{name}" if in_scope else name


def next_import(names: Iterable[str], tried: Set[str]) -> str | None:
    """The first module that `names` need and this process lacks, leaving out those in `tried`."""
    for name in names:
        if spec := _first_missing(name):
            if spec.name in tried:
                return None
            return next_import(_imported_first(spec), tried | {spec.name}) or spec.name
    return None


def _first_missing(name: str) -> ModuleSpec | None:
    parts = name.split(".")
    for end, part in enumerate(parts):
        package, module = ".".join(parts[:end]), ".".join(parts[: end + 1])
        if module in sys.modules:
            continue
        if package and _loads_lazily(package):
            # All its users share such a library, as they would if it loaded everything at once.
            preload(name)
            return None
        if package and part in getattr(sys.modules[package], "__dict__", ()):
            return None
        try:
            return find_spec(module)
        except ImportError:
            return None
    return None


def _loads_lazily(package: str) -> bool:
    """Whether `package` is a library that imports its parts on first use, as transformers does."""
    module = sys.modules[package]
    members = getattr(module, "__dict__", {})
    lazy = "__getattr__" in members or hasattr(type(module), "__getattr__")
    return lazy and is_library(members.get("__file__") or "")


def _imported_first(spec: ModuleSpec) -> Iterator[str]:
    """What a module imports before any code of its own runs, so that it can be imported first."""
    top, file = spec.name.partition(".")[0], spec.origin or ""
    if not file.endswith(".py") or (spec.name == top and is_library(file)):
        return
    for name in _leading_imports(Path(file), spec.parent or ""):
        yield name
        # One fork for each module of the package itself would cost more than it saves.
        if name.partition(".")[0] == top:
            return


def _leading_imports(source: str | Path, package: str = "") -> list[str]:
    """What `source` imports before it does anything else, such as set an environment variable."""
    names: list[str] = []
    # The import proper reports whatever is wrong with the source.
    with suppress(OSError, SyntaxError, ValueError, RecursionError, ImportError):
        for statement in ast.parse(
            source.read_bytes() if isinstance(source, Path) else source
        ).body:
            match statement:
                case ast.Import(names=aliases):
                    names += [alias.name for alias in aliases]
                case ast.ImportFrom(module=module, names=aliases, level=level):
                    module = resolve_name("." * level + (module or ""), package)
                    names += [f"{module}.{alias.name}".removesuffix(".*") for alias in aliases]
                case ast.Expr(value=ast.Constant()):
                    pass
                case _:
                    break
    return [name for name in names if name.partition(".")[0] not in sys.stdlib_module_names]


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, DottedName):
        yield value.dotted
    elif isinstance(value, CallOf):
        yield from _names_in([value.function, value.args, value.kwargs])
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _names_in(item)
