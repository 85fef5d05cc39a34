"""Follows each size through a trace, and gives it the label that the probes so far establish.

A size is handed on along an operation's links, or follows from its arithmetic, or is fitted.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from math import prod
from operator import mul
from typing import Any

from msgspec.structs import replace

from sphinx_modelgraph.graph import UNKNOWN_SIZE, Node, Result
from sphinx_modelgraph.graph.arguments import decoded
from sphinx_modelgraph.program import Outlet, Program, steps
from sphinx_modelgraph.program.links import Link, links_of
from sphinx_modelgraph.program.spellings import kind_of
from sphinx_modelgraph.tracing.axes.deriving import ENDLESS, derived, joined
from sphinx_modelgraph.tracing.axes.fitting import Doubts, FormulaFitter, SizeSource
from sphinx_modelgraph.tracing.axes.sightings import Probes, Sightings, agree, changes
from sphinx_modelgraph.tracing.axes.sizes import (
    DISTINCT_SIZE,
    AxisSize,
    NamedAxis,
    axes_of,
    constant,
    unexplained,
)

#: Nobody reads an expression of more characters than this.
_LONGEST_LABEL = 32
#: The sizes of one tensor.
Sizes = tuple[AxisSize, ...]


class Labels:
    """The labels of all results, and the doubts that remain."""

    def __init__(self, program: Program, probes: Probes) -> None:
        self._program = program
        self._fitter = FormulaFitter([NamedAxis(*axis) for axis in probes.of_axes().items()])
        self._settings = {module.path: module.facts for module in program.graph.modules}
        #: The sizes of each result that a named axis reaches.
        self._sizes: dict[Outlet, Sizes] = {}
        # Equal blocks make equal calls, and each distinct one is followed once.
        followed: dict[Hashable, list[Sizes]] = {}
        for op, node in enumerate(program.nodes):
            if not (shapes := probes.of_results(node)):
                continue
            given = tuple([self._sizes.get(operand, ()) for operand in program.operands[op]])
            call = node.op, node.arguments, given, *shapes
            if call not in followed:
                followed[call] = self._followed(op, given, shapes)
            for number, sizes in enumerate(followed[call]):
                self._sizes[op, number] = sizes

    @property
    def doubts(self) -> Doubts:
        """What further probes could settle."""
        return self._fitter.doubts

    def labelled_nodes(self) -> Iterator[Node]:
        """The nodes of the trace, with labels on the results that a named axis reaches."""
        labels = {sizes: tuple(map(_label, sizes)) for sizes in set(self._sizes.values())}
        for op, node in enumerate(self._program.nodes):
            found = [labels.get(self._sizes.get((op, n), ()), ()) for n in range(len(node.outputs))]
            if any(found):
                pairs = zip(node.outputs, found, strict=True)
                yield replace(node, outputs=tuple([replace(r, axes=axes) for r, axes in pairs]))
            else:
                yield node

    def _followed(
        self, op: int, given: tuple[Sizes, ...], shapes: list[tuple[Sightings, ...]]
    ) -> list[Sizes]:
        """The sizes of each result of a node, or none for one that has only constants."""
        program = self._program
        # A cache is cut off at its window, but no later size is computed from what is left.
        is_spent = kind_of(program.nodes[op].op) == "slice" and not any(
            program.nodes[user].kind == "op" for user in program.users[op]
        )
        results = []
        for number, shape in enumerate(shapes):
            if shape and set(shape[0][1:]) == {None}:
                sizes = self._unseen(op, number, given, shape)
            else:
                sizes = self._handed_on(op, given, shape) or self._made(op, number, given, shape)
            for size in sizes:
                if (size.root or not is_spent) and not any(size in each for each in given):
                    self._fitter.note(size)
            results.append(() if all(size.is_constant for size in sizes) else sizes)
        return results

    def _handed_on(self, op: int, given: tuple[Sizes, ...], shape: Sequence[Sightings]) -> Sizes:
        """The sizes of a result whose values leave no doubt that they are those of the operands."""
        node = self._program.nodes[op]
        if node.kind == "output" and given and [size.seen for size in given[0]] == list(shape):
            return given[0]
        varying = {size for sizes in given for size in sizes if not size.is_constant}
        by_values = {size.seen: size for size in varying if size.has_grown_clearly or size.is_named}
        if (
            kind_of(node.op) in ("slice", "pad")
            or len(by_values) < len(varying)
            or by_values.keys() != set(filter(changes, shape))
        ):
            return ()
        return tuple([by_values.get(seen) or constant(seen) for seen in shape])

    def _made(
        self, op: int, number: int, given: tuple[Sizes, ...], shape: Sequence[Sightings]
    ) -> Sizes:
        step, links = self._step_and_links(op, number, given, shape)
        linked = {axis: link for link in links for axis in link.result}
        absorbed = _absorbed(step, links, given, shape)
        sizes = []
        for axis, seen in enumerate(shape):
            link = linked.get(axis)
            was = self._linked_sizes(op, link, given, len(seen)) if link else []
            size = None
            if axis in absorbed:
                size = unexplained(seen, [absorbed[axis]])
            elif link and not all(each.is_constant for each in was):
                size = _along(step, number, link, was, seen, len(given[0]))
            if size and size.unpadded and size.unpadded.seen != seen:
                # A U-Net pads a map to the size of the one that it joins.
                size = self._fitter.equal_to(seen) or size
            if size is None and changes(seen):
                size = self._fitted(op, seen, given, shape, was)
            sizes.append(size or constant(seen))
        return tuple(sizes)

    def _unseen(
        self, op: int, number: int, given: tuple[Sizes, ...], shape: Sequence[Sightings]
    ) -> Sizes:
        """The sizes of a result that no probe made, since all took another path."""
        step, links = self._step_and_links(op, number, given, shape)
        kept = {link.result[0]: link for link in links if link.how == "kept" and _is_single(link)}
        sizes = []
        for axis, seen in enumerate(shape):
            if axis in kept and kept[axis].operands:
                was = self._linked_sizes(op, kept[axis], given, len(seen))
                sizes.append(min(was, key=lambda size: size.is_constant))
            else:
                self.doubts.unseen |= not (seen[0] == 1 and step.kind == "reshape")
                sizes.append(_equal_operand(given, seen))
        return tuple(sizes)

    def _step_and_links(
        self, op: int, number: int, given: tuple[Sizes, ...], shape: Sequence[Sightings]
    ) -> tuple[steps.Step, tuple[Link, ...]]:
        program = self._program
        if not any(given):
            return steps.Step(), ()
        operands = tuple(map(program.result, program.operands[op]))
        step = program.step_on(op, operands)
        if isinstance(step, steps.Slice) and len(step.indices) == 1 and given[0]:
            endless = tuple(size.values[0] if size.is_constant else ENDLESS for size in given[0])
            step = program.step_on(op, (Result(endless, operands[0].dtype), *operands[1:]))
        result = program.shape((op, number))
        if isinstance(step, steps.Opaque) and step.kind == "pad":
            # Its widths were tensors, so only their sums are known.
            lengths = zip(operands[0].shape or (), result, strict=False)
            step = steps.Pad(tuple((0, after - before) for before, after in lengths))
        if len(result) != len(program.shape((op, 0))):
            return step, ()
        if type(step) is steps.Rearrange and given[0] and shape:
            # No link follows a size of 1 through a reshape, so this takes the largest run.
            runs = zip(_runs([size.seen for size in given[0]]), _runs(shape), strict=True)
            whole = [(was, now) for was, now in runs if was and prod(was) == prod(now)]
            before, after = max(whole, key=lambda run: prod(run[0]), default=((), ()))
            return step, links_of(step, (before,), after)
        return step, links_of(step, tuple(each.shape or () for each in operands), result)

    def _linked_sizes(
        self, op: int, link: Link, given: tuple[Sizes, ...], runs: int
    ) -> list[AxisSize]:
        operands = self._program.operands[op]
        return [
            given[n][axis]
            if given[n]
            else constant((self._program.shape(operands[n])[axis],) * runs)
            for n, axis in link.operands
        ]

    def _fitted(
        self,
        op: int,
        seen: Sightings,
        given: tuple[Sizes, ...],
        shape: Sequence[Sightings],
        linked: list[AxisSize],
    ) -> AxisSize:
        operands = [size for sizes in given for size in sizes if not size.is_constant]
        sources = [size for size in linked if not size.is_constant]
        if not sources and (equal := [size for size in operands if size.seen == seen]):
            # Nothing tells which of them it is, so it claims the least.
            return min(equal, key=lambda size: size.is_explained)
        node = self._program.nodes[op]
        arguments = decoded(node.args), node.kwargs, self._settings.get(node.module)
        numbers = set(_whole_numbers(arguments))
        gone = (size for size in operands if not any(agree(size.seen, each) for each in shape))
        consumed = sources or list(gone)
        size = self._fitter.explain(seen, SizeSource(sources or operands, consumed, numbers))
        # Small sizes are equal by chance, so a cut must keep all the axes of what it cuts.
        is_chance = max(size.values) < DISTINCT_SIZE and not axes_of(sources) <= size.axes
        return unexplained(seen, sources) if is_chance and kind_of(node.op) == "slice" else size


def _runs(shape: Sequence[Sightings]) -> Iterator[tuple[int, ...]]:
    """A shape in each run, with 0 for the sizes that the run did not have."""
    return (tuple(size or 0 for size in run) for run in zip(*shape, strict=True))


def _is_single(link: Link) -> bool:
    """Whether a link neither splits an axis nor merges several."""
    return len(link.result) == 1 and len(link.operands) == len(dict(link.operands))


def _along(
    step: steps.Step, number: int, link: Link, was: list[AxisSize], seen: Sightings, rank: int
) -> AxisSize | None:
    """The size that a link makes of the sizes `was`, if the step tells."""
    size = None
    if isinstance(step, steps.Join) and link.how == "resized":
        size = joined(was, seen)
    elif link.how != "kept" or isinstance(step, steps.Pad):
        size = derived(step, number, link.operands[0][1] - rank, was[0], seen)
    if size:
        return size if changes(seen) or size.is_open else None
    equal = [size for size in was if size.seen == seen and not size.is_constant]
    if equal and _is_single(link) and (link.how != "resized" or changes(seen)):
        # Axes that meet must be equal, so what holds for one holds for all.
        return max(equal, key=lambda size: size.is_explained)
    hidden = [size for size in was if size.is_hidden]
    is_chosen = isinstance(step, steps.Window | steps.Slice)  # Its size is among its arguments.
    return unexplained(seen, was) if hidden and not (is_chosen and changes(seen)) else None


def _absorbed(
    step: steps.Step, links: Sequence[Link], given: tuple[Sizes, ...], shape: Sequence[Sightings]
) -> dict[int, AxisSize]:
    """The axes of a result into which a hidden size may have gone, where no link follows it."""
    named = {operand for link in links for operand in link.operands}
    before = given[0] if given else ()
    starts = list(accumulate((size.values[0] for size in before), mul, initial=1))
    spans = list(pairwise(accumulate((seen[0] or 0 for seen in shape), mul, initial=1)))
    found: dict[int, AxisSize] = {}
    for axis, size in enumerate(before):
        if not size.is_hidden or (0, axis) in named or step.kind == "slice":
            continue
        if step.kind == "reshape":
            # A size of 1 stays an axis, or else is merged into a neighbour.
            beside = [n for n, (low, high) in enumerate(spans) if low <= starts[axis] <= high]
            found |= dict.fromkeys([n for n in beside if shape[n] == size.seen] or beside, size)
        else:
            found |= {n: size for n, seen in enumerate(shape) if seen == size.seen}
    return found


def _equal_operand(given: tuple[Sizes, ...], seen: Sightings) -> AxisSize:
    """A guess at a size that only the trace had: it is the operands' equal one, if there is one."""
    equal = {_label(size): size for sizes in given for size in sizes if size.seen[0] == seen[0]}
    if len(equal) == 1:
        return next(iter(equal.values()))
    # A size of 1 is a new axis, unless an operand has it.
    is_new = not equal and (seen[0] == 1 or not any(given))
    return constant(seen) if is_new else unexplained(seen, ())


def _label(size: AxisSize) -> str:
    text = str(size.expression) or "0"
    return text if size.is_explained and len(text) <= _LONGEST_LABEL else UNKNOWN_SIZE


def _whole_numbers(value: Any) -> Iterator[int]:
    """The integers anywhere in an operation's arguments, among which is its stride."""
    if type(value) is int:
        yield value
    elif isinstance(value, slice):
        yield from _whole_numbers(value.step)
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _whole_numbers(item)
