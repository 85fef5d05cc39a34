"""What an edit can name besides a module: operations, functions, mechanisms and variables."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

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
        self._hidden, self._mechanisms = plumbing.reasons, mechanisms

    def runs(self, pattern: str) -> list[Run]:
        """What `pattern` names, of the first kind of thing that it names at all."""
        kinds = (self.mechanisms, self._functions, self._variables, self._operations)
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
                    ops = list(self._flow.ops_via(op, via[: depth + 1]))
                    yield f"{name}()", ops
                    end = ops[-1]
                    break

    def _variables(self, pattern: str) -> Iterator[Run]:
        flow, inside = self._flow, set(self._ops)
        ports = (port for call in flow.graph.calls for port in call.variables)
        named = {(flow.position[port.node], port.name) for port in ports}
        ends = {op for op, _ in named}
        for op, name in sorted(named):
            if op in inside and self._fits(pattern, op, [name]):
                yield name, self._statement(op, ends)

    def _statement(self, last: int, named: set[int]) -> list[int]:
        """`last` with the operations of its call that serve only it, back to other variables."""
        flow, ops = self._flow, {last}
        todo = [source for source, _ in flow.operands[last]]
        while todo:
            todo.sort()
            op = todo.pop()
            # A name for a mere reshape belongs to the box that makes its data.
            is_needed = all(each in self._hidden for each in ops)
            is_near = flow.nodes[op].call_id == flow.nodes[last].call_id and op not in named
            is_private = ops.issuperset(user for user, _ in flow.users[op])
            if (
                flow.nodes[op].kind == "op"
                and op not in ops
                and (is_needed or (is_near and is_private))
            ):
                ops.add(op)
                todo += (source for source, _ in flow.operands[op])
        return sorted(ops)

    def _operations(self, pattern: str) -> Iterator[Run]:
        for op in self._ops:
            title, step = operation_title(self._flow, op), self._flow.program.steps[op]
            if self._fits(pattern, op, (title, step.name)):
                yield title, [op]

    def _fits(self, pattern: str, op: int, names: Sequence[str]) -> bool:
        module = self._flow.nodes[op].module
        paths = [f"{module}.{name}" for name in names] if module and "." in pattern else []
        return any(name and fnmatchcase(name, pattern) for name in (*names, *paths))
