"""How the mechanisms of two runs differ, in the words of their boxes: "32 → 8 KV heads"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sphinx_modelgraph.analysis.facts import module_of
from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.diff.changes import Change
from sphinx_modelgraph.view.diff.pairing import NEW, OLD, Pairing, Part, paired_names

_NUMBER = re.compile(r"(\d+(?:[.×→]\d+)*)")


def mechanism_changes(
    contexts: Sequence[ViewContext], pairings: Iterable[Pairing]
) -> Iterator[Change]:
    """A change for each mechanism of these modules that computes something else now."""
    held: list[dict[str, list[Mechanism]]] = [defaultdict(list), defaultdict(list)]
    for side, context in enumerate(contexts):
        for mechanism in context.mechanisms:
            if mechanism.facts is not None:
                held[side][module_of(context.flow, mechanism)].append(mechanism)

    def within(part: Part | None, side: int) -> list[Mechanism]:
        found = held[side].get(part.path, ()) if part else ()
        return [each for each in found if part and part.ops[0] <= each.ops[-1] <= part.ops[-1]]

    for pairing in pairings:
        before, after = within(pairing.old, OLD), within(pairing.new, NEW)
        # That a mechanism was not found does not show that it is absent, so only pairs are told.
        for was, now in paired_names([m.kind for m in before], [m.kind for m in after]).items():
            if words := list(dict.fromkeys(filter(None, _words(before[was], after[now])))):
                ops = before[was].ops, after[now].ops
                yield Change("computes", pairing.part.path, ", ".join(words), words, pairing, ops)


def _words(old: Mechanism, new: Mechanism) -> Iterator[str]:
    if old.title != new.title:
        yield f"{old.title} → {new.title}"
    if old.kind != new.kind:
        return
    before, after = _phrases(old), _phrases(new)
    gone = [phrase for phrase in before if phrase not in after]
    # A box leaves out what is usual, such as that there are as many KV heads as heads.
    facts = [(str(was), str((new.facts or {}).get(key))) for key, was in (old.facts or {}).items()]
    numbers = [pair for pair in facts if len(set(pair)) > 1 and all(map(_NUMBER.fullmatch, pair))]
    come = [phrase for phrase in after if phrase not in before]
    for phrase in list(come):
        if like := next((each for each in gone if _begin_alike(each, phrase)), ""):
            gone.remove(like)
            come.remove(phrase)
            yield _joined(like, phrase)
    if gone == [old.settings] and come == [new.settings]:
        yield f"{old.settings} → {new.settings}"
        return
    yield from (_with_both(phrase, numbers, NEW) or f"now {phrase}" for phrase in come)
    yield from (_with_both(phrase, numbers, OLD) or f"no longer {phrase}" for phrase in gone)


def _begin_alike(*phrases: str) -> bool:
    """Whether two phrases tell the same count, as "32 heads" and "16 heads of 128" do."""
    shorter, longer = sorted((_NUMBER.sub("#", phrase) for phrase in phrases), key=len)
    return "#" in shorter and (shorter == longer or longer.startswith(f"{shorter} of "))


def _joined(before: str, after: str) -> str:
    """ "32 → 16 heads" for two such phrases; "" if what both tell is the same."""
    pairs = list(zip(*(_NUMBER.split(p) for p in (before, after)), strict=False))
    differing = sum(was != now for was, now in pairs[1::2])
    if not differing:
        return ""
    if differing > 1 or "→" in before:
        return f"{before}, now {after}"
    # Words and numbers take turns. Of two wordings, the shorter is true of both.
    return "".join(
        f"{was} → {now}" if place % 2 and was != now else min(was, now, key=len)
        for place, (was, now) in enumerate(pairs)
    )


def _phrases(mechanism: Mechanism) -> list[str]:
    lines = (mechanism.settings, *mechanism.lines)
    return [phrase for line in lines for phrase in line.split(", ") if phrase]


def _with_both(phrase: str, numbers: Sequence[tuple[str, str]], side: int) -> str:
    """One run's phrase with the other run's value beside its number; "" if no fact has that."""
    stated = _NUMBER.findall(phrase)
    pairs = {pair for pair in numbers if stated == [pair[side]]}
    return _NUMBER.sub(" → ".join(pairs.pop()), phrase) if len(pairs) == 1 else ""
