"""Lay out each model for a column, a page's width and a slide, and count the figures that work.

A figure works when it fits the size with text as large as promised, has no avoidable flaw by
`tests/layout/flaws.py`, and shows the inside of its main block as `readability.py` judges that.
"""

import argparse
import sys
from collections import Counter
from itertools import product
from pathlib import Path

from benchmarks.zoo.readability import graphs, unsaid
from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.draw.outputs import arrange
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.layout.text.cards import FONTS
from sphinx_modelgraph.request import make_view, parse_options
from tests.layout.flaws import AVOIDABLE, flaws_of

_MM = 96 / 25.4
#: The width, the height and the least text of each size, in CSS pixels.
SIZES = {
    "85mm x 130mm": (85 * _MM, 130 * _MM, 7 / 0.75),
    "175mm x 70mm": (175 * _MM, 70 * _MM, 7 / 0.75),
    "16:9": (960, 540, 14),
}
TARGET = 0.95


def faults_of(graph: Graph, size: str, style: str) -> list[str]:
    """What is wrong with the figure of `graph` at one of `SIZES`."""
    try:
        figure, scene = arrange(graph, make_view(parse_options({"size": size, "style": style})))
    except ModelGraphError:
        return ["refused"]
    width, height, text = SIZES[size]
    flaws = sum(map(flaws_of, scene.panels), Counter[str]())
    checks = {
        "wide": scene.width * scene.scale > width + 0.01,
        "tall": scene.height * scene.scale > height + 0.01,
        "small text": min(size for size, _ in FONTS.values()) * scene.scale < text - 0.001,
        "main block shut": "main block shut" in unsaid(graph, figure),
        **{flaw: flaws[flaw] > 0 for flaw in AVOIDABLE},
    }
    return [fault for fault, found in checks.items() if found]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo.print_sizes")
    parser.description = __doc__
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs, such as 'timm.res*'")
    parser.add_argument("--traces", type=Path, metavar="DIR", help="use the traces saved there")
    parser.add_argument("--styles", nargs="+", default=["paper", "boxes"], help="styles to try")
    options = parser.parse_args()
    cases = list(product(options.styles, SIZES))
    works: Counter[tuple[str, str]] = Counter()
    count = 0
    for name, graph in graphs(options):
        count += 1
        for style, size in cases:
            faults = faults_of(graph, size, style) if graph else ["not traced"]
            works[style, size] += not faults
            if faults:
                print(f"FAILED {name}, {style} at {size}: {', '.join(faults)}", flush=True)
    for style, size in cases:
        print(f"{style} at {size}: {works[style, size]} of {count}")
    return int(not count or any(works[case] < TARGET * count for case in cases))


if __name__ == "__main__":
    sys.exit(main())
