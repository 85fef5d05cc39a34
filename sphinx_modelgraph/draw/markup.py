"""A drawing as HTML: the viewer's markup, and a page that holds nothing else."""

import re
from collections.abc import Mapping
from html import escape, unescape
from pathlib import Path

from sphinx_modelgraph.draw.drawing import Drawing, DrawnPanel
from sphinx_modelgraph.draw.svg import LINK
from sphinx_modelgraph.layout.scene import WIDEST
from sphinx_modelgraph.view.wording.text import listed, plural

#: The folder with modelgraph.css and modelgraph.js.
STATIC = Path(__file__).with_name("static")


def figure_html(
    drawing: Drawing,
    *,
    id: str,
    links: Mapping[str, str] | None = None,
    alt: str = "",
    width: str = "",
) -> str:
    """The element of one figure. `id` is unique on the page; `links` maps symbol keys to URLs."""
    name, count = escape(id), drawing.shown
    panels = [_panel(p, number, name, links or {}) for number, p in enumerate(drawing.panels)]
    shown = panels[0]
    if count > 1:
        widest = max(max(panel.least_width, panel.width) for panel in drawing.panels[1:count])
        shown += f'<div class="mg-side" style="--mg-w:{widest}px">{"".join(panels[1:count])}</div>'
    more = ""
    if panels[count:]:
        classes = [panel.title for panel in drawing.panels[count:] if panel.symbol]
        titles = f": {listed(classes, 4)}" if classes else ""
        summary = f"Inside {plural(len(panels) - count, 'more block' if count > 1 else 'block')}"
        more = (
            f'<details class="mg-more"><summary>{summary}{escape(titles)}</summary>'
            f'<div class="mg-panels">{"".join(panels[count:])}</div></details>'
        )
    style = f' style="width:{escape(width)};--mg-least:0"' if width else ""
    return (
        f'<div class="modelgraph" id="{name}" role="group" '
        f'aria-label="{escape(alt or drawing.description)}"{style}>'
        f'<div class="mg-view"><div class="mg-stage"><div class="mg-panels">{shown}</div></div>'
        f"</div>{_notes(drawing.notes)}{more}</div>"
    )


def viewer_html(drawing: Drawing, id: str) -> str:
    """The figure with its stylesheet and script, for a notebook or any other page."""
    css, script = (
        (STATIC / f"modelgraph.{kind}").read_text(encoding="utf-8") for kind in ("css", "js")
    )
    return f"<style>{css}</style>{figure_html(drawing, id=id)}<script>{script}</script>"


def page_html(drawing: Drawing) -> str:
    """A self-contained page, which follows the system's light or dark setting."""
    title = escape(drawing.panels[0].title)
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>{title}</title></head>'
        '<body data-theme="auto" '
        'style="max-width:1100px;margin:1em auto;padding:0 8px;background:Canvas">'
        f'<main><h1 style="font:bold 1.2em Arial,sans-serif">{title}</h1>'
        f"{viewer_html(drawing, 'model')}</main></body></html>\n"
    )


def _panel(panel: DrawnPanel, number: int, name: str, links: Mapping[str, str]) -> str:
    def link(match: re.Match[str]) -> str:
        key, content = match.groups()
        return linked(unescape(key), content)

    def linked(symbol: str, content: str) -> str:
        return f'<a href="{escape(links[symbol])}">{content}</a>' if symbol in links else content

    title = escape(panel.title)
    tag = f'<span class="mg-badge">{panel.tag}</span> ' if panel.tag else ""
    subtitle = (
        f"{' ' if number else ' · '}<span>{escape(panel.subtitle)}</span>" if panel.subtitle else ""
    )
    kind = " mg-tied" if panel.tag else " mg-block" if number else ""
    kind += " mg-wide" if panel.width > WIDEST else ""
    return (
        f'<div class="mg-panel{kind}" id="{name}-panel{number}" '
        f'style="--mg-w:{max(panel.least_width, panel.width)}px;--mg-picture:{panel.width}px">'
        f'<div class="mg-title">{tag}<b>{linked(panel.symbol, title)}</b>{subtitle}</div>'
        f'<div class="mg-picture"><svg xmlns="http://www.w3.org/2000/svg" width="{panel.width}" '
        f'height="{panel.height}" viewBox="0 0 {panel.width} {panel.height}" role="group" '
        f'aria-label="{title}">{LINK.sub(link, panel.svg)}</svg></div>{_notes(panel.notes)}</div>'
    )


def _notes(notes: tuple[str, ...]) -> str:
    return "".join(f'<div class="mg-note">{escape(note)}</div>' for note in notes)
