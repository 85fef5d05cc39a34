"""`modelgraph_autodoc`: name patterns, and the options that they give."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.request import parse_options, parse_target

Options = dict[str, Any]


@dataclass(frozen=True)
class Pattern:
    glob: str
    #: None opts the names out.
    options: Options | None
    #: The text between the brackets of the target's call.
    arguments: str | None = None

    @property
    def specificity(self) -> tuple[bool, int]:
        literal = re.sub(r"[*?]|\[[^]]*\]", "", self.glob)
        return literal == self.glob, len(literal)


@dataclass(frozen=True)
class Match:
    """What the patterns that match one name say together."""

    wanted: bool = False
    #: A pattern spells the name out, so it is an error if that is no model.
    named: bool = False
    #: From the most general pattern to the most specific.
    layers: tuple[Options, ...] = ()
    arguments: str = ""


def parse_shared_options(raw: object) -> Options:
    """Options from conf.py, which many figures may take."""
    if not isinstance(raw, Mapping):
        raise RequestError(f"Expected a dict such as {{'input': 'B,3,224,224'}}, not {raw!r}.")
    if "name" in raw:
        raise RequestError("'name' labels a single figure, so it belongs on a directive.")
    return parse_options(raw)


def parse_pattern(glob: object, raw: object) -> Pattern:
    if not isinstance(glob, str):
        raise RequestError("A pattern is text, such as 'mypkg.models.*'.")
    if raw is None or isinstance(raw, bool):
        return Pattern(glob, {} if raw else None)
    if not isinstance(raw, Mapping) or "arguments" not in raw:
        return Pattern(glob, parse_shared_options(raw))
    options = dict(raw)
    arguments = str(options.pop("arguments") or "")
    parse_target(f"model({arguments})")
    return Pattern(glob, parse_shared_options(options), arguments)


def match_patterns(patterns: tuple[Pattern, ...], *names: str) -> Match:
    """The most specific pattern decides whether there is a figure; of equals, the last."""
    matching = [p for p in patterns if any(fnmatchcase(name, p.glob) for name in names)]
    matching.sort(key=lambda pattern: pattern.specificity)
    arguments = [pattern.arguments for pattern in matching if pattern.arguments is not None]
    return Match(
        wanted=bool(matching) and matching[-1].options is not None,
        named=any(pattern.glob in names for pattern in matching),
        layers=tuple(pattern.options for pattern in matching if pattern.options),
        arguments=arguments[-1] if arguments else "",
    )
