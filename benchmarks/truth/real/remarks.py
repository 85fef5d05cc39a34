"""Checks of what a figure remarks on its boxes: shared weights, and a block that downsamples."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import torch

from benchmarks.truth.reading import PanelReading
from benchmarks.truth.real.recording import Part, RealRun, require
from benchmarks.truth.sharing import boxes_named


def remarks(run: RealRun, reading: PanelReading) -> Iterator[tuple[str, str, partial[bool]]]:
    """The kind and the words of each remark in a panel, with its check."""
    for index in range(len(reading.boxes)):
        words = reading.words(index)
        if "first downsamples" in words:
            yield "downsamples", words, partial(_first_downsamples, run, reading, index)
        if re.search(r"same weights|(all|some) share ", words):
            yield "sharing", words, partial(_reads_again, run, reading, index, "same" in words)
        if "shared weights" in words:
            others = set(range(len(reading.boxes))) - {index}
            yield "sharing", words, partial(_share, run, reading, [{index}, others])
    for note in reading.panel.notes:
        if found := re.fullmatch(r"(.+) share weights(?:: .+)?\.", note):
            yield "sharing", note, partial(_share, run, reading, boxes_named(reading, found[1]))


def _elements(
    run: RealRun, reading: PanelReading, boxes: Iterable[int]
) -> Counter[tuple[int, int]]:
    """How often some boxes compute with sampled elements of the parameters, by place in memory."""
    storages = {weight.untyped_storage().data_ptr() for weight in run.model.parameters()}
    found: Counter[tuple[int, int]] = Counter()
    for op in (reading.evidence.order[op] for box in boxes for op in reading.ops(box)):
        require(op in run.call_of, "the real run made other calls")
        call = run.call_of[op]
        viewed = {result.untyped_storage().data_ptr() for result in call.results}
        for operand in call.operands:
            if (storage := operand.untyped_storage().data_ptr()) in storages - viewed:
                places = torch.arange(operand.untyped_storage().nbytes() // operand.element_size())
                used = places.as_strided(operand.shape, operand.stride(), operand.storage_offset())
                found.update((storage, at) for at in set(used[used % 97 == 0].tolist()))
    require(found, "it takes its weights by way of other operations")
    return found


def _share(run: RealRun, reading: PanelReading, groups: list[set[int]]) -> bool:
    return bool(set.intersection(*(set(_elements(run, reading, boxes)) for boxes in groups)))


def _reads_again(run: RealRun, reading: PanelReading, index: int, is_all: bool) -> bool:
    uses = _elements(run, reading, [index]).values()
    return (min(uses) if is_all else max(uses)) > 1


def _first_downsamples(run: RealRun, reading: PanelReading, index: int) -> bool:
    """The first member gives fewer positions than it takes, on each axis of space."""
    members = reading.evidence.outermost(reading.calls(index))
    require(len(members) == reading.boxes[index].repeat > 1, "its members are no modules")

    def shrinks(member: str) -> bool:
        part = Part(run, map(reading.evidence.order.get, reading.evidence.ops_of[member]))
        require(part.x.ndim == part.y.ndim, "its result has another layout")
        smaller = sum(b < a for a, b in zip(part.x.shape, part.y.shape, strict=True))
        return smaller >= min(2, part.x.ndim - 2)

    return shrinks(members[0]) and not shrinks(members[1])
