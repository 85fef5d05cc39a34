"""The tree of module calls, and the options that pick calls out of it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from fnmatch import translate
from functools import cached_property
from itertools import groupby, pairwise

from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.errors import ViewError, suggest
from sphinx_modelgraph.graph import Call, Module
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.request.titles import split_titles

MAX_NESTING = 100


class Scope(Struct, eq=False):
    """One module call. `members` are its own operations and its calls, in running order.

    A mechanism or an author's group can be a scope too. Its `module` then has the path of the
    module that it lies in, and its own title as the type.
    """

    module: Module
    call: Call
    members: list["Scope | int"] = []
    #: Every operation below it.
    ops: list[int] = []
    expanded: bool = False
    collapsed: bool = False
    is_call: bool = True
    #: What all of its operations compute together, if that is known.
    mechanism: Mechanism | None = None
    #: An author's edits. A group is drawn as a frame with its label, unless it is collapsed.
    label: str = ""
    note: str = ""
    is_highlighted: bool = False
    is_group: bool = False
    #: In a diff, the kinds of change within it, and whether any is to the module itself.
    changes: frozenset[str] = frozenset()
    is_changed: bool = False
    colour: str = ""
    #: It is there only because an edit names its operations, which are otherwise loose.
    is_loose: bool = False

    @property
    def is_pointed_at(self) -> bool:
        """Whether the author wants it seen, so that all around it must open."""
        return self.expanded or self.is_highlighted or self.is_group or bool(self.note)

    @property
    def is_named(self) -> bool:
        """Whether an option or a diff names it, so that it keeps a box or a frame of its own."""
        return self.is_changed or self.is_pointed_at or self.collapsed or bool(self.label)

    def walk(self) -> Iterator["Scope"]:
        """This scope and all below it, parents first."""
        todo = [self]
        while todo:
            scope = todo.pop()
            yield scope
            todo += [m for m in reversed(scope.members) if not isinstance(m, int)]


class CallTree:
    """The scope of every module call, under `root`.

    Later passes regroup the members of these scopes, but leave each its operations. A call that
    ran none, as `Identity` does, is a member of no scope.
    """

    def __init__(self, flow: Flow) -> None:
        def scope_of(call: Call) -> Scope:
            return Scope(flow.modules.get(call.module) or Module(call.module, "Module"), call)

        self.flow = flow
        #: By the id of the call. A call comes before those that it makes.
        self.scopes = {call.id: scope_of(call) for call in flow.graph.calls}
        self.root = self.scopes.setdefault("", scope_of(Call("", "")))
        #: For each call, the scopes from the root's down to its own.
        self.lineages: dict[str, list[Scope]] = {"": [self.root]}
        for call_id, scope in self.scopes.items():
            if call_id:
                self.lineages[call_id] = [*self.lineages[scope.call.parent or ""], scope]
        callers = {call.parent for call in flow.graph.calls}
        for op in flow.steps:
            node = flow.nodes[op]
            lineage = self.lineages.get(node.call_id, [self.root])
            if "hook" in node.facts and node.call_id not in callers:
                # A layer's box has no inside, so the work of its hooks stands before or after it.
                lineage = lineage[:-1] or lineage
            # Calls nested past the limit count as their ancestor's own work.
            nested = lineage[:MAX_NESTING]
            if not nested[-1].ops:
                for outer, inner in pairwise(nested):
                    outer.members += () if inner.ops else [inner]
            nested[-1].members.append(op)
            for scope in lineage:
                scope.ops.append(op)

    def within(self, ops: Collection[int]) -> list[Scope]:
        """The calls, but for the model's own, all of whose operations are among `ops`.

        One that ran no operation goes with its caller.
        """
        inside, starting = set(ops), self._starting
        found = [
            (number, scope)
            for op in inside & starting.keys()
            for number, scope, own in starting[op]
            if len(own) <= len(inside) and inside.issuperset(own)
        ]
        return [scope for _, scope in sorted(found)]

    @cached_property
    def _starting(self) -> dict[int, list[tuple[int, Scope, list[int]]]]:
        starting = defaultdict(list)
        for number, (*callers, scope) in enumerate(self.lineages.values()):
            ops = scope.ops or next((each.ops for each in reversed(callers) if each.ops), [])
            if callers and ops:
                starting[ops[0]].append((number, scope, ops))
        return starting


def select_scope(calls: CallTree, view: ViewOptions) -> tuple[Scope, list[str]]:
    """The scope to draw, with `expand` and `collapse` marked in it, and warnings on `expand`."""
    flow, root = calls.flow, calls.root
    focus, titles = view.focus, [title for title, _ in view.groups]
    edited = [*(pattern for pattern, _ in (*view.labels, *view.notes)), *view.highlight]
    edited += (word for _, members in view.groups for word in re.split(r"[,\s…]+|\.\.+", members))
    if not (focus or view.expand or view.collapse or edited):
        return root, []
    expand, collapse = (
        {
            pattern: matching_paths(flow, pattern, focus)
            for pattern in split_titles(words, titles)[1]
        }
        for words in (view.expand, view.collapse)
    )
    called = {call.module for call in flow.graph.calls}
    named = {focus}.union(*expand.values(), *collapse.values())
    for pattern in edited:
        named |= outermost(matching_paths(flow, pattern, focus))
    for path in sorted(named & flow.modules.keys() - called, key=len):
        _gather(root, flow.modules[path])
    if focus:
        root = _focused(root, flow, focus)
    scopes = list(root.walk())
    drawn = {scope.module.path for scope in scopes}
    to_expand, to_collapse = set().union(*expand.values()), set().union(*collapse.values())
    for scope in scopes[1:]:
        scope.collapsed = scope.module.path in to_collapse
        scope.expanded = scope.module.path in to_expand and not scope.collapsed
    names = {name for scope in scopes for name in (scope.module.path, scope.module.type)} - {""}
    return root, [
        f"The expand pattern {pattern!r} matches no module that ran."
        + suggest(pattern, names.union(titles))
        for pattern, paths in expand.items()
        if not paths & drawn
    ]


def matching_paths(flow: Flow, pattern: str, focus: str = "") -> set[str]:
    """The modules whose path or class name fits a glob. Paths may start at the focus."""
    match = re.compile(translate(pattern)).match
    return {
        path
        for path, module in flow.modules.items()
        if path and any(map(match, (path, module.type, path.removeprefix(f"{focus}."))))
    }


def outermost(paths: Collection[str]) -> set[str]:
    """Those of `paths` that lie inside no other: `layer3.*` means the blocks, not all in them."""

    def is_inner(path: str) -> bool:
        parent = path.rpartition(".")[0]
        return bool(parent) and (parent in paths or is_inner(parent))

    return {path for path in paths if not is_inner(path)}


def _gather(root: Scope, container: Module) -> None:
    """Give a container that is never called, a ModuleList say, a scope around its children."""
    prefix = f"{container.path}."

    def is_inside(member: Scope | int) -> bool:
        return isinstance(member, Scope) and member.module.path.startswith(prefix)

    for scope in list(root.walk()):
        if is_inside(scope) or not any(map(is_inside, scope.members)):
            continue
        members: list[Scope | int] = []
        # Loose operations between two children go with them; another module ends the run.
        for belongs, group in groupby(scope.members, lambda m: isinstance(m, int) or is_inside(m)):
            run = list(group)
            inside = [index for index, member in enumerate(run) if is_inside(member)]
            if belongs and inside:
                held = run[inside[0] : inside[-1] + 1]
                ops = sorted(op for m in held for op in (m.ops if isinstance(m, Scope) else [m]))
                call = Call(container.path, container.path, scope.call.id)
                run[inside[0] : inside[-1] + 1] = [Scope(container, call, held, ops)]
            members += run
        scope.members = members


def _focused(root: Scope, flow: Flow, path: str) -> Scope:
    scopes = list(root.walk())
    for scope in scopes:
        if scope.module.path == path:
            return scope
    if path in flow.modules:
        raise ViewError(
            f"Cannot focus on {path!r}: it ran no operation of its own in this trace. "
            "Focus on its parent, or use the input, mode or tracer that reaches it."
        )
    of_class = next((s.module.path for s in scopes if s.module.type == path), "")
    hint = suggest(path, {scope.module.path for scope in scopes} - {""})
    if of_class:
        hint = f" Give a path and not a class name, such as {of_class!r}."
    raise ViewError(f"Cannot focus on {path!r}: the model has no such submodule.{hint}")
