"""Finds what an edit names, and says why when it names nothing.

A glob is tried on modules first. Only one that fits no module is tried on the inputs and outputs,
and on what `runs.py` finds, so that `layer1.*` never means the operations inside its layers.
"""

import re
from collections.abc import Callable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property

from sphinx_modelgraph.analysis.enclosing import ScopeTree
from sphinx_modelgraph.analysis.formulas.names import VariableNames
from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.plumbing import KINDS, Plumbing
from sphinx_modelgraph.analysis.scopes import Scope, matching_paths, outermost
from sphinx_modelgraph.errors import suggest
from sphinx_modelgraph.graph import Module
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.edits.runs import RunFinder
from sphinx_modelgraph.view.simplify.borders import item_border, model_border, with_variable_names
from sphinx_modelgraph.view.simplify.items import Item


class CallFinder:
    """Looks up globs among all that lies under `root`, and collects `warnings` about them."""

    def __init__(
        self,
        root: Scope,
        plumbing: Plumbing,
        view: ViewOptions,
        mechanisms: Callable[[], list[Mechanism]],
    ) -> None:
        self.root, self.plumbing, self.flow = root, plumbing, plumbing.flow
        self._focus, self._groups = view.focus, view.groups
        self._has_names = "names" not in view.hide
        self.runs = RunFinder(root.ops, plumbing, mechanisms)
        self.warnings: list[str] = []
        self._calls = list(root.walk())[1:]
        self._shut_in = {
            op: scope for scope in reversed(self._calls) if scope.collapsed for op in scope.ops
        }

    def ends(self, pattern: str) -> list[Item]:
        """The inputs and outputs that `pattern` names. "input" and "output" name all of them."""
        if self.modules(pattern):
            return []
        named = [
            pill
            for pill, key in self._pills.items()
            if any(name == pattern or fnmatchcase(name, pattern) for name in (pill.path, key))
        ]
        return named or [pill for pill in self._pills if pill.kind == pattern]

    def ends_of_group(self, title: str) -> list[Item]:
        """The inputs and outputs among the members of a group."""
        texts = (members for name, members in self._groups if name == title)
        words = (word for text in texts for word in re.split(r"[,\s…]+|\.\.+", text) if word)
        return [pill for word in words for pill in self.ends(word)]

    @cached_property
    def _pills(self) -> dict[Item, str]:
        """Each input and output, with what it would be called but for its variable: "output[0]"."""
        whole = Item("block", self.root.ops, [], [], scope=self.root)
        is_model = self.root.call.parent is None
        border = model_border(self.plumbing) if is_model else item_border(self.plumbing, whole)
        keys = {pill: pill.path for side in border for pill in side}
        if self._has_names:
            with_variable_names(border, whole, VariableNames(self.flow.program))
        return keys

    def drawn(self, option: str, pattern: str, may_be_root: bool = False) -> list[Scope]:
        """The calls that `pattern` names and that a figure can show."""
        if may_be_root and pattern in (self.root.module.type, self._focus):
            return [self.root, *(c for c in self._calls if c.module.type == pattern)]
        calls, hidden = self.calls(option, pattern), self.plumbing.reasons
        shown = [call for call in calls if any(op not in hidden for op in call.ops)]
        if calls and not shown:
            kind = hidden[calls[0].ops[-1]]
            word = next((word for word, name in KINDS.items() if name == kind), "")
            fix = f"Add {word!r} to 'show'." if word else "Take it out of 'hide'."
            self._warn(option, pattern, f"names {_noun(calls[0])} that is hidden as {kind}. {fix}")
        elif shown and all(self._shut_in.get(call.ops[-1], call) is not call for call in shown):
            shut = self._shut_in[shown[0].ops[-1]].module.path
            problem = f"names {_noun(shown[0])} inside {shut!r}, which 'collapse' shuts."
            self._warn(option, pattern, problem)
        return shown if not shown or shown[0].is_call else self._placed(option, pattern, shown)

    def _placed(self, option: str, pattern: str, runs: list[Scope]) -> list[Scope]:
        """For each run of operations, the scope in the tree that holds just those."""
        tree, scopes = ScopeTree(self.root, self.flow, self.plumbing.reasons), []
        for run in runs:
            around = tree.around(run.ops)
            is_own = around and around is not self.root and not around.is_group
            if around and is_own and tree.fills(around, run.ops):
                scopes.append(around)
            elif scope := tree.enclose(run.ops, run.module.type):
                scope.is_loose = True
                scopes.append(scope)
        if not scopes:
            problem = "names operations that no one box can stand for: others run in their midst."
            self._warn(option, pattern, problem)
        return scopes

    def calls(self, option: str, pattern: str) -> list[Scope]:
        """The calls that `pattern` names, or else scopes outside the tree for other operations."""
        if calls := self.modules(pattern):
            return calls
        if self.ends(pattern):
            # A variable often has the name of the input that it is computed from.
            return []
        runs = self.runs.runs(pattern)
        if not runs:
            self._warn_of_no_match(option, pattern)
        call = self.root.call
        return [Scope(Module("", title), call, [], ops, is_call=False) for title, ops in runs]

    def modules(self, pattern: str) -> list[Scope]:
        """The module calls that `pattern` names, in running order.

        A list of modules is never called itself, and stands for its entries.
        """
        modules = self.flow.modules
        paths = matching_paths(self.flow, pattern, self._focus) - {self._focus}
        paths = outermost(paths) | {path for path in paths if modules[path].type == pattern}
        found = [call for call in self._calls if call.module.path in paths]
        if lists := tuple(f"{path}." for path in paths - {call.module.path for call in found}):
            entries = outermost(
                {c.module.path for c in self._calls if c.module.path.startswith(lists)}
            )
            found = [call for call in self._calls if call.module.path in paths | entries]
        return sorted(found, key=lambda call: call.ops[0])

    def _warn_of_no_match(self, option: str, pattern: str) -> None:
        if option == "collapse":
            names = {name for call in self._calls for name in (call.module.path, call.module.type)}
            self.warnings.append(
                f"The collapse pattern {pattern!r} matches no module that ran."
                + suggest(pattern, names.union(title for title, _ in self._groups))
            )
            return
        paths = matching_paths(self.flow, pattern, self._focus)
        ran = {call.module for call in self.flow.graph.calls}
        if self._focus and paths & ran:
            # The edit is not stale: it is about a part of the model that this figure leaves out.
            return
        if paths & ran:
            self._warn(option, pattern, "names a module that runs no operation, so it has no box.")
            return
        problem = "names a module that did not run." if paths else "matches no module."
        self._warn(option, pattern, problem + self._nearest(pattern))

    def _nearest(self, pattern: str) -> str:
        """A sentence that names the most similar path, and a class if that is more similar."""
        paths = {call.module.path for call in self._calls}
        classes = {call.module.type for call in self._calls}
        # A layer that a refactor moved keeps the end of its path.
        moved = {path for path in paths if path.endswith(f".{pattern}")}
        nearest = get_close_matches(pattern, moved or paths, n=1, cutoff=0)
        if not nearest:
            return ""
        text = f" The nearest path is {nearest[0]!r}"
        best = get_close_matches(pattern, classes.union(nearest), n=1)
        return text + (f", and the nearest class {best[0]!r}." if best and best != nearest else ".")

    def _warn(self, option: str, pattern: str, problem: str) -> None:
        self.warnings.append(f"In {option!r}, {pattern!r} {problem}")


def _noun(scope: Scope) -> str:
    return "a module" if scope.is_call else "an operation"
