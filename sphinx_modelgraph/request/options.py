"""The one table of options that the directives, the command, Python and conf.py share."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sphinx_modelgraph.errors import RequestError, suggest
from sphinx_modelgraph.request.constructor import parse_arguments, parse_values
from sphinx_modelgraph.request.css_colours import parse_colors
from sphinx_modelgraph.request.entries import Entries, parse_entries
from sphinx_modelgraph.request.inputs import parse_inputs
from sphinx_modelgraph.request.page_size import parse_size
from sphinx_modelgraph.request.shapes import MAX_SIZE
from sphinx_modelgraph.typeset import read_symbol, read_text

#: The kinds of plumbing that `show` and `hide` can name one by one.
PLUMBING_KINDS = (
    *("reshapes", "slices", "casts", "copies", "padding", "dropout", "masks", "positions"),
    *("caches", "sizes", "indices", "checks", "weights", "unused"),
)
#: Every word that `show` and `hide` take.
DETAILS = (
    *("shapes", "params", "flops", "dtype", "grad", "memory-format", "paths", "notes"),
    *("names", "formulas", "gradients"),
    *("heading", "legend", "plumbing", *PLUMBING_KINDS),
)
Group = Literal["trace", "view", "table", "figure"]


@dataclass(frozen=True)
class Option:
    """`parse` takes text or the natural Python value, and raises ValueError for a bad one."""

    group: Group
    parse: Callable[[Any], Any]
    help: str
    #: An empty value says something, and is no slip.
    may_be_empty: bool = False


def _choice(*choices: str) -> Callable[[Any], str]:
    def parse(value: object) -> str:
        word = str(value).strip()
        for choice in choices:
            if choice.lower() == word.lower():
                return choice
        raise ValueError(f"Choose from {', '.join(choices)}.{suggest(word, choices)}")

    return parse


def _every_word(value: Any) -> tuple[str, ...]:
    """Repeats are kept, since the words may spell the titles of groups: "Block 1, Block 2"."""
    if isinstance(value, set | frozenset):
        value = sorted(value)
    items = value if isinstance(value, list | tuple) else [value]
    words = (word for item in items for word in re.split(r"[,\s]+", str(item)))
    return tuple(word for word in words if word)


def _words(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_every_word(value)))


def _details(value: object) -> tuple[str, ...]:
    return tuple(_choice(*DETAILS)(word.replace("_", "-")) for word in _words(value))


def _input(value: object) -> str:
    inputs = parse_inputs(str(value))
    # Without a tensor or a keyword, the normal spelling would be read as the short form.
    return str(inputs) if inputs.tensors() or inputs.kwargs else str(value)


def _dims(value: object) -> dict[str, int]:
    if isinstance(value, Mapping):
        value = ",".join(f"{name}={size}" for name, size in value.items())
    dims: dict[str, int] = {}
    for pair in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", str(value)))):
        name, _, size = pair.partition("=")
        if not (name.isidentifier() and size.isdecimal() and 0 < int(size) <= MAX_SIZE):
            raise ValueError("Write a positive size for each axis, such as B=4, T=128.")
        if name in dims:
            raise ValueError(f"The axis {name} is given twice.")
        dims[name] = int(size)
    return dims


def _depth(value: object) -> int | str:
    word = str(value).strip().lower()
    if word in ("auto", "all"):
        return word
    if word.isdecimal() and int(word) > 0:
        return int(word)
    raise ValueError("Choose auto, all, or a number from 1 up.")


def _switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("on", "true", "yes", "off", "false", "no"):
        raise ValueError("Choose on or off.")
    return word in ("on", "true", "yes")


def _math(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return _choice("on", "off", "only")(value)


def _method(value: object) -> str:
    word = str(value).strip().removesuffix("()")
    if not word.isidentifier():
        raise ValueError("Give the name of one of the model's methods, such as encode.")
    return word


def _width(value: object) -> str:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(%|px|r?em|ex|pt|pc|in|cm|mm|)", str(value).strip())
    if not match or not float(match[1]):
        raise ValueError("Write a length or a percentage, such as 400px or 80%.")
    return match[1] + (match[2] or "px")


def _text(value: object) -> str:
    return str(value).strip()


def _entries_by_name(value: object, example: str) -> Entries:
    entries = parse_entries(value, example)
    names = [name for name, _ in entries]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{twice[0]!r} is given twice; remove one.")
    return entries


def _texts_for_modules(example: str) -> Callable[[Any], Entries]:
    def parse(value: object) -> Entries:
        entries = _entries_by_name(value, example)
        for _, text in entries:
            read_text(text)
        return entries

    return parse


def _groups(value: object) -> Entries:
    entries = parse_entries(value, "Block 1 = conv1 .. pool1; Head = fc*")
    for title, _ in entries:
        read_text(title)
    return entries


def _symbols(value: object) -> Entries:
    entries = _entries_by_name(value, r"hidden_states = h; shift_msa = \beta_1")
    return tuple((name, read_symbol(symbol)) for name, symbol in entries)


def _columns(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    names = (name for item in items for name in re.split(r"[,;\n]", str(item)))
    return tuple(dict.fromkeys(filter(None, (" ".join(name.lower().split()) for name in names))))


def _sort(value: object) -> str:
    word = str(value).strip()
    falling = word[:1] in ("-", "−", "–")
    columns = _columns(word[1:] if falling or word[:1] == "+" else word)
    if len(columns) != 1:
        raise ValueError("Name one column, with - before it for falling order, as in -parameters.")
    return "-" * falling + columns[0]


OPTIONS: dict[str, Option] = {
    "arguments": Option(
        "trace", parse_arguments, "the constructor's arguments, such as width=64", may_be_empty=True
    ),
    "values": Option(
        "trace",
        parse_values,
        "values for the constructor arguments and axes of these names, such as n_chans=22",
        may_be_empty=True,
    ),
    "input": Option("trace", _input, "dummy inputs, such as B,3,224,224 or int64[B,T]"),
    "dims": Option("trace", _dims, "sizes for named axes, such as B=4,T=128"),
    "tracer": Option("trace", _choice("eager", "fx", "autograd"), "eager, fx or autograd"),
    "mode": Option("trace", _choice("eval", "train"), "eval or train"),
    "method": Option("trace", _method, "a method to call in place of forward"),
    "depth": Option("view", _depth, "auto, all, or how many levels of modules to open"),
    "expand": Option("view", _every_word, "globs on paths or class names of modules to open"),
    "collapse": Option(
        "view", _every_word, "globs on paths or class names of modules to keep shut"
    ),
    "focus": Option("view", _text, "the path of the one submodule to draw"),
    "fold": Option("view", _switch, "on or off: whether repeats become one box"),
    "direction": Option("view", _choice("TB", "BT", "LR"), "TB, BT or LR"),
    "size": Option("view", parse_size, "the room to fit, such as 85mm, 170mm x 60mm or 16:9"),
    "show": Option("view", _details, f"details to add: {', '.join(DETAILS)}"),
    "hide": Option("view", _details, "details to leave out, named as for show"),
    "labels": Option(
        "view", _texts_for_modules("conv1 = Stem; fc = Head"), "titles, such as conv1 = Stem"
    ),
    "groups": Option("view", _groups, "titled frames, such as Block 1 = conv1 .. pool1"),
    "notes": Option(
        "view", _texts_for_modules("fc = Class scores"), "text beside boxes, as in fc = Scores"
    ),
    "symbols": Option("view", _symbols, "symbols for variables and weights, such as hidden = h"),
    "highlight": Option("view", _every_word, "globs on paths or class names of modules to stress"),
    "colors": Option("view", parse_colors, "colours such as attention = #ffd8a8, or gray"),
    "style": Option("view", _choice("boxes", "paper", "maps"), "boxes, paper or maps"),
    "theme": Option("view", _choice("light", "dark", "auto"), "light, dark or auto, for files"),
    "columns": Option("table", _columns, "the names of a table's columns, parted by commas"),
    "sort": Option("table", _sort, "the column to sort by, with - before it for falling order"),
    "math": Option("figure", _math, "on, off or only: whether autodoc adds a model's equations"),
    "caption": Option("figure", _text, "the figure's caption"),
    "name": Option("figure", _text, "a label for cross-references"),
    "alt": Option("figure", _text, "a description in place of the generated one"),
    "align": Option("figure", _choice("left", "center", "right"), "left, center or right"),
    "width": Option("figure", _width, "the width of all panels together"),
    "class": Option("figure", _words, "CSS classes for the figure"),
}


def unknown_option(name: str, known: Mapping[str, Option] = OPTIONS) -> RequestError:
    """The error for an option that is not among `known`."""
    hint = suggest(name, known) or f" The options are {', '.join(known)}."
    return RequestError(f"Unknown option {name!r}.{hint}")


def parse_options(raw: Mapping[str, Any], *groups: Group) -> dict[str, Any]:
    """Validate options, only those of `groups` if any are named. None stands for "not given"."""
    known = {name: o for name, o in OPTIONS.items() if not groups or o.group in groups}
    parsed = {}
    for name, value in raw.items():
        if name not in known:
            raise unknown_option(str(name), known)
        if value is None:
            continue
        if isinstance(value, str) and not (value.strip() or known[name].may_be_empty):
            raise RequestError(f"The option {name!r} needs a value: {known[name].help}.")
        try:
            parsed[name] = known[name].parse(value)
        except ValueError as error:
            raise RequestError(f"Bad value {value!r} for the option {name!r}. {error}") from None
    if both := sorted(set(parsed.get("show", ())) & set(parsed.get("hide", ()))):
        raise RequestError(f"{both[0]!r} is in both 'show' and 'hide'; remove it from one.")
    return parsed
