"""Text with mathematics in it, for SVG, for Graphviz's labels and for its drawing language."""

import re
import unicodedata
from collections.abc import Iterator
from html import escape

from sphinx_modelgraph.draw.palette import FONT
from sphinx_modelgraph.layout.text.font_metrics import run_width
from sphinx_modelgraph.layout.text.math_metrics import run_drop, run_size
from sphinx_modelgraph.typeset import Run, Typeset

# Without a second family, Pango would take "Roman" for a style.
_FONT = "Times New Roman,serif"
_SVG_STYLES = {"italic": ' font-style="italic"', "bold": ' font-weight="bold"'}
_XDOT_STYLES = {"bold": 1, "italic": 2}
# Graphviz raises text by this share of its size.
_LIFT = 0.05
# It takes no room, and brings the baseline back after a script.
_NO_WIDTH = "\u200b"
#: Signs that a build machine may have no font for, as lines through points. The unit is the font
#: size, and the origin is the start of the sign on the baseline.
_STROKES = {
    "‖": [[(0.16, -0.2), (0.16, 0.72)], [(0.34, -0.2), (0.34, 0.72)]],
    "∼": [[(0.08, 0.2), (0.15, 0.3), (0.25, 0.32), (0.45, 0.2), (0.55, 0.22), (0.62, 0.32)]],
    "∈": [
        [(0.6, 0.5), (0.3, 0.5), (0.16, 0.42), (0.1, 0.25), (0.16, 0.08), (0.3, 0), (0.6, 0)],
        [(0.1, 0.25), (0.6, 0.25)],
    ],
    "⌊": [[(0.14, 0.72), (0.14, -0.18), (0.36, -0.18)]],
    "⌋": [[(0.26, 0.72), (0.26, -0.18), (0.04, -0.18)]],
    "⌈": [[(0.14, -0.18), (0.14, 0.72), (0.36, 0.72)]],
    "⌉": [[(0.26, -0.18), (0.26, 0.72), (0.04, 0.72)]],
    "∧": [[(0.15, 0), (0.4, 0.52), (0.65, 0)]],
    "∨": [[(0.15, 0.52), (0.4, 0), (0.65, 0.52)]],
    "⊙": [],
    "⊗": [[(0.2, 0.08), (0.58, 0.46)], [(0.2, 0.46), (0.58, 0.08)]],
}
#: Accents, from the top right of their letter.
_ACCENTS = {
    "\u0302": [(-0.34, 0), (-0.17, 0.14), (-0.04, 0)],
    "\u0303": [(-0.36, 0.02), (-0.26, 0.1), (-0.12, 0.02), (-0.02, 0.1)],
    "\u0304": [(-0.38, 0.04), (0, 0.04)],
    "\u0307": [(-0.2, 0.06), (-0.14, 0.06)],
}
# DOT cannot spell a backslash before a quote, so each backslash is set by itself too.
_PIECES = re.compile(rf"([{''.join([*_STROKES, *_ACCENTS])}\\])")


def svg_pieces(text: Typeset) -> list[Run]:
    """The runs of `text`, one for each text node of its SVG."""
    runs = text.runs
    return [*runs, Run(_NO_WIDTH, "upright")] if runs[-1].level else runs


def math_svg(text: Typeset, size: float) -> str:
    """The content of an SVG `text` or `tspan` element whose words have `size`."""
    parts, before = [], 0.0
    for run in svg_pieces(text):
        drop = run_drop(run, size)
        style = f' dy="{drop - before:.1f}"' if drop != before else ""
        if run.font != "text":
            style += f' font-family="{_FONT}" font-size="{run_size(run, size):g}"'
            style += "" if run.font == "bold" else ' font-weight="normal"'
            style += _SVG_STYLES.get(run.font, "")
        parts.append(f"<tspan{style}>{escape(run.text, quote=False)}</tspan>")
        before = drop
    return "".join(parts)


def math_label(run: Run, markup: str, size: float) -> str:
    """The escaped text of one run of mathematics, styled for an HTML-table label."""
    tags = {"italic": ["I"], "bold": ["B"]}.get(run.font, [])
    for tag in [*tags, *({"_": "SUB", "^": "SUP"}[mark] for mark in run.level[:1])]:
        markup = f"<{tag}>{markup}</{tag}>"
    whole = run_size(run._replace(level=""), size)
    return f'<FONT FACE="{_FONT}" POINT-SIZE="{whole:g}">{markup}</FONT>'


def math_xdot(text: str, size: float, bold: bool, ink: str, x: float, y: float) -> Iterator[str]:
    """Operations of Graphviz's xdot language that set `text` from the point (x, y), y upwards.

    A label would leave the place of each run to the machine's fonts, and its scripts come out at
    uneven heights.
    """
    for run in text.runs if isinstance(text, Typeset) else [Run(text, "text")]:
        own_size, base, last = run_size(run, size), y - run_drop(run, size), "x"
        style = int(bold) if run.font == "text" else _XDOT_STYLES.get(run.font, 0)
        yield f"F {own_size:g} {_counted(FONT if run.font == 'text' else _FONT)} t {style}"
        for piece in filter(None, _PIECES.split(run.text)):
            width = run_width(run._replace(text=piece), size, bold)
            is_drawn = piece in _STROKES or piece in _ACCENTS
            # A drawn sign is there as unseen text too, so that it can be searched and copied.
            yield f"c {_counted('#00000001' if is_drawn else ink)}"
            yield f"T {x:.1f} {base - _LIFT * own_size:.1f} -1 {width:.1f} {_counted(piece)}"
            if is_drawn:
                yield f"S {_counted(f'setlinewidth({own_size / 20:.2f})')} c {_counted(ink)}"
                yield from _strokes(piece, last, own_size, ink, x, base)
            x, last = x + width, piece[-1]


def _strokes(sign: str, last: str, size: float, ink: str, x: float, y: float) -> Iterator[str]:
    if sign in "⊙⊗":
        centre = f"{x + 0.39 * size:.2f} {y + 0.27 * size:.2f}"
        ring, dot = f"{0.28 * size:.2f}", f"{0.04 * size:.2f}"
        yield f"e {centre} {ring} {ring} C {_counted(ink)} E {centre} {dot} {dot}"
    if unicodedata.combining(sign):
        y += size * (0.74 if last.isupper() or last in "bdfhijkltβδζθλξℓ" else 0.53)
    for line in [_ACCENTS[sign]] if sign in _ACCENTS else _STROKES[sign]:
        points = " ".join(f"{x + across * size:.2f} {y + up * size:.2f}" for across, up in line)
        yield f"L {len(line)} {points}"


def _counted(text: str) -> str:
    """A string of xdot, which starts with its length in bytes."""
    return f"{len(text.encode())} -{text}"
