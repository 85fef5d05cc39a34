"""The option `groups`: frames around layers that no module of the model holds together."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sphinx_modelgraph.analysis.enclosing import ScopeTree
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.view.edits.matching import CallFinder

_RANGE = re.compile(r"\s*(?:\.{2,3}|…)\s*")


def add_groups(groups: Sequence[tuple[str, str]], finder: CallFinder) -> list[Scope]:
    """Give each group a scope under the finder's root, or raise ViewError with the reason."""
    flow, hidden = finder.flow, finder.plumbing.reasons
    wanted = [(title, ops) for title, text in groups for ops in _operations(title, text, finder)]
    tree = ScopeTree(finder.root, flow, hidden)
    added = []
    for title, ops in wanted:
        if all(op in hidden for op in ops):
            finder.warnings.append(f"The group {title!r} holds only plumbing, which is hidden.")
            continue
        outer = tree.around(ops)
        scope = tree.enclose(ops, title)
        if scope is None:
            raise _refusal(title, _obstacle(ops, outer or finder.root, finder))
        scope.is_group, scope.label = True, title
        added.append(scope)
    return added


def _operations(title: str, text: str, finder: CallFinder) -> list[set[int]]:
    """The operations of a group, for each time that it is there."""
    entries = [entry.strip() for entry in text.split(",") if entry.strip()]
    runs: list[set[int]] = []
    for entry in entries:
        ends = _RANGE.split(entry)
        if len(ends) == 1:
            runs += ({*c.ops} for word in entry.split() for c in finder.calls("groups", word))
        elif len(ends) == 2 and all(ends):
            runs += _ranges(title, ends[0], ends[1], finder)
        else:
            raise _refusal(title, f"{entry!r} is no range. Write one as 'first .. last'.")
    if len(entries) == 1 and _RANGE.search(text):
        return runs
    return [_closed(title, set().union(*runs), finder)] if runs else []


def _ranges(title: str, first: str, last: str, finder: CallFinder) -> Iterator[set[int]]:
    """All that runs from each call of `first` to the end of the next call of `last`."""
    # A range from an input or to an output reaches that end of the run.
    starts, stops = (
        [replace(finder.root, ops=ops)] if finder.ends(word) else finder.calls("groups", word)
        for word, ops in ((first, finder.root.ops[:1]), (last, finder.root.ops[-1:]))
    )
    end = -1
    for start in starts if stops else ():
        later = [call for call in stops if call.ops[-1] >= start.ops[0]]
        if later and start.ops[0] > end:
            # A range that starts once takes in every module that `last` names.
            ends = {call.module.path: call.ops[-1] for call in reversed(later)}
            end = max(ends.values()) if len(starts) == 1 else later[0].ops[-1]
            yield {op for op in finder.root.ops if start.ops[0] <= op <= end}
    if starts and stops and end < 0:
        raise _refusal(title, f"{last!r} runs before {first!r}. Write '{last} .. {first}'.")


def _closed(title: str, ops: set[int], finder: CallFinder) -> set[int]:
    """`ops` with the operations between them that no glob could name, such as `x.relu()`."""
    flow, hidden = finder.flow, finder.plumbing.reasons
    around = [scope for scope in finder.root.walk() if not ops.isdisjoint(scope.ops)]
    loose = {member for scope in around for member in scope.members if isinstance(member, int)}
    between = flow.between(ops, range(min(ops), max(ops)).__contains__) - ops
    if outside := between - loose - hidden.keys():
        raise _refusal(title, _detour(flow.nodes[min(outside)].module))
    return ops | between


def _obstacle(ops: set[int], outer: Scope, finder: CallFinder) -> str:
    """Why `ops`, which all lie in `outer`, cannot have a frame."""
    hidden = finder.plumbing.reasons
    for scope in list(outer.walk())[1:]:
        inside = {op in ops for op in scope.ops if op not in hidden}
        if scope.is_named and len(inside) == 2:
            if scope.is_group:
                return f"it overlaps the group {scope.label!r}. Let one hold all of the other."
            return (
                f"it holds only a part of {scope.module.path!r}, which another option names. "
                "Take in all of that module, or none of it."
            )
    among = (op for op in range(min(ops), max(ops)) if op not in ops and op not in hidden)
    nodes = finder.flow.nodes
    return _detour(next((nodes[op].module for op in among if nodes[op].kind == "op"), ""))


def _detour(path: str) -> str:
    where = repr(path) if path else "an operation of the model"
    return (
        f"an arrow would leave it for {where} and re-enter it. Add what lies between, "
        "write a range with '..', or make two groups."
    )


def _refusal(title: str, reason: str) -> ViewError:
    return ViewError(f"The group {title!r} cannot be drawn: {reason}")
