"""Lay out each model's default figure, and measure how well it reads in a 750 px column.

A figure is readable when its smallest text is at least 11 px, what shows at first is at most
1,400 px tall and needs no sideways scrolling, no box spans two stages, and the inside of the
main block is on show. The last two are judged from the trace alone, not by the view's own rules.
Every panel, also one that a reader must open, has to be clean: see `tests/layout/flaws.py`.
"""

import argparse
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw
from playwright.sync_api import Page, sync_playwright

from benchmarks.zoo.catalogue import entries
from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.draw.markup import viewer_html
from sphinx_modelgraph.draw.outputs import arrange
from sphinx_modelgraph.draw.panel_pictures import draw_figure
from sphinx_modelgraph.draw.pictures import picture
from sphinx_modelgraph.graph import Graph, read_graph
from sphinx_modelgraph.layout.page.shared_layouts import share_layouts
from sphinx_modelgraph.layout.scene import Scene
from sphinx_modelgraph.layout.text.cards import FONTS
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view import Box, Figure
from tests.layout.flaws import AVOIDABLE, flaws_of, is_series_parallel

COLUMN, LEAST_TEXT, MOST_HEIGHT = 750, 11, 1400
MOST_SLANTED = 0.05
_SHEET_COLUMNS, _SHEET_ROWS = 6, 2
_CONTAINERS = ("Sequential", "ModuleList")
_MEASURE = """() => {
  const figure = document.querySelector(".modelgraph"), view = figure.querySelector(".mg-view");
  const sizes = [...view.querySelectorAll("text, tspan")].map(
    (text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a);
  return [Math.min(...sizes), view.scrollWidth, figure.getBoundingClientRect().height];
}"""


class Readability(NamedTuple):
    """`counts` holds the numbers of panels and edges, and of each flaw."""

    text: float
    height: float
    faults: list[str]
    counts: Counter[str]


def main_blocks(graph: Graph) -> list[list[list[str]]]:
    """The repeated classes that hold the most matrix products, as the operations of each call."""
    calls = {call.id: call for call in graph.calls}
    types = {module.path: module.type for module in graph.modules}
    ops = [node for node in graph.nodes if node.kind == "op"]
    parents = {call.parent for call in graph.calls}
    blocks: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node in ops:
        call, seen = calls[node.call_id], set(_CONTAINERS)
        while call.parent is not None:
            if call.id in parents and (kind := types[call.module]) not in seen:
                seen.add(kind)
                blocks[kind][call.id].append(node.id)
            call = calls[call.parent]
    costly = {node.id for node in ops if node.flops}
    work = {}
    for kind, block in blocks.items():
        counts = [len(costly.intersection(call)) for call in block.values()]
        if sum(count > 1 for count in counts) > 1:
            work[kind] = sum(counts)
    most = max(work.values(), default=0)
    # A stage, its blocks and their attention all have a claim, so any of them will do.
    near = [kind for kind in work if work[kind] >= 0.4 * most and most >= len(costly) / 3]
    return [list(blocks[kind].values()) for kind in near]


def unsaid(graph: Graph, figure: Figure) -> list[str]:
    """What the panels that are shown at first fail to say."""
    shapes = {node.id: r.shape for node in graph.nodes for r in node.outputs[:1] if r.shape}
    owners = [
        {node: box for box in panel.boxes for node in box.nodes}
        for panel in figure.panels[: figure.shown]
    ]

    def boxes(call: list[str], owner: dict[str, Box]) -> list[Box]:
        return list({id(owner[node]): owner[node] for node in call if node in owner}.values())

    def is_open(call: list[str]) -> bool:
        found = (boxes(call, owner) for owner in owners)
        return any(each[1:] or (each and not each[0].has_inside) for each in found)

    def merges_stages(calls: list[list[str]]) -> bool:
        """Within a stage the width may change, but not the resolution as well."""
        results = defaultdict(set)
        for call in calls:
            if len(found := boxes(call, owners[0])) == 1:
                shape = next((shapes[node] for node in call[::-1] if node in shapes), ())
                results[id(found[0]), len(shape)].add(shape)
        axes = (zip(*group, strict=True) for group in results.values())
        return any(sum(len(set(sizes)) > 1 for sizes in each) > 1 for each in axes)

    if not (blocks := main_blocks(graph)):
        return []
    checks = {
        "main block shut": not any(is_open(call) for calls in blocks for call in calls),
        "stages merged": all(map(merges_stages, blocks)),
    }
    return [fault for fault, found in checks.items() if found]


def count_flaws(figure: Figure, scene: Scene) -> Counter[str]:
    """The flaws of the page and of each layout that a reader can open."""
    inner = [placed for placed, _ in share_layouts(figure.panels[figure.shown :])]
    counts: Counter[str] = Counter()
    for panel in (*scene.panels, *inner):
        flaws = flaws_of(panel)
        counts.update(flaws, panels=1, edges=len(panel.routes))
        if is_series_parallel(panel):
            counts["series-parallel panels"] += 1
            counts["series-parallel crossing"] += flaws["crossing"]
    return counts


def read(graph: Graph, figure: Figure, scene: Scene, page: Page | None = None) -> Readability:
    """Measure a figure as a saved file, and in the viewer too if a browser's `page` is given."""
    text = min(size for size, _ in FONTS.values()) * scene.scale
    width, height = scene.width * scene.scale, scene.height * scene.scale
    if page:
        viewer = viewer_html(draw_figure(figure, scene, graph), "model")
        page.set_content(f'<!DOCTYPE html><body style="margin:0;width:{COLUMN}px">{viewer}')
        seen = page.evaluate(_MEASURE)
        text, width, height = min(text, seen[0]), max(width, seen[1]), max(height, seen[2])
    counts = count_flaws(figure, scene)
    checks = {
        "small text": text < LEAST_TEXT,
        "tall": height > MOST_HEIGHT,
        "wide": round(width) > COLUMN,
        **{flaw: counts[flaw] > 0 for flaw in (*AVOIDABLE, "series-parallel crossing")},
    }
    faults = [fault for fault, found in checks.items() if found]
    return Readability(text, height, faults + unsaid(graph, figure), counts)


def save_sheet(pictures: dict[str, bytes], path: Path) -> None:
    """A contact sheet: named figures side by side, at the size that a reader sees."""
    images = {name: Image.open(BytesIO(png)).reduce(2) for name, png in pictures.items()}
    width = max(image.width for image in images.values()) + 20
    height = max(image.height for image in images.values()) + 40
    rows = -(-len(images) // _SHEET_COLUMNS)
    sheet = Image.new("RGB", (width * _SHEET_COLUMNS, height * rows), "white")
    for number, (name, image) in enumerate(images.items()):
        x, y = number % _SHEET_COLUMNS * width, number // _SHEET_COLUMNS * height
        ImageDraw.Draw(sheet).text((x + 4, y + 4), name, "firebrick", font_size=20)
        sheet.paste(image, (x, y + 32))
    sheet.save(path)


def graphs(options: argparse.Namespace) -> Iterator[tuple[str, Graph | None]]:
    """The models that `patterns` names, from `traces` if given. None is one that did not trace."""
    if options.traces:
        for pattern in options.patterns:
            for path in sorted(options.traces.glob(f"{pattern}.json")):
                yield path.stem, read_graph(path)
        return
    from sphinx_modelgraph.tracing import trace_request

    for entry in entries(*options.patterns):
        try:
            yield entry.name, trace_request(entry.request)
        except ModelGraphError:
            yield entry.name, None


@contextmanager
def _browser_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": COLUMN, "height": MOST_HEIGHT})


def _measure(options: argparse.Namespace, page: Page | None) -> Iterator[tuple[str, Readability]]:
    pictures: dict[str, bytes] = {}

    def flush() -> None:
        options.sheets.mkdir(parents=True, exist_ok=True)
        save_sheet(pictures, options.sheets / f"{next(iter(pictures))}.png")
        pictures.clear()

    for name, graph in graphs(options):
        if graph is None:
            yield name, Readability(LEAST_TEXT, 0, ["not traced"], Counter())
            continue
        figure, scene = arrange(graph, ViewOptions(), insides=True)
        yield name, read(graph, figure, scene, page)
        if options.sheets:
            pictures[name] = picture(figure, scene, "png")
        if len(pictures) == _SHEET_COLUMNS * _SHEET_ROWS:
            flush()
    if pictures:
        flush()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo.readability")
    parser.description = __doc__
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs, such as 'timm.res*'")
    parser.add_argument("--traces", type=Path, metavar="DIR", help="use the traces saved there")
    parser.add_argument("--sheets", type=Path, metavar="DIR", help="save contact sheets there")
    parser.add_argument("--browser", action="store_true", help="measure the viewer in Chromium too")
    options = parser.parse_args()
    groups: dict[str, list[Readability]] = defaultdict(list)
    with _browser_page() if options.browser else nullcontext() as page:
        for name, reading in _measure(options, page):
            groups[name.partition(".")[0]].append(reading)
            if reading.faults:
                sizes = f"text {reading.text:.1f} px, {reading.height:.0f} px tall"
                print(f"FAILED {name}: {', '.join(reading.faults)} ({sizes})", flush=True)
    for group, readings in groups.items():
        print(
            f"{group}: {sum(not r.faults for r in readings)} of {len(readings)} readable; "
            f"smallest text {min(r.text for r in readings):.1f} px, "
            f"tallest {max(r.height for r in readings):.0f} px"
        )
    every = [reading for readings in groups.values() for reading in readings]
    counts = sum((reading.counts for reading in every), Counter())
    print(", ".join(f"{name}: {count:,}" for name, count in counts.most_common()))
    is_slanted = counts["slanted"] > MOST_SLANTED * counts["edges"]
    return int(not every or is_slanted or any(reading.faults for reading in every))


if __name__ == "__main__":
    sys.exit(main())
