"""Equal blocks, whose mechanisms are searched for in one of them and copied to the others.

A block is the stretch of a run from one call of a module to the next call by the same parent. Two
are equal if they do the same to tensors from the same places, and if the blocks before and after
them do so too, since a recogniser looks a little way beyond what it finds. Of 32 equal layers, the
first, the second and the last are searched.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from operator import attrgetter

from msgspec.structs import replace

from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program import Outlet

#: A block with fewer nodes is likely to be a part of a mechanism, and not to hold one.
_MIN_NODES = 8
_RECORDED = attrgetter("kind", "op", "form", "outputs", "source", "masks", "facts")


def equal_blocks(survey: Survey) -> dict[range, list[range]]:
    """The nodes of each block that stands for others, with those of the others."""
    calls, starts = survey.flow.graph.calls, dict[str | None, int]()
    for op in reversed(survey.flow.steps):
        starts[survey.nodes[op].call_id] = op
    children = defaultdict(list)
    for call in reversed(calls):
        if call.id in starts:
            starts[call.parent] = min(starts[call.id], starts.get(call.parent, len(survey.nodes)))
            children[call.parent].append(call.id)
    found: dict[range, list[range]] = {}
    for parent, end in (todo := [("", len(survey.nodes))]):
        members = sorted(children[parent], key=starts.__getitem__)
        bounds = [_with_weights(survey, starts[member]) for member in members]
        blocks = [range(*pair) for pair in pairwise([*bounds, end])]
        groups = [group for group in _grouped(survey, blocks) if len(group) > 1]
        found |= {first: others for first, *others in groups}
        taken = {block for group in groups for block in group}
        rest = (each for each in zip(members, blocks, strict=True) if each[1] not in taken)
        todo += [(call, block.stop) for call, block in rest if len(block) > 8 * _MIN_NODES]
    return found


def _with_weights(survey: Survey, op: int) -> int:
    """The nodes of an operation's weights stand just before it."""
    while op and survey.nodes[op - 1].kind in ("parameter", "buffer", "constant"):
        op -= 1
    return op


def _grouped(survey: Survey, blocks: list[range]) -> list[list[range]]:
    """Of blocks that follow one another, the groups of equal ones."""
    # Equal calls share their step, so its identity sorts out most blocks at little cost.
    outlines = [hash(tuple(map(id, survey.steps[block.start : block.stop]))) for block in blocks]
    distinct: dict[int, list[object]] = defaultdict(list)

    @cache
    def variant(at: int) -> tuple[int, int]:
        description, alike = [*_described(survey, blocks, at)], distinct[outlines[at]]
        if description not in alike:
            alike.append(description)
        return outlines[at], alike.index(description)

    triples = {at: tuple(outlines[at - 1 : at + 2]) for at in range(1, len(blocks) - 1)}
    counts, groups = Counter(triples.values()), defaultdict(list)
    for at, triple in triples.items():
        is_repeated = counts[triple] > 1 and len(blocks[at]) >= _MIN_NODES
        # Blocks that run side by side, as heads do, may be the parts of one mechanism.
        if is_repeated and _follows(survey, blocks[at - 1], blocks[at]):
            groups[variant(at - 1), variant(at), variant(at + 1)].append(blocks[at])
    return list(groups.values())


def _follows(survey: Survey, before: range, block: range) -> bool:
    return any(maker in before for op in block for maker, _ in survey.data(op))


def _described(survey: Survey, blocks: list[range], at: int) -> Iterator[object]:
    """All that recognisers read of a block. Nodes near it are given by their distance."""
    block, program, is_data = blocks[at], survey.program, survey.is_data
    start, part = block.start, slice(block.start, block.stop)
    near = range(blocks[max(at - 1, 0)].start, blocks[min(at + 1, len(blocks) - 1)].stop)
    nodes = survey.nodes[part]
    yield survey.steps[part], program.origins[part], survey.is_live[part], [*map(_RECORDED, nodes)]
    yield [
        (op - start, maker - start, number)
        if maker >= start or (maker in near and is_data(maker))
        else (op - start, _far(survey, maker), number)
        for op in block
        for maker, number in program.sources[op]
    ]
    far = ((op, user) for op in block for user in program.users[op] if user >= near.stop)
    yield [(op - start, survey.steps[user], survey.is_live[user]) for op, user in far]
    if len(survey.inputs) > 1:
        yield survey.inputs_reaching[part]
    calls: dict[str, int] = {}
    yield [calls.setdefault(node.call_id, len(calls)) for node in nodes]
    modules = map(survey.flow.modules.get, dict.fromkeys(node.module for node in nodes))
    yield [(m.symbol, [(w.size, w.trainable) for w in m.weights]) for m in modules if m]


def _far(survey: Survey, op: int) -> object:
    """A block may read a constant of its own that was made earlier, such as an empty state."""
    is_constant = survey.steps[op].kind == "constant" and not survey.operands(op)
    return (survey.steps[op], _RECORDED(survey.nodes[op])) if is_constant else (op,)


def copied(survey: Survey, mechanism: Mechanism, block: range, other: range) -> Mechanism:
    """The mechanism of `other` that corresponds to one of `block`."""
    distance, sources = other.start - block.start, survey.program.sources

    def shifted(ops: Iterable[int]) -> list[int]:
        return [op + distance for op in ops]

    def counterpart(tensor: Outlet) -> Outlet:
        if tensor[0] in block:
            return tensor[0] + distance, tensor[1]
        readers = (op for op in mechanism.ops if tensor in sources[op])
        return next((sources[op + distance][sources[op].index(tensor)] for op in readers), tensor)

    return replace(
        mechanism,
        ops=shifted(mechanism.ops),
        copies=tuple(map(shifted, mechanism.copies)),
        routing=frozenset(shifted(mechanism.routing)),
        shown=frozenset(shifted(mechanism.shown)),
        operands={counterpart(tensor): word for tensor, word in mechanism.operands.items()},
        cacheable={counterpart(tensor): size for tensor, size in mechanism.cacheable.items()},
    )
