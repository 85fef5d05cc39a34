"""The viewer's stylesheet and script, each put together from its parts."""

from functools import cache
from pathlib import Path

from sphinx_modelgraph.draw.palette import colour_css

_STATIC = Path(__file__).with_name("static")
# Each uses only those before it. They are joined because modules do not load from file://.
_SCRIPTS = (
    *("elements", "parts", "stage", "scrolling", "zoom", "stepper", "details", "tooltip"),
    *("search", "download", "toolbar", "pointer", "keys", "address", "viewer"),
)


@cache
def viewer_style() -> str:
    """The CSS of all figures on a page."""
    return colour_css() + _read("figure.css") + _read("controls.css")


@cache
def viewer_script() -> str:
    """The script that brings all figures on a page to life. It may run more than once."""
    body = "".join(_read(f"{name}.js") for name in _SCRIPTS)
    return f'(() => {{\n"use strict";\n{body}}})();\n'


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")
