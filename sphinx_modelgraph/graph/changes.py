"""One difference between two runs as a typed value, and many as a few lines of text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from string import digits
from typing import Literal

from sphinx_modelgraph.graph.pairing import Pairing
from sphinx_modelgraph.graph.parts import Part

#: "changed" is another class, setting or weight. "recounted" is another number of like blocks.
ChangeKind = Literal["added", "removed", "changed", "renamed", "recounted", "rewired"]
_MOST_ALIKE = 3


@dataclass(frozen=True, eq=False)
class Change:
    """What happened at `path`, such as "Linear(out_features=10 → 20, …)" at "head"."""

    kind: ChangeKind
    path: str
    text: str
    #: Ids of the nodes that it touches, in the old graph and in the new one.
    old_nodes: tuple[str, ...] = ()
    new_nodes: tuple[str, ...] = ()
    #: The parts that it is about. There are none for an output, for a module that does not run,
    #: or where only the border of a module is wired differently.
    pairings: tuple[Pairing, ...] = ()
    #: It lies inside a module whose class changed, and the text names only that.
    is_detail: bool = False

    @property
    def sign(self) -> str:
        """The character that stands for its kind in text."""
        return {"added": "+", "removed": "-"}.get(self.kind, "~")


def relabelled(old: str, new: str) -> str:
    """Two labels as one, with only the settings that differ: "Linear(out_features=10 → 20, …)"."""
    (kind, _, before), (new_kind, _, after) = old.partition("("), new.partition("(")
    if kind != new_kind or not (before and after):
        return f"{old} → {new}"
    was, now = settings_of_label(old), settings_of_label(new)
    changes = [
        f"{name.lstrip(digits)}{was.get(name, 'unset')} → {now.get(name, 'unset')}"
        for name in was | now
        if was.get(name) != now.get(name)
    ]
    rest = ["…"] * (len(changes) < len(was | now))
    return f"{kind}({', '.join(changes + rest)})"


def weights_change(old: Part, new: Part) -> str:
    """How a module's own parameters differ: "20 parameters → 20 parameters, 16 frozen"."""
    return f"{_weights(old)} → {_weights(new)}"


def _weights(part: Part) -> str:
    frozen = sum(size for size, trainable in part.weights if not trainable)
    total = f"{sum(size for size, _ in part.weights):,} parameters"
    return f"{total}, {frozen:,} frozen" if frozen else total


def settings_of_label(label: str) -> dict[str, str]:
    """The values in the brackets of a label, by "name=" or else by position."""
    text = label.partition("(")[2][:-1]
    values = re.findall(r"(\w+=)?((?:\([^()]*\)|\[[^][]*\]|[^,])+)(?:, |$)", text)
    return {name or str(position): value for position, (name, value) in enumerate(values)}


def change_lines(changes: Iterable[Change]) -> list[str]:
    """One line for the same change in many numbered places, and one for many that are alike."""
    alike: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for change in changes:
        sign, path, text = change.sign, change.path, change.text
        key = sign, re.sub(r"\d+", "*", path), re.sub(r"\d+", "", text)
        # Each repeat count is worth its own line.
        key = (sign, path, text) if change.kind == "recounted" else key
        alike.setdefault(key, {}).setdefault(text, []).append(path)
    lines = []
    for (sign, _, _), places in alike.items():
        if len(places) > _MOST_ALIKE:
            (text, paths), count = next(iter(places.items())), sum(map(len, places.values()))
            lines.append(f"{sign} {paths[0] or '(top)'}: {text}, and {count - 1} more like it")
            continue
        for text, paths in places.items():
            if len(paths) > _MOST_ALIKE or len(set(paths)) < len(paths):
                lines.append(
                    f"{sign} {path_pattern(paths) or '(top)'}: {text} ({len(paths)} times)"
                )
            else:
                lines.append(f"{sign} {', '.join(paths) or '(top)'}: {text}")
    return lines


def path_pattern(paths: list[str]) -> str:
    """Paths that differ only in their numbers, with "*" for those that vary."""
    columns = zip(*(re.split(r"(\d+)", path) for path in paths), strict=False)
    return "".join(pieces[0] if len(set(pieces)) == 1 else "*" for pieces in columns)
