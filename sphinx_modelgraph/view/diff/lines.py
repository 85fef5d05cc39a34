"""What changed in a box or a frame of a merged figure, in a few short lines."""

import re
from collections.abc import Iterator, Sequence

from sphinx_modelgraph.graph.changes import Change, path_pattern, settings_of_label, weights_change
from sphinx_modelgraph.graph.pairing import Pairing
from sphinx_modelgraph.graph.parts import Part
from sphinx_modelgraph.view.diff.findings import NEW, OLD, Findings
from sphinx_modelgraph.view.diff.plan import CONTAINERS, DiffPiece
from sphinx_modelgraph.view.simplify.paths import relative_path
from sphinx_modelgraph.view.wording.text import listed, short_path

SIGNS = {"added": "+ ", "removed": "− ", "changed": "~ "}
#: The most lines in one box.
MOST_LINES = 5
# The settings that torch.nn's layers print without a name, in their order.
_POSITIONAL = (
    "in_channels",
    "out_channels",
    "num_embeddings",
    "embedding_dim",
    "input_size",
    "hidden_size",
    "num_features",
    "normalized_shape",
)


class ChangeLines:
    """Puts the marked changes of `findings` into words."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def of_box(self, piece: DiffPiece) -> list[str]:
        """What changed in a box: its mechanisms, what was added or removed, and then settings."""
        findings = self._findings
        lines: list[str] = []
        places: dict[tuple[str, str], list[str]] = {}
        for first, *_ in piece.members:
            outer = first.part.path if piece.is_repeat else ""
            lines += self.of_part(first) if piece.is_repeat else ()
            is_told = piece.is_repeat and not findings.has_marks_inside(first)
            is_told = is_told and bool(findings.own.get(first))
            for pairing in list(first.walk())[piece.is_repeat :] if not is_told else ():
                lines += findings.mechanisms.get(pairing, ())
                for change in findings.own.get(pairing, ()):
                    place = change.path if change.kind == "recounted" else pairing.part.path
                    for key in self._inner_words(change, pairing):
                        places.setdefault(key, []).append(relative_path(place, outer))
        is_crowded = len(set(lines)) + len(places) > MOST_LINES
        for (sign, text), paths in sorted(places.items(), key=lambda place: not place[0][0]):
            if sign:
                lines.append(f"{sign}{text} ({_places(paths)})" if any(paths) else sign + text)
            elif is_crowded and len(set(paths)) > 1 and "×" not in text:
                lines.append(f"{text} in {len(set(paths))} layers")
            else:
                lines.append(f"{_places(paths)}: {text}" if any(paths) else text)
        return lines

    def _inner_words(self, change: Change, pairing: Pairing) -> list[tuple[str, str]]:
        """A change deep in a box, each line with its sign if a part came or went."""
        if change.kind in ("added", "removed"):
            return [(SIGNS[change.kind], pairing.part.type)]
        texts = [change.text] if change.kind == "recounted" else self._told(change, is_inner=True)
        return [("", text) for text in texts]

    def of_part(self, pairing: Pairing) -> Iterator[str]:
        """What changed about a part itself, without what is inside it."""
        yield from self._findings.mechanisms.get(pairing, ())
        for change in self._findings.own.get(pairing, ()):
            if change.kind in ("changed", "renamed", "rewired"):
                yield from self._told(change)

    def _told(self, change: Change, is_inner: bool = False) -> list[str]:
        """A change to one part, in short lines. Its own box has the class in the title."""
        pairing = change.pairings[0]
        old, new = pairing.old, pairing.part
        assert old
        if change.kind == "rewired":
            return ["rewired"]
        if change.kind == "renamed":
            outer = pairing.parent.old.path if pairing.parent and pairing.parent.old else ""
            return [f"renamed from {old.path.removeprefix(outer).removeprefix('.')}"]
        if old.type != new.type and (new.is_layer or not pairing.children):
            if is_inner:
                return [f"{old.type} → {new.type}"]
            holds = listed((child.type for child in new.children), 3)
            return [f"of {holds}"] * (new.type in CONTAINERS)
        if old.label.removeprefix(old.type) == new.label.removeprefix(new.type):
            is_renamed = old.weights == new.weights
            return (
                [f"{old.type} → {new.type}"] * is_inner
                if is_renamed
                else [weights_change(old, new)]
            )
        before, after = self._named_settings(old, OLD), self._named_settings(new, NEW)
        lines = [
            f"{name} {before.get(name, 'unset')} → {after.get(name, 'unset')}".strip()
            for name in before | after
            if before.get(name) != after.get(name)
        ]
        lines = [line.lstrip("#0123456789").strip() if line[0] == "#" else line for line in lines]
        return [f"{new.type} {line}" for line in lines] if is_inner and not new.is_module else lines

    def _named_settings(self, part: Part, side: int) -> dict[str, str]:
        """A module prints some settings without their names, which its facts may supply."""
        settings = settings_of_label(
            re.sub(r"\((\d+)(?:,|(?:, \1)+)\)", r"\1", part.label[:-1]) + ")"
        )
        facts = self._findings.module(part, side).facts if part.is_module else {}
        unnamed = [name for name in _POSITIONAL if name in facts and f"{name}=" not in settings]
        names = {str(position): name for position, name in enumerate(unnamed)}
        return {
            key[:-1] if key.endswith("=") else names.get(key, f"#{key}"): value
            for key, value in settings.items()
        }


def _places(paths: Sequence[str]) -> str:
    names = [path for path in dict.fromkeys(paths) if path]
    if len(names) > 2 and len({re.sub(r"\d+", "", name) for name in names}) == 1:
        return short_path(path_pattern(names), 24)
    return listed((short_path(name, 20) for name in names), 3).replace(" and ", ", ")
