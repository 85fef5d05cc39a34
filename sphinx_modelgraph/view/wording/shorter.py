"""Shorter wordings of a panel, for layout to choose from when room is short."""

import re
from typing import Literal, cast

from msgspec.structs import replace

from sphinx_modelgraph.view.figure import Box, Name, Panel, Style

#: A style of the boxes, or "brief" for narrow ones that keep their paths for the details.
#: A "bare" wording is a style of a paper with only those words that a box cannot do without.
Wording = Style | Literal["brief", "bare", "bare-narrow", "bare-slim", "bare-flat"]
_BARE: dict[Wording, Style] = {
    "bare": "paper",
    "bare-narrow": "paper-narrow",
    "bare-slim": "paper-slim",
    "bare-flat": "paper-flat",
}
# What papers write for torch's layers in a row.
_SHORT = {"BatchNorm": "BN", "LayerNorm": "LN", "GroupNorm": "GN", "InstanceNorm": "IN"}
_DIMENSIONS = re.compile(r"(?<=[a-z])[123]d$")


def reworded(panel: Panel, wording: Wording) -> Panel:
    """`panel` in the given wording."""
    if wording in _BARE:
        return replace(panel, style=_BARE[wording], boxes=tuple(map(_bare, panel.boxes)))
    if wording not in ("narrow", "brief"):
        return replace(panel, style=cast(Style, wording))
    panel = replace(panel, style="narrow", boxes=tuple(map(_abbreviated, panel.boxes)))
    if wording == "narrow":
        return panel
    arrows = (
        arrow._replace(label="") if arrow.label == "concat" else arrow for arrow in panel.arrows
    )
    return replace(panel, boxes=tuple(map(_brief, panel.boxes)), arrows=tuple(arrows))


def _brief(box: Box) -> Box:
    """A box without its path, and without what its shape tells as well."""
    is_rescaling = box.family == "block" and box.settings.endswith(" size")
    return replace(box, path="", settings="" if is_rescaling else box.settings)


def _bare(box: Box) -> Box:
    """A card without its lines and its shape. A kernel's size stays, and so does "causal"."""
    if box.form != "card":
        return box
    return replace(box, lines=(), results=(), settings="" if "→" in box.settings else box.settings)


def _abbreviated(box: Box) -> Box:
    return replace(box, title=abbreviated(box.title))


def abbreviated(title: tuple[Name, ...]) -> tuple[Name, ...]:
    """ "Conv · BN · ReLU" for "Conv2d · BatchNorm2d · ReLU"."""
    if len(title) < 2:
        return title

    def short(text: str) -> str:
        plain = _DIMENSIONS.sub("", text)
        return _SHORT.get(plain, plain)

    return tuple(
        n._replace(text=short(n.text)) if n.symbol.startswith("torch.") else n for n in title
    )
