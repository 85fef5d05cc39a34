"""One difference between two runs as a typed value, and many as a few lines of text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sphinx_modelgraph.view.diff.pairing import Pairing, Part

#: "changed" is another class, setting or weight, and "computes" another mechanism or trait of one.
#: A "recounted" part is one more or one fewer among like blocks.
ChangeKind = Literal["added", "removed", "changed", "computes", "renamed", "recounted", "rewired"]
_MOST_ALIKE = 3
# The settings that torch.nn's layers print without a name, in their order.
_POSITIONAL = (
    *("in_channels", "out_channels", "num_embeddings", "embedding_dim"),
    *("input_size", "hidden_size"),
)


@dataclass(frozen=True, eq=False)
class Change:
    """What happened at `path`, such as "Linear(out_features=10 → 20, …)" at "head"."""

    kind: ChangeKind
    path: str
    text: str
    #: The same in short lines for a box, which has the name of the part: "out_features 10 → 20".
    words: Sequence[str] = ()
    #: The part that it is about. There is none for an output, or a module that does not run.
    pairing: Pairing | None = None
    #: The nodes that it touches, in the old run and in the new one.
    ops: tuple[Sequence[int], Sequence[int]] = (), ()
    #: For a recounted block, the nearest like it that both runs have.
    model: Pairing | None = None


def relabelled(old: Part, new: Part) -> tuple[str, list[str]]:
    """The text and the words for a part with another class, other settings or other weights."""
    was, now = _settings(old), _settings(new)
    changes = {
        name: f"{was.get(name, 'unset')} → {now.get(name, 'unset')}"
        for name in was | now
        if was.get(name) != now.get(name)
    }

    def told(joint: str) -> list[str]:
        return [f"{n}{joint}{text}" if isinstance(n, str) else text for n, text in changes.items()]

    # A box has "3" for a kernel of (3, 3).
    words = [re.sub(r"\((\d+)(?:,|(?:, \1)+)\)", r"\1", line) for line in told(" ")]
    if not changes and old.weights != new.weights:
        words = [f"{_weights(old)} → {_weights(new)}"]
    if old.type != new.type:
        shared = words if was.keys() == now.keys() else []
        return f"{old.label} → {new.label}", [f"{old.type} → {new.type}", *shared]
    rest = ["…"] if len(changes) < len(was | now) else []
    return f"{new.type}({', '.join(told('=') + rest)})" if changes else "".join(words), words


def _weights(part: Part) -> str:
    frozen = sum(size for size, trainable in part.weights if not trainable)
    total = f"{sum(size for size, _ in part.weights):,} parameters"
    return f"{total}, {frozen:,} frozen" if frozen else total


def _settings(part: Part) -> dict[str | int, str]:
    """What a part prints of itself, by name or else by position. A module's facts supply names."""
    values = re.findall(r"(?:(\w+)=)?((?:\([^()]*\)|\[[^][]*\]|[^,])+)(?:, |$)", part.settings)
    facts = part.module.facts if part.module else {}
    unnamed = dict(enumerate(n for n in _POSITIONAL if n in facts and n not in dict(values)))
    return {name or unnamed.get(at, at): value for at, (name, value) in enumerate(values)}


def change_lines(changes: Iterable[Change]) -> list[str]:
    """One line for the same change in many numbered places, and one for many that are alike."""
    alike: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for change in changes:
        sign = {"added": "+ ", "removed": "- ", "computes": ""}.get(change.kind, "~ ")
        path, text = change.path, change.text
        key = sign, re.sub(r"\d+", "*", path), re.sub(r"\d+", "", text)
        # Each repeat count is worth its own line.
        key = (sign, path, text) if change.kind == "recounted" else key
        paths = alike.setdefault(key, {}).setdefault(text, [])
        # One line says that a module is rewired or recounted, however many of its parts are.
        if change.kind not in ("rewired", "recounted") or path not in paths:
            paths.append(path)
    lines = []
    for (sign, _, _), places in alike.items():
        if len(places) > _MOST_ALIKE:
            (text, paths), count = next(iter(places.items())), sum(map(len, places.values()))
            lines.append(f"{sign}{paths[0] or '(top)'}: {text}, and {count - 1} more like it")
            continue
        for text, paths in places.items():
            if len(paths) > _MOST_ALIKE or len(set(paths)) < len(paths):
                lines.append(f"{sign}{path_pattern(paths) or '(top)'}: {text} ({len(paths)} times)")
            else:
                lines.append(f"{sign}{', '.join(paths) or '(top)'}: {text}")
    return lines


def path_pattern(paths: list[str]) -> str:
    """Paths that differ only in their numbers, with "*" for those that vary."""
    columns = zip(*(re.split(r"(\d+)", path) for path in paths), strict=False)
    return "".join(pieces[0] if len(set(pieces)) == 1 else "*" for pieces in columns)
