"""Checks of every remark and note that says that weights are shared."""

import re
from collections import Counter

from benchmarks.truth.reading import PanelReading


def check_sharing(reading: PanelReading) -> None:
    users = Counter(name for names in reading.parameters for name in names)
    for index, box in enumerate(reading.boxes):
        words = " | ".join([*box.remarks, *box.lines])
        if "shared weights" in words:
            holds = any(users[name] > 1 for name in reading.parameters[index])
            reading.expect(holds, "sharing", index, "no other box reads any of its parameters")
        if "same weights" in words:
            _check_same(reading, reading.ops(index), box.repeat, index)
        if shared := re.search(r"(?:all|some) share ([^|]+)", words):
            uses = _uses(reading, reading.ops(index))
            holds = _names_some(reading, shared[1], {name for name in uses if uses[name] > 1})
            reading.expect(holds, "sharing", index, f"{shared[1]} is not read more than once")
    for index, frame in enumerate(reading.panel.frames):
        if "same weights" in " ".join([frame.title, *frame.lines]):
            inside = (
                i for i, box in enumerate(reading.boxes) if index in reading.frames(box.frame)
            )
            _check_same(reading, [op for i in inside for op in reading.ops(i)], frame.repeat, None)
    for note in reading.panel.notes:
        _check_note(reading, note, users)


def _uses(reading: PanelReading, ops: list[str]) -> Counter[str]:
    """How often `ops` read each parameter. One that they prepare counts where it meets data."""
    preparing = reading.evidence.preparation
    users = [op for op in ops if op not in preparing] or ops
    through = (reading.preparation | preparing.intersection(ops)).difference(users)
    return Counter(name for op in users for name in reading.evidence.read_by([op], through))


def _check_same(reading: PanelReading, ops: list[str], repeat: int, box: int | None) -> None:
    uses = _uses(reading, ops)
    holds = uses and min(uses.values()) >= max(2, repeat)
    reading.expect(holds, "sharing", box, "its repeats do not all read the same parameters")


def _listed(text: str) -> list[str]:
    words = re.split(r", | and ", text.strip())
    return [word.strip("…") for word in words if not re.fullmatch(r"\d+ more", word)]


def _names_some(reading: PanelReading, text: str, shared: set[str]) -> bool:
    """Whether every weight that `text` lists is among `shared`. "head.*" is all of a module's."""
    for word in _listed(text):
        if word.endswith(".*"):
            paths = [path for path in reading.evidence.modules if path.endswith(word[:-2])]
            if not any(set() < reading.evidence.held(path) <= shared for path in paths):
                return False
        elif not any(word in name for name in shared):
            return False
    return True


def _check_note(reading: PanelReading, note: str, users: Counter[str]) -> None:
    shared = {name for name, count in users.items() if count > 1}
    if found := re.fullmatch(r"(.+) share weights(?:: (.+))?\.", note):
        common = shared
        for boxes in boxes_named(reading, found[1]):
            common = common & set().union(*(reading.parameters[index] for index in boxes))
        holds = common and found[2] and _names_some(reading, found[2], common)
    elif found := re.fullmatch(r"(.+) (?:is|are) used in (\d+) places\.", note):
        holds = _names_some(reading, found[1], {n for n in users if users[n] == int(found[2])})
    elif found := re.fullmatch(r"Other boxes share (.+)\.", note):
        holds = _names_some(reading, found[1], shared)
    elif found := re.fullmatch(r"(.+?) (?:runs|each run) more than once, with the same.*", note):
        holds = all(
            sum(
                _may_be(box.path or box.id, word) and bool(names & shared)
                for box, names in zip(reading.boxes, reading.parameters, strict=True)
            )
            > 1
            for word in _listed(found[1])
        )
    else:
        return
    reading.expect(holds, "sharing", None, f"{note!r} is not so, or names no weight")


def boxes_named(reading: PanelReading, text: str) -> list[set[int]]:
    """For each name that a note lists, the boxes that it may mean."""
    return [
        {index for index, box in enumerate(reading.boxes) if _may_be(box.path or box.id, word)}
        for word in _listed(text)
    ]


def _may_be(path: str, word: str) -> bool:
    """Whether a note's `word` names a box. Either may leave out the start of the path."""
    path = path.lstrip("…")
    return bool(path) and (word in path or word.endswith(path))
