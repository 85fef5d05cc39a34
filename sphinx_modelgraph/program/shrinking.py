"""Making a region small enough to evaluate, without changing what it computes.

A norm on 8×4096×512 numbers does the same to each of its 8×4096 rows, so 2×2 rows show all that
it does. Only such axes are cut short, along which no element meets another.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import prod

from sphinx_modelgraph.program.evaluation import Instruction, Known, Region, RegionInput
from sphinx_modelgraph.program.links import links_of
from sphinx_modelgraph.program.steps import Create, Rearrange, Reduce, Repeat, Step

#: An instruction, the number of one of its results, and an axis of that.
_Axis = tuple[int, int, int]
_SUMMED_SIZE = 5


def shrunk(
    region: Region,
    keep: tuple[tuple[int, int], ...] = (),
    shrinks_sums: bool = False,
    kept_size: int = 2,
) -> Region:
    """The region on small tensors. The axes `keep`, each as (input, axis), keep their size.

    Other axes along which it only repeats itself get the size `kept_size`.
    With `shrinks_sums`, the axes that are summed over are cut short too. Regions with weight
    matrices need that, but a constant that stands for the size of such an axis is then wrong.
    """
    axes = _Axes(region)
    for at, instruction in enumerate(region.instructions):
        axes.follow(at, instruction, shrinks_sums)
        if isinstance(step := instruction.step, RegionInput):
            rank = len(instruction.shapes[0])
            axes.fixed += [(at, 0, axis % rank) for number, axis in keep if number == step.number]
    axes.settle()

    def resized(at: int, instruction: Instruction) -> Instruction:
        shapes = tuple(
            tuple(axes.new_size((at, number, axis), kept_size) for axis in range(len(shape)))
            for number, shape in enumerate(instruction.shapes)
        )
        return instruction._replace(shapes=shapes)

    return Region(tuple(resized(*each) for each in enumerate(region.instructions)), region.results)


class _Axes:
    """Sorts the axes of a region into sets that must have the same size."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._leaders: dict[_Axis, _Axis] = {}
        #: Each axis that a reshape splits or merges, with its parts.
        self._splits: list[tuple[_Axis, list[_Axis]]] = []
        self._parts: dict[_Axis, list[_Axis]] = {}
        self._summed: list[_Axis] = []
        self._sizes: dict[_Axis, int] = {}
        self.fixed: list[_Axis] = []

    def _size(self, axis: _Axis) -> int:
        return self._region.shape(axis[:2])[axis[2]]

    def _leader(self, axis: _Axis) -> _Axis:
        while axis in self._leaders:
            axis = self._leaders[axis]
        return axis

    def _unite(self, axes: list[_Axis]) -> None:
        leaders = sorted(set(map(self._leader, axes)))
        self._leaders.update(dict.fromkeys(leaders[1:], leaders[0] if leaders else (0, 0, 0)))

    def follow(self, at: int, instruction: Instruction, shrinks_sums: bool) -> None:
        """Take note of what one instruction does to its axes."""
        step, operands, shapes, _ = instruction
        given = tuple(map(self._region.shape, operands))
        free: set[tuple[int, int]] = set()
        free_results: set[int] = set()
        for how, was, now in links_of(step, given, shapes[0]) if shapes else ():
            is_sum = how == "summed" or (how == "mixed" and _is_softmax(step))
            if how != "kept" and not (shrinks_sums and is_sum):
                continue
            before = [(*place, axis) for n, axis in was if (place := operands[n])]
            after = [(at, number, axis) for number in range(len(shapes)) for axis in now]
            merges = type(step) is Rearrange and len(was) > 1
            if merges and len(now) > 1:
                continue
            if merges or len(now) > 1:
                self._splits.append((after[0], before) if merges else (before[0], after))
            else:
                self._unite(before + after)
            self._summed += before if is_sum else []
            free.update(was)
            free_results.update(now)
        for number, place in enumerate(operands):
            axes = range(len(given[number]))
            self.fixed += [(*place, n) for n in axes if place and (number, n) not in free]
        for number, shape in enumerate(shapes):
            for axis in set(range(len(shape))) - free_results:
                if not _takes_any_size(step, given, axis - len(shape)):
                    self.fixed.append((at, number, axis))

    def settle(self) -> None:
        """Make the splits agree with each other, and decide the size of every unsplit axis."""
        by_size: dict[int, list[tuple[_Axis, list[_Axis]]]] = defaultdict(list)
        for whole, parts in self._splits:
            by_size[self._size(whole)].append((whole, parts))
        # The large come first, since what is found of their parts bears on the splits of those.
        for size in sorted(by_size, reverse=True):
            for whole, parts in by_size[size]:
                other = self._parts.setdefault(self._leader(whole), parts)
                if [*map(self._size, other)] == [*map(self._size, parts)]:
                    for pair in zip(other, parts, strict=True):
                        self._unite(list(pair))
                else:
                    self.fixed += [whole, *parts]
        self._sizes = {part: _SUMMED_SIZE for axis in self._summed for part in self._atoms(axis)}
        self._sizes |= {part: self._size(part) for axis in self.fixed for part in self._atoms(axis)}

    def _atoms(self, axis: _Axis) -> Iterator[_Axis]:
        leader = self._leader(axis)
        if leader not in self._parts:
            yield leader
        for part in self._parts.get(leader, ()):
            yield from self._atoms(part)

    def new_size(self, axis: _Axis, kept_size: int) -> int:
        """The size of an axis in the small region."""
        atoms = self._atoms(axis)
        return prod(min(self._size(atom), self._sizes.get(atom, kept_size)) for atom in atoms)


def _is_softmax(step: Step) -> bool:
    return isinstance(step, Reduce) and step.functions[0].endswith("softmax")


def _takes_any_size(step: Step, given: tuple[tuple[int, ...], ...], from_end: int) -> bool:
    """Whether a step would fill an axis of its result whatever its size."""
    if isinstance(step, Repeat):
        return len(given[0]) < -from_end or given[0][from_end] == 1
    if isinstance(step, Known):
        return step.values.strides[from_end] == 0
    return isinstance(step, RegionInput) or (
        isinstance(step, Create) and step.function in ("full", "empty")
    )
