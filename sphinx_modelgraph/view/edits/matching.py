"""Finds the module calls that an edit names, and says why when it names none."""

from difflib import get_close_matches

from sphinx_modelgraph.analysis.plumbing import KINDS, Plumbing
from sphinx_modelgraph.analysis.scopes import Scope, matching_paths, outermost


class CallFinder:
    """Looks up globs among the calls under `root`, and collects `warnings` about them."""

    def __init__(self, root: Scope, plumbing: Plumbing, focus: str) -> None:
        self.root, self.plumbing, self.flow, self._focus = root, plumbing, plumbing.flow, focus
        self.warnings: list[str] = []
        self._calls = list(root.walk())[1:]
        self._shut_in = {
            inner: scope
            for scope in self._calls
            if scope.collapsed
            for inner in list(scope.walk())[1:]
        }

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
            self._warn(option, pattern, f"names a module that is hidden as {kind}. {fix}")
        elif shown and all(call in self._shut_in for call in shown):
            shut = self._shut_in[shown[0]].module.path
            self._warn(option, pattern, f"names a module inside {shut!r}, which 'collapse' shuts.")
        return shown

    def calls(self, option: str, pattern: str) -> list[Scope]:
        """The calls that `pattern` names, in running order.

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
        if not found:
            self._warn_of_no_match(option, pattern)
        return sorted(found, key=lambda call: call.ops[0])

    def _warn_of_no_match(self, option: str, pattern: str) -> None:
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
