"""Checks of flow: arrows, what a box spans, and what is hidden between boxes."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from math import prod

from benchmarks.truth.evidence import Tensor
from benchmarks.truth.reading import PanelReading


def check_flow(reading: PanelReading) -> None:
    counts = Counter([*reading.panel.hidden, *(n for box in reading.boxes for n in box.nodes)])
    twice = [node for node, count in counts.items() if count > 1]
    reading.expect(not twice, "coverage", None, f"{twice[:3]} are in several places")
    _check_arrows(reading)
    if any(box.form == "entry" for box in reading.boxes):
        return
    for index in range(len(reading.boxes)):
        _check_taps(reading, index)
        _check_source(reading, index)
        _check_operands(reading, index)
    _check_hidden(reading)
    _check_pieces(reading)
    _check_torch_layers(reading)


def _check_arrows(reading: PanelReading) -> None:
    boxes, flows = reading.boxes, reading.flows
    drawn = set()
    for arrow in reading.panel.arrows:
        source, target = ends = arrow.source, arrow.target
        drawn.add(ends)
        if not (boxes[source].nodes and boxes[target].nodes):
            holds = _crosses_border(reading, source, target)
        elif boxes[source].settings.startswith("learned") and not reading.ops(source):
            holds = (
                reading.evidence.nodes[boxes[source].nodes[0]].name in reading.parameters[target]
            )
        elif source == target:
            holds = _feeds_its_next_step(reading, source)
        elif arrow.kind == "value":
            readers = reading.evidence.value_readers
            holds = any(reading.held[target].intersection(readers[n]) for n in boxes[source].nodes)
        else:
            holds = ends in flows or any((s, target) in flows for s in _before(reading, source))
        reading.expect(holds, "arrow", target, f"nothing flows from [{reading.words(source)}]")
        if source > target and boxes[source].form != "entry":
            why = f"data leaves it for [{reading.words(source)}] and comes back"
            reading.expect(_repeated_together(reading, source, target), "span", target, why)
    for source, target in sorted(flows):
        starts = [source, *(box for box in range(len(boxes)) if source in _before(reading, box))]
        is_stated = any((s, target) in drawn or _is_next_repeat(reading, s, target) for s in starts)
        # A router's box says that it chooses among the experts, so its choice needs no arrow.
        is_choice = boxes[source].heading == "Router" and not reading.sends(
            source, target, lambda result: "float" in (result.dtype or "")
        )
        reading.expect(
            is_stated or is_choice, "path", target, f"no arrow from [{reading.words(source)}]"
        )


def _before(reading: PanelReading, index: int) -> list[int]:
    """The one source of a box that only some repeats have. The others hand its result on."""
    sources = reading.incoming.get(index, [])
    return sources if len(sources) == 1 and reading.is_occasional(index) else []


def _feeds_its_next_step(reading: PanelReading, index: int) -> bool:
    """Whether a box reads what it made before some other box ran."""
    evidence, ops = reading.evidence, reading.ops(index)
    others = sorted(evidence.order[node] for node, box in reading.owner.items() if box != index)
    is_alone = sum(box.frame == reading.boxes[index].frame for box in reading.boxes) == 1
    for op in ops:
        todo = [op]
        for node in todo:
            for reader, _ in evidence.feeds[node]:
                places = (bisect(others, evidence.order[each]) for each in (op, reader))
                is_later = len(set(places)) > 1
                if reader in reading.held[index] and (is_later or is_alone):
                    return True
                if reader in reading.hidden and reader not in todo:
                    todo.append(reader)
    return False


def _crosses_border(reading: PanelReading, source: int, target: int) -> bool:
    """Whether data crosses the border of a block's panel where an arrow at a pill says so."""
    evidence = reading.evidence
    box, links = (target, evidence.takes) if reading.held[target] else (source, evidence.feeds)
    todo = list(reading.held[box])
    seen = set(todo)
    for node in todo:
        for other, _ in links[node]:
            if other in reading.hidden and other not in seen:
                seen.add(other)
                todo.append(other)
            elif other not in seen and other not in reading.owner and not evidence.is_weight(other):
                return True
    # A block may hand a tensor straight through, or return one that nothing reads.
    return not todo or (box == source and any(not evidence.feeds[node] for node in todo))


def _repeated_together(reading: PanelReading, one: int, other: int) -> list[int]:
    """The counted frames around both of two boxes."""
    first, second = (reading.frames(reading.boxes[box].frame) for box in (one, other))
    return [f for f in first if f in second and reading.panel.frames[f].repeat > 1]


def _is_next_repeat(reading: PanelReading, source: int, target: int) -> bool:
    """Whether a counted frame states a flow: what leaves one repeat enters the next."""
    for frame in _repeated_together(reading, source, target):
        inside = {i for i, box in enumerate(reading.boxes) if frame in reading.frames(box.frame)}
        is_entry = not inside.issuperset(reading.incoming[target])
        is_exit = any(a.source == source and a.target not in inside for a in reading.panel.arrows)
        if is_entry and is_exit and not reading.panel.frames[frame].is_parallel:
            return True
    return False


def _check_taps(reading: PanelReading, index: int) -> None:
    """Nothing outside may read from the middle of a stack, or of layers fused in one box."""
    box, evidence = reading.boxes[index], reading.evidence
    if box.form != "card" or reading.copies(box.frame) > 1:
        return
    members = reading.members(index, reading.kinds(index)[0])
    if box.repeat > 1 and len(box.title) == 1 and len(members) == box.repeat:
        held = reading.held[index]
        exits = [
            reading.readers(held.intersection(evidence.ops_of[m])) - {index} for m in members[:-1]
        ]
        is_even = all(each == exits[0] for each in exits)
        # A stack whose members each take two earlier results may say that it gives two.
        gives_two = re.match(r"2 of |.* and 1 more", "".join(box.results[:1]))
        is_even = is_even or (gives_two and not any(exits[:-1]))
        reading.expect(is_even, "span", index, "only some members feed a box outside")
    elif members and not box.has_inside and len(reading.ops(index)) == len(box.title) > box.repeat:
        taps = reading.readers(set(reading.ops(index)[:-1])) - {index}
        reading.expect(not taps, "span", index, "another box reads from between its layers")


def _check_source(reading: PanelReading, index: int) -> None:
    """A box that no arrow reaches must say where its data comes from."""
    box, nodes = reading.boxes[index], reading.evidence.nodes
    if box.family == "input" or reading.incoming[index] or box.alert:
        return
    ops = reading.ops(index)
    if box.settings.startswith("learned"):
        is_learned = all(node not in reading.evidence.reached for node in box.nodes)
        reading.expect(is_learned, "source", index, "an input reaches it")
        return
    # A box with no operand but its own weights makes its data itself.
    held = reading.parameters[index]
    taken = [s for op in ops for s, _ in reading.evidence.takes[op] if s not in reading.held[index]]
    is_maker = ops and all(nodes[source].name in held for source in taken)
    is_named = box.form == "junction" or (ops and not reading.calls(index) and box.path)
    says = re.search(r"\bfrom | = |\| r?sample$", reading.words(index))
    reading.expect(
        says or is_maker or is_named, "source", index, "no arrow or word gives its source"
    )


def _check_operands(reading: PanelReading, index: int) -> None:
    """A junction must name what it takes besides its arrows, as it takes it."""
    box, evidence = reading.boxes[index], reading.evidence
    if box.form != "junction" or evidence.graph.tracer == "autograd":
        return
    words = reading.words(index)
    op = reading.ops(index)[0]
    if len(reading.incoming[index]) == 1 and len(evidence.takes[op]) > 1 and words in "+−×÷":
        (source,) = reading.incoming[index]
        is_one = len(reading.ops(source)) == 1 or len(set(evidence.takes[op])) == 1
        reading.expect(not is_one, "operand", index, "it has one arrow and names no other operand")
    for source, _ in evidence.takes[op]:
        if source in evidence.reached or not evidence.read_by([source], reading.hidden):
            continue
        while source in reading.hidden and evidence.hands_on(source) and evidence.takes[source]:
            source = evidence.takes[source][0][0]
        if source in reading.hidden:
            beside = words.replace(box.heading, "", 1) if len(box.heading) == 1 else words
            is_formula = re.search(r"[(\[²@+−×÷]", beside)
            why = f"its operand is computed by {evidence.name(source)}"
            reading.expect(is_formula, "operand", index, why)


def _check_hidden(reading: PanelReading) -> None:
    """Between two boxes, a hidden operation may compute masks and indices, but never features."""
    evidence = reading.evidence
    real: set[str] = set()
    whole: set[str] = set()
    for node in sorted([*reading.owner, *reading.hidden], key=evidence.order.get):
        outputs, name = evidence.nodes[node].outputs, evidence.nodes[node].name
        dtype = (outputs[0].dtype if outputs else "") or ""
        sources = {source for source, _ in evidence.takes[node]}
        if node in reading.owner:
            if evidence.nodes[node].kind != "input" or not re.search("mask|position", name):
                is_data = node in evidence.reached and dtype not in ("", "bool")
                if is_data and reading.boxes[reading.owner[node]].family not in ("block",):
                    (real if "float" in dtype else whole).add(node)
            continue
        # Some operations give real numbers and indices both.
        reals = {
            t[0] for t in evidence.takes[node] if "int" not in (evidence.result(t).dtype or "")
        }
        takes_real, takes_whole = (
            bool(reals & real),
            not (sources.isdisjoint(whole) and sources.isdisjoint(real)),
        )
        if not (takes_real or takes_whole):
            continue
        if evidence.hands_on(node):
            (real if takes_real else whole).add(node)
            reading.expect(True, "hidden", None, "")
        elif takes_real or "float" in dtype or evidence.name(node) == "one_hot":
            why = f"{evidence.name(node)} in {evidence.nodes[node].module!r} changes the data"
            is_read = reading.readers({node}) and dtype
            reading.expect(not is_read, "hidden", None, why)
        elif dtype != "bool":
            whole.add(node)


def _check_pieces(reading: PanelReading) -> None:
    """Boxes whose arrows start at one tensor must not read different slices of it."""
    evidence = reading.evidence
    pieces: dict[Tensor, dict[int, set[tuple[object, ...]]]] = defaultdict(dict)
    for op, box in reading.owner.items():
        for tensor in evidence.takes[op]:
            cuts: list[object] = []
            while tensor[0] in reading.hidden and evidence.hands_on(tensor[0]):
                if len(taken := evidence.takes[tensor[0]]) != 1:
                    break
                sizes = [prod(evidence.result(t).shape or ()) for t in (tensor, taken[0])]
                if sizes[0] < sizes[1]:
                    cuts.append((evidence.nodes[tensor[0]].arguments, tensor[1]))
                tensor = taken[0]
            is_data = "float" in (evidence.result(tensor).dtype or "")
            if (
                is_data
                and tensor[0] in evidence.reached
                and reading.owner.get(tensor[0], box) != box
            ):
                # The members of one box are branches too.
                branch = op if reading.boxes[box].repeat > 1 else box
                pieces[tensor].setdefault(branch, set()).add(tuple(cuts))
    for tensor, taken in pieces.items():
        if len(taken) > 1 and "mask" not in evidence.nodes[tensor[0]].name:
            is_same = len({frozenset(cuts) for cuts in taken.values()}) == 1
            why = "its readers get different slices of it"
            reading.expect(is_same, "hidden", reading.owner[tensor[0]], why)


def _check_torch_layers(reading: PanelReading) -> None:
    """A layer of torch.nn with no layers inside it is one box."""
    evidence = reading.evidence
    boxes: dict[str, set[int]] = defaultdict(set)
    for op, box in reading.owner.items():
        if evidence.nodes[op].kind == "op" and evidence.nodes[op].call_id in evidence.calls:
            boxes[evidence.nodes[op].call_id].add(box)
    for call, found in boxes.items():
        module = evidence.module_of(call)
        is_leaf = all(evidence.nodes[op].call_id == call for op in evidence.ops_of[call])
        is_subject = all(evidence.nodes[op].call_id == call for op in reading.owner)
        # A frame with its name shows that it was opened on request.
        is_subject |= any(frame.title == module.type for frame in reading.panel.frames)
        if call and is_leaf and module.symbol.startswith("torch.nn.modules") and not is_subject:
            why = f"the {module.type} {module.path} is in {len(found)} boxes"
            reading.expect(len(found) == 1, "layer", None, why)
