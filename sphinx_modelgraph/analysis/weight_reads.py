"""Which elements of each parameter some operations read, and so who really shares weights.

Q, K and V may each be a third of one matrix. They then read one parameter, and share nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.program.elements import Elements, elements_of
from sphinx_modelgraph.program.steps import Slice

#: For each parameter, the parts that are read of it. None stands for all of it.
Reads = dict[str, list[Elements | None]]


def weight_reads(plumbing: Plumbing, ops: Iterable[int]) -> Reads:
    """What the drawn operations among `ops` read, at once or through hidden ones."""
    flow, program, hidden = plumbing.flow, plumbing.flow.program, plumbing.reasons
    reads: Reads = defaultdict(list)
    todo, cuts = [], set[int]()
    for op in ops:
        if flow.nodes[op].form == "module" or op in flow.packed:
            reads.update((weight.name, [None]) for weight in flow.weights_used(op))
        # A gradient is taken with respect to a weight, which is not applied again.
        elif plumbing.stored[op] and op not in hidden and program.steps[op].name != "grad":
            # A cut of a weight that is drawn reads only what it cuts out.
            is_cut = flow.stored[op] and isinstance(program.steps[op], Slice)
            results = [(op, number) for number in range(len(flow.nodes[op].outputs))]
            todo += results if is_cut else program.sources[op]
            cuts.update([op] if is_cut else ())
    seen = set()
    while todo:
        outlet = todo.pop()
        if outlet in seen:
            continue
        seen.add(outlet)
        is_prepared = (outlet[0] in hidden or outlet[0] in cuts) and plumbing.stored[outlet[0]]
        part = elements_of(program, outlet) if is_prepared else None
        source = (part.whole if part else outlet)[0]
        if (node := flow.nodes[source]).kind == "parameter":
            is_all = part is None or part.view.size >= program.size(part.whole)
            reads[node.name].append(None if is_all else part)
        elif is_prepared and source in hidden:
            todo += program.sources[source]
    return reads


def overlap(first: Sequence[Elements | None], second: Sequence[Elements | None]) -> bool:
    """Whether two reads of one parameter have an element in common."""
    return any(a is None or b is None or a.overlaps(b) for a in first for b in second)


def sharers(readers: Sequence[Reads]) -> list[tuple[str, list[int]]]:
    """Each parameter with the readers, by index, that all meet the first of them in an element."""
    by_name: dict[str, list[int]] = defaultdict(list)
    for index, reads in enumerate(readers):
        for name in reads:
            by_name[name].append(index)
    found = []
    for name, left in by_name.items():
        while len(left) > 1:
            first, *rest = left
            met = {i for i in rest if overlap(readers[first][name], readers[i][name])}
            if met:
                found.append((name, [first, *sorted(met)]))
            left = [index for index in rest if index not in met]
    return found
