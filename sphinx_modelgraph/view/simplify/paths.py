"""Module paths for boxes that stand for several modules."""

import re
from collections.abc import Container, Iterable, Sequence
from functools import cache
from itertools import pairwise
from math import prod
from string import digits

_MOST_LISTED = 4


@cache
def stem_of(path: str) -> str:
    """A path without its numbering: "layer1.0" and "layer2.3" are siblings, as are 4a and 4b."""
    return re.sub(r"\d+(?:[a-z]\b)?(?:–\d+)?", "#", path)


def without_indices(path: str) -> str:
    """A path with "*" for each entry of a list: "layer1.*.conv2"."""
    return re.sub(r"(?<![^.])\d+(?![^.])", "*", path)


def siblings_path(paths: Iterable[str], modules: Container[str]) -> str:
    """A short name for several siblings: "layers", "features.2–5" or "conv1–3"."""
    paths = list(dict.fromkeys(filter(None, paths)))
    if len(paths) <= 1:
        return "".join(paths)
    (parent, _, first), (other, _, last) = paths[0].rpartition("."), paths[-1].rpartition(".")
    prefix = f"{parent}." if parent else ""
    if parent != other:
        pattern = r"((?:[^.]+\.)*?)(\d+)\.\S* \1(?!\2\.)(\d+)\.\S*"
        if entries := re.fullmatch(pattern, f"{paths[0]} {paths[-1]}"):
            # Parts of several entries of one list.
            return f"{entries[1]}{entries[2]}–{entries[3]}"
        return f"{paths[0]} … {paths[-1]}"
    if first[:1].isdigit() and last[:1].isdigit():
        is_last = last.isdigit() and f"{prefix}{int(last) + 1}" not in modules
        if parent and first == "0" and is_last:
            return parent
        return f"{prefix}{first.partition('–')[0]}–{last.rpartition('–')[2]}"
    if stem_of(first) == stem_of(last) and (number := re.search(r"\d+[a-z]?$", last)):
        stem = last[: number.start()]
        if first.startswith(stem):
            return f"{prefix}{first.partition('–')[0]}–{number[0]}"
    return f"{prefix}{first}{', ' if len(paths) == 2 else ' … '}{last}"


def joint_path(paths: Sequence[str]) -> str:
    """One name for the same layer in several blocks, which stands for no other path."""
    paths = list(dict.fromkeys(paths))
    split = [path.split(".") for path in paths]
    choices = [list(dict.fromkeys(words)) for words in zip(*split, strict=False)]
    if len(set(map(len, split))) > 1 or prod(map(len, choices)) != len(paths):
        return f"{paths[0]} … {paths[-1]}"
    return ".".join(map(_joint_word, choices))


def _joint_word(words: Sequence[str]) -> str:
    """One word for several: "1–5", "layer1–3", "{0,2…22}" or "{left,right}"."""
    if len(words) == 1:
        return words[0]
    stem = words[0].rstrip(digits)
    endings = [word.removeprefix(stem) for word in words if word.startswith(stem)]
    if len(endings) == len(words) and all(ending.isdecimal() for ending in endings):
        steps = {int(second) - int(first) for first, second in pairwise(endings)}
        if steps == {1}:
            return f"{words[0]}–{endings[-1]}"
        if len(steps) == 1 and len(words) > _MOST_LISTED:
            return f"{stem}{{{endings[0]},{endings[1]}…{endings[-1]}}}"
    if len(words) > _MOST_LISTED + 1:
        # Without a last word, the dots promise no pattern.
        words = [*words[:_MOST_LISTED], "…"]
    return f"{{{','.join(words)}}}"


def relative_path(path: str, outer: str) -> str:
    """`path` as seen from the module at `outer`, or from each member of a stack if it is one.

    From "layers.3", "layers.0–31.mlp" is "mlp". Two paths with "…" between them are both cut.
    """
    if not outer:
        return path
    own = outer.split(".")

    def cut(part: str) -> str:
        words = part.split(".")
        is_inside = len(words) >= len(own) and all(
            word == name or word.startswith("{") or ("–" in word and stem_of(word) == stem_of(name))
            for word, name in zip(words, own, strict=False)
        )
        return ".".join(words[len(own) :]) if is_inside else part

    return " … ".join(dict.fromkeys(map(cut, path.split(" … "))))
