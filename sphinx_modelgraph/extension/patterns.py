"""`modelgraph_autodoc`: name patterns, and the options that they give."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.request import parse_options

Options = dict[str, Any]


@dataclass(frozen=True)
class Pattern:
    """One entry of `modelgraph_autodoc`."""

    glob: str
    #: None opts the names out.
    options: Options | None

    @property
    def specificity(self) -> tuple[bool, int]:
        """A whole name beats any glob, and a glob with more fixed characters one with fewer."""
        literal = re.sub(r"[*?]|\[[^]]*\]", "", self.glob)
        return literal == self.glob, len(literal)


@dataclass(frozen=True)
class Match:
    """What the patterns that match one name say together."""

    #: From the most general to the most specific; of equals, the last in conf.py is last.
    patterns: tuple[Pattern, ...] = ()
    #: A pattern spells the name out, so it is an error if that is no model.
    named: bool = False

    @property
    def wanted(self) -> bool:
        """The most specific pattern decides whether there is a figure."""
        return bool(self.patterns) and self.patterns[-1].options is not None

    @property
    def layers(self) -> list[Options]:
        """The patterns' options, the weakest first."""
        return [pattern.options for pattern in self.patterns if pattern.options]

    @property
    def overruled(self) -> list[Pattern]:
        """The opt-outs that lost to a more specific pattern."""
        return [pattern for pattern in self.patterns if self.wanted and pattern.options is None]


def parse_shared_options(raw: object) -> Options:
    """Options from conf.py, which many figures may take."""
    if not isinstance(raw, Mapping):
        raise RequestError(f"Expected a dict such as {{'input': 'B,3,224,224'}}, not {raw!r}.")
    if "name" in raw:
        raise RequestError("'name' labels a single figure, so it belongs on a directive.")
    # Here None takes back the arguments of a more general pattern.
    return parse_options(
        {**raw, "arguments": raw["arguments"] or ""} if "arguments" in raw else raw
    )


def parse_pattern(glob: object, raw: object) -> Pattern:
    """Read one entry, whose value is a dict of options, True for none, or None or False."""
    if not isinstance(glob, str):
        raise RequestError("A pattern is text, such as 'mypkg.models.*'.")
    if raw is None or isinstance(raw, bool):
        return Pattern(glob, {} if raw else None)
    return Pattern(glob, parse_shared_options(raw))


def by_specificity(patterns: tuple[Pattern, ...]) -> tuple[Pattern, ...]:
    """From the most general to the most specific."""
    return tuple(sorted(patterns, key=lambda pattern: pattern.specificity))


def match_patterns(patterns: tuple[Pattern, ...], *names: str) -> Match:
    """The patterns that match any of `names`, which are spellings of one name."""
    matching = tuple(p for p in patterns if any(fnmatchcase(name, p.glob) for name in names))
    return Match(by_specificity(matching), any(pattern.glob in names for pattern in matching))
