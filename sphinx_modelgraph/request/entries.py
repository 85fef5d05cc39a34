"""Options that hold several "left = right" entries: `labels`, `groups`, `colors` and more."""

import re
from collections.abc import Iterator, Mapping

from sphinx_modelgraph.request.literals import check_length

Entries = tuple[tuple[str, str], ...]

# A quote opens only where a side begins and closes where it ends, so "Bob's" is plain text.
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|“[^”]*”"""
_ENTRY = re.compile(
    rf"[ \t]*(?:(?P<quoted_left>{_QUOTED})[ \t]*(?=[=;\n]|$)|(?P<left>[^=;\n]*))"
    rf"(?:=\s*(?:(?P<quoted_right>{_QUOTED})[ \t]*(?=[;\n]|$)|(?P<right>[^;\n]*)))?"
    r"(?P<end>;\s*|\n|$)",
    re.DOTALL,
)
_NEXT_ENTRY = re.compile(r",\s*([^\s,=$()]+(?: \d+)?)\s*=\s*")
_MATH = re.compile(r"\$[^$]*\$")


def parse_entries(value: object, example: str) -> Entries:
    """Read text such as "conv1 = Stem; fc = 'a; b'", a dict, or a list of texts or pairs.

    Raises ValueError, whose advice shows `example`.
    """
    entries = tuple((_one_line(left), _one_line(right)) for left, right in _pairs(value, example))
    check_length("".join(left + right for left, right in entries), "option")
    for left, right in entries:
        if not (left and right):
            raise ValueError(f"Write something on each side of '=', as in {example}.")
    return entries


def _pairs(value: object, example: str) -> Iterator[tuple[object, object]]:
    if isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, list | tuple) and len(item) == 2:
                yield item[0], item[1]
            else:
                yield from _pairs(item, example)
    else:
        yield from _read(str(value), example)


def _read(text: str, example: str) -> list[tuple[str, str]]:
    check_length(text, "option")
    entries: list[tuple[str, str]] = []
    wrapped = False
    for match in _ENTRY.finditer(text.replace("\r\n", "\n")):
        left, right = _side(match, "left"), _side(match, "right")
        if left is not None and right is not None:
            entries += [(left, right)] if match["quoted_right"] else _parted_at_commas(left, right)
        elif match["quoted_left"] and left and "=" in left:
            key, _, rest = left.partition("=")
            entries.append((key, rest))
        elif left and wrapped and entries:
            # A line without "=" goes on with the entry above it.
            entries[-1] = entries[-1][0], f"{entries[-1][1]} {left}"
        elif left:
            raise ValueError(
                f"The entry {left!r} has no '='. Write {example}, and put quotes around a text "
                "that holds ';'."
            )
        wrapped = match["end"] == "\n"
    return entries


def _parted_at_commas(left: str, right: str) -> list[tuple[str, str]]:
    """Two entries for "conv1 = Stem, fc = Head", and one for "conv1 = k=3, s=2" or "$a, b = c$"."""
    first, *rest = _NEXT_ENTRY.split(right)
    texts = [first, *rest[1::2]]
    if any("=" in _MATH.sub("", text) or text.count("$") % 2 for text in texts):
        return [(left, right)]
    return list(zip([left, *rest[::2]], texts, strict=True))


def _side(match: re.Match[str], side: str) -> str | None:
    if quoted := match[f"quoted_{side}"]:
        return re.sub(r"""\\(["'\\])""", r"\1", quoted[1:-1])
    return None if match[side] is None else match[side].strip()


def _one_line(side: object) -> str:
    if isinstance(side, list | tuple):
        side = ", ".join(map(str, side))
    return "" if side is None else " ".join(str(side).split())
