"""Shorter wordings of a panel, for layout to choose from when room is short."""

import re
from typing import Literal

from msgspec.structs import replace

from sphinx_modelgraph.view.figure import Box, Panel, Style

#: A style of the boxes, or "brief" for narrow ones that keep their paths for the details.
Wording = Style | Literal["brief"]
# What papers write for torch's layers in a row.
_SHORT = {"BatchNorm": "BN", "LayerNorm": "LN", "GroupNorm": "GN", "InstanceNorm": "IN"}
_DIMENSIONS = re.compile(r"(?<=[a-z])[123]d$")


def reworded(panel: Panel, wording: Wording) -> Panel:
    """`panel` in the given wording."""
    if wording != "narrow" and wording != "brief":
        return replace(panel, style=wording)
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


def _abbreviated(box: Box) -> Box:
    """ "Conv · BN · ReLU" for "Conv2d · BatchNorm2d · ReLU"."""
    if len(box.title) < 2:
        return box

    def short(text: str) -> str:
        plain = _DIMENSIONS.sub("", text)
        return _SHORT.get(plain, plain)

    names = (
        n._replace(text=short(n.text)) if n.symbol.startswith("torch.") else n for n in box.title
    )
    return replace(box, title=tuple(names))
