"""A drawing as HTML: the viewer's markup, and a page that holds nothing else.

The figure is one `svg` element, which needs no script. The data, with the other pictures, waits in
a `template`, where neither the browser's find nor a site's search sees it.
"""

import re
from collections.abc import Mapping
from html import escape, unescape

from sphinx_modelgraph.draw.assets import viewer_script, viewer_style
from sphinx_modelgraph.draw.drawing import Drawing
from sphinx_modelgraph.draw.viewer_data import SymbolLinks, viewer_data
from sphinx_modelgraph.layout.scene import WIDEST

# A picture's links are left open.
_LINK = re.compile(r'<a data-symbol="([^"]*)">(.*?)</a>', re.DOTALL)


def figure_html(
    drawing: Drawing,
    *,
    id: str = "",
    links: Mapping[str, SymbolLinks] | None = None,
    alt: str = "",
    width: str = "",
) -> str:
    """The element of one figure. Only with an `id` does it keep its place in the page's URL."""
    links = links or {}

    def link(match: re.Match[str]) -> str:
        url = next(filter(None, links.get(unescape(match[1]), ())), "")
        return f'<a href="{escape(url)}">{match[2]}</a>' if url else match[2]

    shown = "".join(
        f'<g class="mg-panel" transform="translate({x:g} {y:g})">{_LINK.sub(link, picture.svg)}</g>'
        for (x, y), picture in zip(drawing.places, drawing.pictures, strict=False)
    )
    classes = (
        "modelgraph"
        + " mg-sized" * bool(width)
        + " mg-wide" * (drawing.width * drawing.scale > WIDEST)
    )
    classes += " mg-gray" * drawing.is_gray
    attributes = f' id="{escape(id)}"' * bool(id) + f' style="width:{escape(width)}"' * bool(width)
    return (
        f'<div class="{classes}"{attributes} role="group" '
        f'aria-label="{escape(alt or drawing.description)}">'
        '<div class="mg-stage"><div class="mg-view">'
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{drawing.width * drawing.scale:.0f}" '
        f'height="{drawing.height * drawing.scale:.0f}" '
        f'viewBox="0 0 {drawing.width} {drawing.height}">'
        f'<g class="mg-backdrop">{drawing.backdrop}</g>{shown}</svg></div></div>'
        f'<template><script type="application/json">{viewer_data(drawing, links)}</script>'
        "</template></div>"
    )


def viewer_html(drawing: Drawing, id: str = "") -> str:
    """The figure with its stylesheet and script, for a notebook or any other page."""
    figure = figure_html(drawing, id=id)
    return f"<style>{viewer_style()}</style>{figure}<script>{viewer_script()}</script>"


def page_html(drawing: Drawing) -> str:
    """A self-contained page, which follows the system's light or dark setting."""
    title = escape(drawing.title)
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>{title}</title></head>'
        f'<body class="modelgraph-page" data-theme="auto"><main><h1>{title}</h1>'
        f"{viewer_html(drawing, 'model')}</main></body></html>\n"
    )
