"""Marks the mechanisms of a run in its tree of calls, so that each can become one box."""

from collections.abc import Iterable

from sphinx_modelgraph.analysis.enclosing import ScopeTree
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.scopes import Scope


def mark_mechanisms(tree: ScopeTree, mechanisms: Iterable[Mechanism], keeps_modules: bool) -> None:
    """Give each mechanism the module call that computes just that, or else a scope of its own.

    With `keeps_modules`, as when the author counts levels of modules, a new scope may hold only
    loose operations.
    """
    for mechanism in mechanisms:
        outer = tree.around(mechanism.ops)
        if outer is None:
            continue
        scope: Scope | None = None
        if _is_all_of(mechanism, outer, tree) and not outer.is_group:
            scope = outer
        elif not keeps_modules or _is_loose(mechanism, outer, tree):
            scope = tree.enclose(tree.from_first_drawn(mechanism.ops), mechanism.title)
        if scope and not scope.mechanism:
            scope.mechanism = mechanism


def _is_all_of(mechanism: Mechanism, scope: Scope, tree: ScopeTree) -> bool:
    """Whether a scope does nothing else, but make what needs no input, as a table of biases."""
    if tree.fills(scope, mechanism.ops):
        return True
    is_small = len(scope.ops) < 3 * len(mechanism.ops) and mechanism.is_telling
    from_weights = (op for op in scope.ops if not tree.has_input(op)) if is_small else ()
    return (
        scope.is_call and not scope.mechanism and tree.fills(scope, {*mechanism.ops, *from_weights})
    )


def _is_loose(mechanism: Mechanism, outer: Scope, tree: ScopeTree) -> bool:
    return all(tree.around([op]) in (outer, None) for op in mechanism.ops)
