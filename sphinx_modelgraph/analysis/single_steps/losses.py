"""The arithmetic that turns a model's predictions into one number that it returns."""

from collections.abc import Container, Iterator

from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.plumbing import Plumbing

_FEWEST_STEPS = 3


def losses(plumbing: Plumbing, taken: Container[int]) -> Iterator[Mechanism]:
    """It is called a loss only where the author calls it that."""
    flow = plumbing.flow
    claimed: set[int] = set()
    for output in flow.program.outputs:
        result = flow.result((output, 0))
        if result.shape != () or not result.is_real or not flow.operands[output]:
            continue
        ops = _only_for(plumbing, output, taken)
        drawn = [op for op in ops if op not in plumbing.reasons]
        if len(drawn) < _FEWEST_STEPS or not claimed.isdisjoint(ops):
            continue
        claimed.update(ops)
        nodes = [flow.nodes[op] for op in drawn]
        names = [flow.nodes[output].name, flow.graph.method]
        names += (name for node in nodes for name in (node.op, node.module, *node.via))
        is_loss = any("loss" in name.lower() or "entropy" in name for name in names)
        title = "Loss" if is_loss else "Reduce to a number"
        yield Mechanism(kind="loss", ops=ops, title=title, family="activation" if is_loss else "")


def _only_for(plumbing: Plumbing, output: int, taken: Container[int]) -> list[int]:
    """The operations without weights that serve only `output`, in the call that makes it."""
    flow = plumbing.flow
    call = flow.nodes[flow.operands[output][-1][0]].call_id
    inside = {output}
    for op in reversed(flow.steps):
        users = [user for user, _ in flow.users[op] if plumbing.needed[user]]
        if not users or not inside.issuperset(users) or op in taken or flow.weights_used(op):
            continue
        node = flow.nodes[op]
        module = flow.modules.get(node.module)
        # A criterion is a module without weights, and an activation ends the layers before it.
        is_criterion = (
            module is not None and not flow.weights_under(module) and not flow.family(module)
        )
        if node.call_id == call or is_criterion:
            inside.add(op)
    # What only hands a prediction over, as `detach` does, belongs to the arrow that brings it.
    ops: dict[int, None] = {}
    for op in sorted(inside - {output}):
        if op not in plumbing.reasons or any(source in ops for source, _ in flow.operands[op]):
            ops[op] = None
    return list(ops)
