"""Lay out ever longer stacks of residual blocks, and print the processor time for each box.

The time is linear if the last column stays the same from row to row.
"""

from time import process_time

from sphinx_modelgraph.layout.page.panels import place_panel
from sphinx_modelgraph.view.figure import Arrow, Box, Frame, Name, Panel

_BLOCK = ("Norm", "Query", "Key", "Value", "Attention", "Sum")
# Within a block, where 0 is the last box of the block before.
_ARROWS = ((0, 1), (1, 2), (1, 3), (1, 4), (2, 5), (3, 5), (4, 5), (5, 6), (0, 6))


def stack(blocks: int, direction: str) -> Panel:
    """Framed blocks, each with three parallel branches and a residual."""
    boxes, arrows = [Box("pill", "input", (Name("input"),))], []
    for block in range(blocks):
        arrows += (Arrow(len(boxes) - 1 + a, len(boxes) - 1 + b) for a, b in _ARROWS)
        boxes += (Box("card", "op", (Name(title),), frame=block) for title in _BLOCK)
    frames = tuple(Frame("Block", str(block)) for block in range(blocks))
    return Panel(Name("Stack"), "", tuple(boxes), tuple(arrows), frames, direction=direction)


def main() -> None:
    print("direction  boxes  seconds  µs a box")
    for direction in "TB", "LR":
        for blocks in 20, 80, 320:
            panel, start = stack(blocks, direction), process_time()
            place_panel(panel)
            seconds, boxes = process_time() - start, len(panel.boxes)
            print(f"{direction:9} {boxes:6} {seconds:8.2f} {seconds / boxes * 1e6:9.0f}")


if __name__ == "__main__":
    main()
