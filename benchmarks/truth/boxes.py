"""Checks of what boxes and frames say: names, shapes, counts, settings, parameters and FLOPs."""

import re
from bisect import bisect
from collections.abc import Sequence
from itertools import groupby
from math import prod

from benchmarks.truth.evidence import SHAPE, has_shape, rounds_to
from benchmarks.truth.reading import PanelReading
from benchmarks.truth.settings import layer_settings

_NUMBER = r"([\d,.]+ ?[kMBGTPE]?)"


def check_boxes(reading: PanelReading) -> None:
    for index, box in enumerate(reading.boxes):
        _check_shapes(reading, index)
        _check_pattern(reading, box.remarks, box.repeat, index)
        if box.form == "pill" or not reading.ops(index):
            continue
        _check_costs(reading, index)
        if box.form == "card":
            _check_counts(reading, index)
            _check_settings(reading, index)
            _check_path(reading, index)
    for index in range(len(reading.panel.frames)):
        _check_frame(reading, index)


def _stated_shape(text: str) -> str:
    found = SHAPE.match(re.sub(r"^.*: |^\d+ of ", "", text))
    is_shape = found and re.search(r"\d|×|^scalar$|^[A-Z]$", found[0])
    return (
        found[0] if is_shape and not re.fullmatch(r"(b?float|u?int|complex)\d+", found[0]) else ""
    )


def _check_shapes(reading: PanelReading, index: int) -> None:
    box, evidence = reading.boxes[index], reading.evidence
    if not box.results:
        _check_unchanged(reading, index)
        return
    if box.form == "pill" and not box.nodes:
        inside = {*reading.owner, *reading.hidden}
        entering = [t for node in inside for t in evidence.takes[node] if t[0] not in inside]
        results = [*map(evidence.result, entering)] if box.family == "input" else []
        results = results or evidence.leaving(inside)
    elif box.form in ("pill", "entry") or not reading.ops(index):
        results = evidence.results(box.nodes)
    else:
        results = evidence.leaving(reading.ops(index))
    texts = [text for line in box.results for text in line.split(", ")]
    for shape in filter(None, map(_stated_shape, texts if box.form == "junction" else box.results)):
        holds = any(has_shape(result, shape) for result in results)
        reading.expect(holds, "shape", index, f"no tensor of {shape} leaves it")
    shape = _stated_shape(box.results[0])
    # A stack states the shape after its last member, and any other repeat that of each member.
    is_for_all = "parallel" in reading.words(index) or box.repeat == 1 < reading.copies(box.frame)
    if shape and is_for_all and box.form == "card" and not (box.has_inside and box.title[1:]):
        for member in reading.members(index, reading.kinds(index)[-1]):
            holds = any(has_shape(r, shape) for r in evidence.results(evidence.ops_of[member]))
            reading.expect(holds, "shape", index, f"{member} gives no {shape}")


def _check_unchanged(reading: PanelReading, index: int) -> None:
    """A card that states no shape says that it gives the one that the box before it states."""
    before = [reading.boxes[source] for source in reading.incoming[index] if source < index]
    before = [box for box in before if not box.gives]
    shape = next((_stated_shape(box.results[0]) for box in before if box.results), "")
    frames = (reading.panel.frames[each] for each in reading.frames(reading.boxes[index].frame))
    # A router says in words what it gives, and experts in one batch have no shapes of their own.
    is_plain = reading.boxes[index].form == "card" and reading.boxes[index].heading != "Router"
    if shape and is_plain and not any(frame.is_parallel for frame in frames):
        holds = any(has_shape(r, shape) for r in reading.evidence.leaving(reading.ops(index)))
        reading.expect(holds, "shape", index, f"it states no shape, but gives no {shape}")


def _check_counts(reading: PanelReading, index: int) -> None:
    box, evidence = reading.boxes[index], reading.evidence
    times = box.repeat * reading.times(index)
    for name, text in zip(box.title, reading.kinds(index), strict=True):
        kind, _, inner = text.partition(" ×")
        if kind not in evidence.classes or re.split(r"[:.]", name.symbol)[-1] != kind:
            continue
        stated = times * int(inner or 1)
        count = len(evidence.of_class(reading.calls(index), kind, stated))
        if not count and _lies_in(reading, index, kind):
            # It is the whole model, or a mechanism that has the name of the class around it.
            continue
        if any(reading.panel.frames[f].is_parallel for f in reading.frames(box.frame)):
            # Experts side by side may run as one batch, or only those that were chosen.
            holds = 0 < count <= stated or (count > stated and len(box.title) > 1)
        elif reading.is_occasional(index) and " of every " in box.remarks[0]:
            # The pattern may stop part of the way through.
            holds = abs(count - stated) < int(re.search(r"\d+", box.remarks[0])[0]) * box.repeat
        else:
            # A title of several names says that each of them is in every repeat.
            holds = count == stated if len(box.title) == 1 else count >= stated
        reading.expect(holds, "count", index, f"it holds {count} {kind}, not {stated}")
    for stated, kind in re.findall(r"(\d+) ?× (\w+)", " | ".join([*box.remarks, *box.lines])):
        if kind in evidence.classes and times == 1:
            count = len(evidence.of_class(reading.calls(index), kind, int(stated)))
            reading.expect(count == int(stated), "count", index, f"it holds {count} {kind}")


def _lies_in(reading: PanelReading, index: int, kind: str) -> bool:
    evidence = reading.evidence
    around = ["", *evidence.chain.get(evidence.nodes[reading.ops(index)[0]].call_id, ())]
    return any(evidence.module_of(call).type == kind for call in around if call in evidence.calls)


def _check_pattern(
    reading: PanelReading, lines: Sequence[str], repeat: int, box: int | None
) -> None:
    """The counts in "3 dense, then 58 with experts" must be all the layers that there are."""
    for line in lines:
        if re.match(r"\d+ .*, then \d+ ", line):
            count = sum(int(run.split()[0]) for run in line.split(", then "))
            reading.expect(count == repeat, "count", box, f"{line!r} is said of {repeat}")


def _check_frame(reading: PanelReading, index: int) -> None:
    frame, evidence = reading.panel.frames[index], reading.evidence
    inside = [i for i, box in enumerate(reading.boxes) if index in reading.frames(box.frame)]
    _check_pattern(reading, frame.lines, frame.repeat, None)
    if frame.title not in evidence.classes or not inside:
        return
    ops = {op for box in inside for op in reading.ops(box)}
    calls = evidence.calls_in(ops, reading.hidden)
    # Its boxes may all say that they are in only some repeats of an outer frame.
    direct = [box for box in inside if reading.boxes[box].frame == index]
    stated = reading.copies(index)
    if frame.repeat == 1:
        stated = max(map(reading.times, direct), default=stated)
    # With none, the title is that of a mechanism, which a class happens to have too.
    count = len(evidence.of_class(calls, frame.title, stated))
    why = f"the frame {frame.title} {frame.path} holds {count} of them, not {stated}"
    reading.expect(count in (0, stated), "count", None, why)


def _check_settings(reading: PanelReading, index: int) -> None:
    box, evidence = reading.boxes[index], reading.evidence
    layers = [
        [*map(evidence.module_of, reading.members(index, kind))] for kind in reading.kinds(index)
    ]
    if "adapter" in reading.words(index):
        # The sizes are those of the whole, which the adapter's own layers do not have.
        layers = [
            [max(each, key=lambda m: evidence.count(w.name for w in m.weights))]
            for each in layers
            if each
        ]
    for phrase, holds in layer_settings(box.settings, layers):
        reading.expect(holds, "setting", index, f"not all its layers have {phrase}")
    ops = reading.ops(index)
    taken = [evidence.result(tensor) for op in ops for tensor in evidence.takes[op]]
    if weight := re.match(r"weight (\S+)", box.settings):
        holds = any(has_shape(result, weight[1]) for result in taken)
        reading.expect(holds, "setting", index, f"it takes no tensor of {weight[1]}")
    # Whether these are read rightly off the flow is measured against configs, by another benchmark.
    sizes = {size for result in [*taken, *evidence.results(ops)] for size in result.shape or ()}
    sizes |= {evidence.module_of(call).facts.get("heads") for call in reading.calls(index)}
    for count, what in re.findall(r"(\d+) ((?:KV )?heads?)\b", reading.words(index)):
        # Heads may share an axis with the batch, or with the size of a head.
        holds = any(size and size % int(count) == 0 for size in sizes)
        reading.expect(holds, "setting", index, f"no axis in it can hold {count} {what}")


def _named_modules(reading: PanelReading, index: int) -> list[str]:
    """The calls in a box whose path ends as the box's does."""
    path, evidence = reading.boxes[index].path.lstrip("…"), reading.evidence
    calls = [c for c in reading.calls(index) if f".{evidence.calls[c].module}".endswith(f".{path}")]
    return evidence.outermost(calls) if path else []


def _check_path(reading: PanelReading, index: int) -> None:
    """One module's name must not stand beside the shape or the count of others."""
    box, evidence = reading.boxes[index], reading.evidence
    named = _named_modules(reading, index)
    if not named:
        return
    own = {op for call in named for op in evidence.ops_of[call]}
    others = [op for op in reading.ops(index) if op not in own]
    # A norm or an activation may be fused to the named layer, but nothing else with a cost.
    costly = [evidence.nodes[op].module for op in others if evidence.nodes[op].flops]
    reading.expect(not costly, "name", index, f"it also holds {costly[:2]}")
    if shape := _stated_shape(box.results[0]) if box.results and others else "":
        # A fused norm may see the same tensor with its axes in another order.
        sizes = {prod(r.shape or ()) for r in evidence.results(others) if has_shape(r, shape)}
        holds = any(
            has_shape(r, shape) or prod(r.shape or ()) in sizes for r in evidence.results(own)
        )
        reading.expect(holds, "name", index, f"{shape} is the shape of another layer")


def _repeats(reading: PanelReading, index: int) -> list[list[str]]:
    """A box's operations, parted by the repeat of its frames in which they ran."""
    ops, order = reading.ops(index), reading.evidence.order
    frames = [f for f in reading.frames(reading.boxes[index].frame) if reading.copies(f) > 1]
    if not frames:
        return [ops]
    # A repeat ends where another box runs, or where the next of its outermost calls begins.
    others = sorted(order[node] for node, box in reading.owner.items() if box != index)
    runs = [list(run) for _, run in groupby(ops, lambda op: bisect(others, order[op]))]
    calls = reading.evidence.outermost(reading.calls(index))
    size = len(ops) // max(1, round(reading.times(index)))
    even = [ops[start : start + size] for start in range(0, len(ops), max(1, size))]
    return [*runs, *even, *(reading.evidence.ops_of[call] for call in calls)]


def _check_costs(reading: PanelReading, index: int) -> None:
    box, evidence = reading.boxes[index], reading.evidence
    ops = reading.ops(index)
    # In a counted frame, a number is for one repeat unless it says "in all".
    repeats = _repeats(reading, index)
    for line in [*(text for text, _ in box.details), *box.tooltip]:
        readings = [ops] if line.endswith(" in all") else repeats
        if stated := re.match(rf"{_NUMBER} parameters?\b", line):
            counts = [evidence.count(evidence.read_by(each, reading.hidden)) for each in readings]
            # The complete graph counts a weight at the node that reads it first.
            counts += [evidence.count(evidence.read_by(ops))] * (box.form == "entry")
            # A weight may also be prepared outside the panel, where this cannot see what is hidden.
            holds = any(rounds_to(stated[1], count) for count in counts) or any(
                rounds_to(stated[1], evidence.count(evidence.read_by(each, reading.preparation)))
                for each in readings
            )
            reading.expect(holds, "parameters", index, f"it reads {counts[0]:,}, not {stated[1]}")
        elif stated := re.match(rf"FLOPs: {_NUMBER}(?<! )", line):
            is_per_sample = "per sample" in line
            costs = [
                evidence.sample_flops(each) if is_per_sample else (evidence.flops(each),)
                for each in readings
            ]
            holds = any(rounds_to(stated[1], *cost) for cost in costs)
            holds = holds and (is_per_sample or "B" not in evidence.graph.dims)
            reading.expect(holds, "flops", index, f"it costs {costs[0][0]:,.0f}, not {line!r}")
