"""Show each model's default figure in a 750 px column of Chromium, and measure what is seen.

A figure is readable when its smallest text is at least 11 px, what shows at first is at most
1,400 px tall and needs no sideways scrolling, no box spans two stages, and the inside of the
main block is on show. The last two are judged from the trace alone, not by the view's own rules.
"""

import argparse
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Page, sync_playwright

from benchmarks.zoo.catalogue import entries
from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.draw import draw_figure, make_figure, viewer_html
from sphinx_modelgraph.graph import Graph, read_graph
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view import Box, Figure

COLUMN, LEAST_TEXT, MOST_HEIGHT = 750, 11, 1400
_CONTAINERS = ("Sequential", "ModuleList")
_MEASURE = """() => {
  const figure = document.querySelector(".modelgraph");
  const sizes = [...figure.querySelectorAll(".mg-view text, .mg-view tspan")].map(
    (text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a);
  const scrolls = [...figure.querySelectorAll(".mg-view .mg-picture")].some(
    (picture) => picture.scrollWidth > picture.clientWidth + 1);
  return [Math.min(...sizes), figure.getBoundingClientRect().height, scrolls];
}"""


class Reading(NamedTuple):
    text: float
    height: float
    faults: list[str]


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


def read(page: Page, graph: Graph) -> Reading:
    """Draw the default figure of `graph` on `page`, and measure it."""
    figure = make_figure(graph, ViewOptions())
    viewer = viewer_html(draw_figure(figure), "model")
    page.set_content(f'<!DOCTYPE html><body style="margin:0;width:{COLUMN}px">{viewer}')
    text, height, scrolls = page.evaluate(_MEASURE)
    checks = {"small text": text < LEAST_TEXT, "tall": height > MOST_HEIGHT, "wide": scrolls}
    faults = [fault for fault, found in checks.items() if found]
    return Reading(text, height, faults + unsaid(graph, figure))


def _graphs(options: argparse.Namespace):
    if options.traces:
        for pattern in options.patterns:
            for path in sorted(options.traces.glob(f"{pattern}*.json")):
                yield path.stem, read_graph(path)
        return
    from sphinx_modelgraph.tracing import trace_request

    for entry in entries(*options.patterns):
        try:
            yield entry.name, trace_request(entry.request)
        except ModelGraphError:
            yield entry.name, None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo.readability")
    parser.description = __doc__
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs, such as 'timm.res*'")
    parser.add_argument("--traces", type=Path, metavar="DIR", help="use the traces saved there")
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="save each figure there")
    options = parser.parse_args()
    options.patterns = [p.rstrip("*") if options.traces else p for p in options.patterns]
    groups: dict[str, list[Reading]] = defaultdict(list)
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": COLUMN, "height": MOST_HEIGHT})
        for name, graph in _graphs(options):
            reading = read(page, graph) if graph else Reading(LEAST_TEXT, 0, ["not traced"])
            groups[name.partition(".")[0]].append(reading)
            if graph and options.screenshots:
                page.locator(".modelgraph").screenshot(path=options.screenshots / f"{name}.png")
            if reading.faults:
                sizes = f"text {reading.text:.1f} px, {reading.height:.0f} px tall"
                print(f"FAILED {name}: {', '.join(reading.faults)} ({sizes})", flush=True)
    for group, readings in groups.items():
        print(
            f"{group}: {sum(not r.faults for r in readings)} of {len(readings)} readable; "
            f"smallest text {min(r.text for r in readings):.1f} px, "
            f"tallest {max(r.height for r in readings):.0f} px"
        )
    return int(any(r.faults for readings in groups.values() for r in readings))


if __name__ == "__main__":
    sys.exit(main())
