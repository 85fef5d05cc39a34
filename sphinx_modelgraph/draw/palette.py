"""The colour of each role, on a light page and on a dark one.

Hues come from the Okabe–Ito set, lightened or darkened to carry text. In a page, each colour is
the CSS variable `--modelgraph-NAME`.
"""

import colorsys
from typing import NamedTuple

from sphinx_modelgraph.layout.text.cards import INKED_ROLES
from sphinx_modelgraph.request.css_colours import as_hex, luminance


class Colour(NamedTuple):
    light: str
    dark: str


#: The fill of each family of layers.
FAMILY_COLOURS = {
    "conv": Colour("#d6e8fa", "#1e3a5c"),
    "linear": Colour("#fbdde6", "#542a3b"),
    "norm": Colour("#e9e2fa", "#3a3163"),
    "activation": Colour("#fbf3c0", "#4a4217"),
    "attention": Colour("#fde3c2", "#573816"),
    "experts": Colour("#f6d3c4", "#5e2b25"),
    "resample": Colour("#d0f2e2", "#17463a"),
    "embedding": Colour("#cdf0f4", "#15434b"),
    "recurrent": Colour("#f9d7c9", "#582f22"),
    "dropout": Colour("#efece4", "#3a3830"),
    "block": Colour("#dfe5ee", "#323c4d"),
    "op": Colour("#f3f4f6", "#2b303a"),
    "input": Colour("#eef3f8", "#283140"),
    "output": Colour("#eef3f7", "#283140"),
    "junction": Colour("#fefefe", "#1b2028"),
    "parameter": Colour("lightblue", "#1c4d63"),
    "saved": Colour("orange", "#7a4500"),
    "buffer": Colour("#e2eedb", "#2f4228"),
    "constant": Colour("#f1efe9", "#37352f"),
    "value": Colour("lightgrey", "#454545"),
}
FILLS = FAMILY_COLOURS | {
    # Where a legend says what the colour of "conv" stands for, other convolutions have this one.
    "other-conv": Colour("#edf5fd", "#1d2c42"),
    "body": Colour("#ffffff", "#1b2028"),
    "cluster": Colour("#f9fafc", "#171b22"),
    "added-fill": Colour("#d5f5dd", "#17432a"),
    "removed-fill": Colour("#ffe0e0", "#55232a"),
    "changed-fill": Colour("#fff1c9", "#4d3c10"),
    "highlight": Colour("#ffd84d", "#9a7b12"),
    # These two are laid over the faces of a slab.
    "shine": Colour("#ffffff", "#ffffff"),
    "shadow": Colour("#1e293b", "#000000"),
}
STROKES = {
    "border": Colour("#7d8ba1", "#8391a7"),
    "edge": Colour("#5b6b82", "#a3b0c4"),
    "value-edge": Colour("lightgrey", "#6f7682"),
    "frame": Colour("#a9b4c4", "#566278"),
    "accent": Colour("#1d4ed8", "#a8c7ff"),
    "alert": Colour("#b3261e", "#ffb4ab"),
    "added": Colour("#146c2e", "#6fdd8b"),
    "removed": Colour("#c01c28", "#ff9a9a"),
    "changed": Colour("#855a00", "#f0c553"),
}
COLOURS = {
    **FILLS,
    **STROKES,
    "text": Colour("#111827", "#f3f5f9"),
    "muted": Colour("#434e60", "#d3dae6"),
    "black": Colour("#000000", "#000000"),
    "white": Colour("#ffffff", "#ffffff"),
}
#: The colour of text in each role, where it is not "text".
INKS = {
    "muted": "muted",
    "repeat": "accent",
    "tag": "accent",
    "condition": "accent",
    "alert": "alert",
    "added": "added",
    "removed": "removed",
    "changed": "changed",
    **INKED_ROLES,
}
# The families' colours are about equally light, so in grey each has a shade of its own, of 255.
_GREYS = {
    **{"attention": 200, "recurrent": 200, "experts": 188, "conv": 212, "block": 222},
    **{"linear": 230, "embedding": 216, "resample": 238, "norm": 244, "activation": 252},
    **{"other-conv": 240, "added-fill": 200, "changed-fill": 228, "removed-fill": 250},
}
#: How much of a fill shows, for each way to thin it.
OPACITIES = {"wash": 0.4, "tint": 0.12}
THICK = 2
FONT = "Arial"
FONT_STACK = "Arial,Helvetica,'Liberation Sans',Arimo,sans-serif"


def colour_of(name: str, theme: str = "light") -> str:
    """The colour called `name`, or the author's if that is "#rrggbb".

    The theme "auto" starts from the light colours. "light-gray" and "dark-gray" have no hues.
    """
    if name.startswith("#"):
        return name
    colour = COLOURS[name].dark if theme.startswith("dark") else COLOURS[name].light
    if theme == "light-gray" and name in _GREYS:
        return "#" + f"{_GREYS[name]:02x}" * 3
    return _grey(colour) if theme.endswith("gray") else colour


def _grey(colour: str) -> str:
    return "#" + f"{round(255 * luminance(as_hex(colour)) ** (1 / 2.2)):02x}" * 3


def line_colour(role: str, theme: str = "light") -> str:
    """The colour of a line. That of a family has the hue of its fill, and suits both themes."""
    if role in STROKES:
        return colour_of(role, theme)
    if theme.endswith("gray") or role not in FAMILY_COLOURS:
        return colour_of("frame", theme)
    hue, _, saturation = colorsys.rgb_to_hls(
        *(c / 255 for c in bytes.fromhex(FILLS[role].dark[1:]))
    )
    strong = colorsys.hls_to_rgb(hue, 0.58, saturation)
    return f"#{bytes(round(255 * channel) for channel in strong).hex()}"


def colour_css() -> str:
    """The variables and classes that colour the figures of a page.

    Of `--mg-light` and `--mg-dark`, one is unset and the other empty, so each variable resolves to
    its light or its dark value.
    """
    variables = "".join(
        f"--mg-{name}: var(--modelgraph-{name}, var(--mg-light, {light}) var(--mg-dark, {dark}));"
        for name, (light, dark) in COLOURS.items()
    )
    rules = [
        "svg text{fill:var(--mg-text)}",
        *(f"svg .mg-{role}{{fill:var(--mg-{name})}}" for role, name in INKS.items()),
        *(f".mg-f-{name}{{fill:var(--mg-{name})}}" for name in FILLS),
        *(f".mg-s-{name}{{color:var(--mg-{name})}}" for name in STROKES),
        *(f".mg-s-{name}{{color:{line_colour(name)}}}" for name in FAMILY_COLOURS),
        *(f".mg-{name}{{fill-opacity:{share}}}" for name, share in OPACITIES.items()),
        'svg [class*="mg-s-"]{stroke:currentColor}',
        ".mg-tip{fill:currentColor}",
        f".mg-thick{{stroke-width:{THICK}}}",
        ".mg-dashed{stroke-dasharray:5 2}",
    ]
    scoped = "".join(f".modelgraph {rule}" for rule in rules)
    return f".modelgraph,.modelgraph-error{{{variables}}}\n{scoped}\n"


def dark_css(classes: set[str]) -> str:
    """Rules that darken those `classes` of a saved SVG for a reader who prefers that."""
    rules = {f"mg-{role}": f"fill:{colour_of(name, 'dark')}" for role, name in INKS.items()}
    rules |= {f"mg-f-{name}": f"fill:{dark}" for name, (_, dark) in FILLS.items()}
    rules |= {f"mg-s-{name}": f"stroke:{dark};color:{dark}" for name, (_, dark) in STROKES.items()}
    rules["mg-tip"] = "fill:currentColor"
    used = "".join(f".{name}{{{rule}}}" for name, rule in rules.items() if name in classes)
    return f"@media (prefers-color-scheme:dark){{text{{fill:{colour_of('text', 'dark')}}}{used}}}"
