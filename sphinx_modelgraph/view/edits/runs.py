"""What an edit can name besides a module: operations, functions, mechanisms and variables."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from sphinx_modelgraph.analysis.families import plain_name
from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.view.wording.operands import operation_title

#: A title for some operations, and their positions in running order.
Run = tuple[str, list[int]]


class RunFinder:
    """Looks up globs among `ops`. A name may follow its module's path, as in `attn.softmax`."""

    def __init__(
        self, ops: Sequence[int], plumbing: Plumbing, mechanisms: Callable[[], list[Mechanism]]
    ) -> None:
        self._ops, self._flow = ops, plumbing.flow
        self._mechanisms = mechanisms

    def runs(self, pattern: str) -> list[Run]:
        """What `pattern` names, of the first kind of thing that it names at all."""
        kinds = (self.mechanisms, self._functions, self._operations)
        return next(filter(None, (list(find(pattern)) for find in kinds)), [])

    def mechanisms(self, pattern: str) -> Iterator[Run]:
        """The mechanisms of a kind, such as "gated_mlp", or with a title, such as "Gated MLP"."""
        inside = set(self._ops)
        for mechanism in self._mechanisms():
            names = mechanism.kind, mechanism.title, mechanism.title.lower()
            if inside.issuperset(mechanism.ops) and self._fits(pattern, mechanism.ops[-1], names):
                yield mechanism.title, mechanism.ops

    def _functions(self, pattern: str) -> Iterator[Run]:
        end = -1
        for op in (op for op in self._ops if self._flow.nodes[op].via):
            via = self._flow.shared_via([op])
            for depth, name in enumerate(via if op > end else ()):
                if self._fits(pattern, op, (name, f"{name}()")):
                    ops = self._flow.ops_via(op, via[: depth + 1])
                    yield f"{name}()", ops
                    end = ops[-1]
                    break

    def _operations(self, pattern: str) -> Iterator[Run]:
        for op in self._ops:
            title, node = operation_title(self._flow, op), self._flow.nodes[op]
            if self._fits(pattern, op, (title, plain_name(node.op))):
                yield title, [op]

    def _fits(self, pattern: str, op: int, names: Sequence[str]) -> bool:
        module = self._flow.nodes[op].module
        paths = [f"{module}.{name}" for name in names] if module and "." in pattern else []
        return any(name and fnmatchcase(name, pattern) for name in (*names, *paths))
