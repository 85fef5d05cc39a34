"""Shapes, in all the ways that people write them."""

import re

from sphinx_modelgraph.errors import RequestError

Shape = tuple[int | str, ...]

MAX_RANK = 32
MAX_SIZE = 2**40
_GROUP = r"(?:torch\.Size\s*\(\s*[(\[]([^()\[\]]*)[)\]]\s*\)|\(([^()\[\]]*)\)|\[([^()\[\]]*)\])"
_GROUPS = re.compile(rf"{_GROUP}(?:\s*(?:,\s*)?{_GROUP})*\s*,?")
_EXAMPLE = "Write sizes or axis names, such as 1,3,224,224 or B,3,224,224"


def parse_shapes(text: str) -> list[Shape]:
    """The shapes of the short form: "1,3,224,224; 1,10" or "(1,3,224,224), (1,10)"."""
    shapes = []
    for part in map(str.strip, text.strip().removesuffix(";").split(";")):
        if part[:1] + part[-1:] in ("[]", "()") and _GROUPS.fullmatch(part[1:-1].strip()):
            part = part[1:-1].strip()
        if _GROUPS.fullmatch(part):
            shapes += [parse_shape("".join(group)) for group in re.findall(_GROUP, part)]
        elif part:
            shapes.append(parse_shape(part))
        else:
            raise RequestError(f"The input {text!r} has an empty shape. {_EXAMPLE}.")
    if any(0 in shape for shape in shapes):
        raise RequestError(
            f"The input {text!r} has a size of 0. For an empty tensor, use the long form, "
            "as in float[1,0]."
        )
    return shapes


def parse_shape(text: str) -> Shape:
    """One shape without its brackets."""
    body = text.strip()
    if not body:
        return ()
    body = re.sub(r"\s+[xX]\s+|(?<=\d)X(?=\d)", "×", body.removesuffix(",").strip())
    words = re.split(r"\s*[,×]\s*|\s+", body)
    sizes = [part for word in words for part in _split_at_x(word, alone=len(words) == 1)]
    if len(sizes) > MAX_RANK:
        raise RequestError(f"A shape has {len(sizes)} axes, and the limit is {MAX_RANK}.")
    return tuple(_size(size, text) for size in sizes)


def _split_at_x(word: str, alone: bool) -> list[str]:
    parts = word.split("x")
    plain = [part.isdigit() or part.isupper() for part in parts]
    if not alone and word.isidentifier() and "_" in word:
        return [word]  # Among commas, "max_len" is one name, as a constructor spells it.
    # Without this, "B,text" would silently be the three axes B, te and t.
    if len(parts) > 1 and word.isidentifier() and not (any(plain) if alone else all(plain)):
        raise RequestError(
            f"The axis name {word!r} holds an 'x', which separates sizes. Choose another name."
        )
    return parts


def _size(word: str, text: str) -> int | str:
    if word.isascii() and word.isdigit():
        if len(word) > 20 or int(word) > MAX_SIZE:
            raise RequestError(f"The size {word[:30]} is past the limit of {MAX_SIZE:,}.")
        return int(word)
    if word.isidentifier() and word != "None":
        return word
    if word in ("-1", "None", "?", "*"):
        problem = f"{word} is not a size; for a size that varies, name the axis"
    else:
        problem = f"{word!r} is neither a whole number nor a name" if word else "a size is missing"
    raise RequestError(f"Cannot read the shape {text.strip()!r}: {problem}. {_EXAMPLE}.")
