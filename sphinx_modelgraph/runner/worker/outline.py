"""What one module's source says about other modules."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import resolve_name
from itertools import takewhile

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Outline:
    """Names here are absolute and dotted: after `from . import config`, "pkg.config.WIDTH"."""

    def __init__(self, source: str | bytes, package: str = "") -> None:
        self._source, self._package = source, package
        #: What each imported name stands for. "*" holds the modules of star imports.
        self.bindings: defaultdict[str, set[str]] = defaultdict(set)
        #: What importing the module imports in turn.
        self.imported: set[str] = set()
        statements = list(_statements(parse_module(source).body))
        for statement in statements:
            self.imported |= self._bind(statement)
        #: What it assigns into, calls for effect, and decorates with, while it is imported.
        self.assigned = self._absolute(t for s in statements for t in _assigned(s))
        self.called = self._absolute(
            s.value.func
            for s in statements
            if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call)
        )
        self.decorators = self._absolute(
            decorator.func if isinstance(decorator, ast.Call) else decorator
            for s in statements
            for decorator in getattr(s, "decorator_list", ())
        )

    @property
    def leading_imports(self) -> list[str]:
        """What the source imports before it does anything else, such as extend `sys.path`."""
        statements = parse_module(self._source).body
        leading = takewhile(lambda s: isinstance(s, ast.Import | ast.ImportFrom), statements)
        return [name.removesuffix(".*") for s in leading for name in sorted(self._bind(s))]

    @cached_property
    def used(self) -> set[str]:
        """What the code refers to. An import that is only there to be exported is left out."""
        # Parsed again: most modules never get here, and their trees would fill the memory.
        pending: list[ast.AST] = [parse_module(self._source)]
        chains = set()
        while pending:
            node = pending.pop()
            if chain := _chain(node):
                chains.add(chain)
            else:
                self._bind(node)
                pending.extend(ast.iter_child_nodes(node))
        if not chains.isdisjoint({("globals",), ("eval",), ("vars",), ("sys", "modules")}):
            return {name for names in self.bindings.values() for name in names}
        return {name for chain in chains for name in self.resolve(chain)}

    def resolve(self, chain: tuple[str, ...]) -> list[str]:
        """What a dotted name in this module stands for, if its first part was imported."""
        origins = [*self.bindings.get(chain[0], ())]
        for module in self.bindings.get("*", ()):
            if chain[0] in getattr(sys.modules.get(module), "__dict__", ()):
                origins.append(f"{module}.{chain[0]}")
        return [".".join([origin, *chain[1:]]) for origin in origins]

    def _bind(self, node: ast.AST) -> set[str]:
        """Note the names that an import statement binds, and give what it imports."""
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                self.bindings[alias.asname or top].add(alias.name if alias.asname else top)
            return {alias.name for alias in node.names}
        if isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), self._package)
                for alias in node.names:
                    name = module if alias.name == "*" else f"{module}.{alias.name}"
                    self.bindings[alias.asname or alias.name].add(name)
                return {f"{module}.{alias.name}" for alias in node.names}
        return set()

    def _absolute(self, expressions: Iterable[ast.expr]) -> set[str]:
        chains = (_chain(expression) for expression in expressions)
        return {name for chain in chains if chain for name in self.resolve(chain)}


def parse_module(source: str | bytes) -> ast.Module:
    """The syntax tree of `source`; an empty one if Python is about to reject it anyway."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _statements(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The statements that run at import: all but those inside functions."""
    for node in nodes:
        if isinstance(node, ast.stmt | ast.excepthandler | ast.match_case):
            yield node
            if not isinstance(node, _FUNCTIONS):
                yield from _statements(ast.iter_child_nodes(node))


def _assigned(statement: ast.AST) -> Iterator[ast.expr]:
    """The objects whose attributes or items `statement` sets."""
    match statement:
        case ast.Assign(targets=targets) | ast.Delete(targets=targets):
            pass
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target):
            targets = [target]
        case ast.Expr(value=ast.Call(func=ast.Name(id="setattr"), args=[owner, *_])):
            targets = [ast.Attribute(owner, "")]
        case _:
            targets = []
    for place in targets:
        if isinstance(place, ast.Attribute | ast.Subscript):
            owner = place.value
            while isinstance(owner, ast.Subscript):
                owner = owner.value
            yield owner


def _chain(node: ast.AST) -> tuple[str, ...]:
    """("a", "b", "c") for `a.b.c`, and () for any other node."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return (node.id, *reversed(parts)) if isinstance(node, ast.Name) else ()
