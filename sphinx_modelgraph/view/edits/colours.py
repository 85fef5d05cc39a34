"""The option `colors`: which boxes take which of the author's colours."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.request.css_colours import GRAY
from sphinx_modelgraph.typeset import read_text
from sphinx_modelgraph.view.edits.matching import CallFinder
from sphinx_modelgraph.view.figure import CHANGES, Box, Figure
from sphinx_modelgraph.view.wording.legend import FAMILY_NAMES

_FAMILIES = (*FAMILY_NAMES, "junction", "input", "output")


class ColourRule(NamedTuple):
    """One entry of `colors`. Operations are given by the ids of their nodes."""

    colour: str
    #: Its name in a legend, or "" if the titles of its boxes tell what it stands for.
    words: str = ""
    family: str = ""
    #: It takes the boxes that lie within these nodes.
    nodes: frozenset[str] = frozenset()
    #: It takes the box of each of these mechanisms, and not the boxes of their parts.
    mechanisms: tuple[frozenset[str], ...] = ()


class Colouring(NamedTuple):
    """The rules, of which a later one wins, and the nodes that are not drawn."""

    rules: Sequence[ColourRule] = ()
    hidden: frozenset[str] = frozenset()

    def applied(self, figure: Figure, legend_from: float = inf) -> Figure:
        """`figure` in the author's colours. A diff's marks keep theirs.

        A rule that takes `legend_from` boxes or more gives them its words for the legend.
        """
        if not self.rules:
            return figure
        found = [list(map(self._rule_of, panel.boxes)) for panel in figure.panels]
        shown = [rule for rules in found[: figure.shown] for rule in rules]

        def coloured(box: Box, rule: ColourRule | None) -> Box:
            if not rule or box.emphasis in CHANGES:
                return box
            is_told = shown.count(rule) >= legend_from
            box = replace(box, emphasis="") if box.emphasis == "quiet" else box
            return replace(box, colour=rule.colour, legend=rule.words if is_told else "")

        panels = (
            replace(panel, boxes=tuple(map(coloured, panel.boxes, rules)))
            for panel, rules in zip(figure.panels, found, strict=True)
        )
        return replace(figure, panels=tuple(panels))

    def _rule_of(self, box: Box) -> ColourRule | None:
        drawn = [node for node in box.nodes if node not in self.hidden]
        # A row such as "Conv2d · ReLU" goes by its first layer, as its family does.
        own = drawn[:1] if box.title[1:] and box.family != "block" else drawn
        for rule in reversed(self.rules):
            if rule.family == box.family or (own and rule.nodes.issuperset(own)):
                return rule
            held = (nodes for nodes in rule.mechanisms if nodes.issubset(drawn))
            if drawn and 2 * len(set().union(*held)) > len(drawn) and box.family != "block":
                return rule
        return None


def find_colours(view: ViewOptions, finder: CallFinder, groups: Sequence[Scope]) -> Colouring:
    """Look up the entries of `colors`, and mark the calls that they name."""
    if not view.colors or view.colors == GRAY:
        return Colouring()
    nodes, hidden = finder.flow.nodes, finder.plumbing.reasons

    def ids(ops: Sequence[int]) -> frozenset[str]:
        return frozenset(nodes[op].id for op in ops if op not in hidden)

    rules = []
    titles = [title for title, _ in view.groups]
    for name, colour in view.colors:
        family = name.lower() if name.lower() in _FAMILIES else ""
        mechanisms = tuple(ids(ops) for _, ops in finder.runs.mechanisms(name) if "*" not in name)
        ends = finder.ends_of_group(name) if name in titles else finder.ends(name)
        if name in titles:
            scopes = [group for group in groups if group.label == read_text(name)]
        elif family or mechanisms:
            scopes = finder.modules(name)
        else:
            scopes = finder.calls("colors", name)
        for scope in scopes:
            scope.colour = colour
        ops = [op for scope in scopes for op in scope.ops] + [op for end in ends for op in end.ops]
        words = "" if family or mechanisms else read_text(name.strip("*._") or name)
        words = scopes[0].label if len(scopes) == 1 and scopes[0].label and words else words
        rules.append(ColourRule(colour, words, family, ids(ops), mechanisms))
    return Colouring(rules, frozenset(nodes[op].id for op in hidden))
