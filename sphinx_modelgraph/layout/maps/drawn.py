"""One stack with its caption, drawn around the point at which its arrows' axis meets its middle."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from sphinx_modelgraph.layout.maps.scales import Scales, SlabSize
from sphinx_modelgraph.layout.scene import Point, Polygon, Rect, Text
from sphinx_modelgraph.layout.text.cards import span, width_of
from sphinx_modelgraph.layout.text.headings import Spans, widest, wrap
from sphinx_modelgraph.view.maps.stacks import SlabStack
from sphinx_modelgraph.view.maps.wording import MOST_SLABS, Caption

CAPTION_LINE = 15
# A face rises by this share of how far it recedes.
_RISE = 0.8
_SLAB_GAP = 1.5
_TEXT_WIDTH = 110
_LEAST_WIDTH = 20


class DrawnStack(NamedTuple):
    """The `polygons` reach `half` a height above and below the axis, and `reach` to each side."""

    polygons: tuple[Polygon, ...]
    half: float
    reach: float
    above: tuple[Spans, ...]
    beneath: tuple[Spans, ...]

    @property
    def width(self) -> int:
        """An even number, so that its middle is a whole pixel."""
        return 2 * ceil(max(2 * self.reach, widest([*self.above, *self.beneath]), _LEAST_WIDTH) / 2)

    @property
    def top(self) -> int:
        """How far it reaches above the axis."""
        return ceil(self.half) + len(self.above) * CAPTION_LINE + 2 * bool(self.above)

    def placed(self, at: Point, floor: float) -> tuple[Rect, tuple[Polygon, ...], tuple[Text, ...]]:
        """Its room, shapes and text, with the text beneath it starting at the height `floor`."""
        polygons = tuple(
            Polygon(tuple(Point(x + at.x, y + at.y) for x, y in p.points), p.role, p.shade)
            for p in self.polygons
        )
        top, bottom = at.y - self.top, floor + len(self.beneath) * CAPTION_LINE
        texts = (*_centred(self.above, at.x, top), *_centred(self.beneath, at.x, floor))
        return Rect(at.x - self.width / 2, top, self.width, bottom - top), polygons, texts


def draw_stack(
    stack: SlabStack, caption: Caption, scales: Scales, most: int = MOST_SLABS
) -> DrawnStack:
    """Of a run of more than `most` like slabs, fewer are drawn, and the caption counts them."""
    slabs = [slab for run in stack.runs for slab in run[: most if caption.tally else MOST_SLABS]]
    sizes = [scales.of(slab.size) for slab in slabs]
    # The middles of all slabs lie on one line, so a smaller one stands out of its neighbour's face.
    starts, x = [], 0.0
    for size in sizes:
        starts.append(x - size.depth / 2)
        x += size.thickness + (_SLAB_GAP if size.depth else 3)
    left = min(starts)
    right = max(s + size.thickness + size.depth for s, size in zip(starts, sizes, strict=True))
    polygons = tuple(
        polygon
        for slab, size, start in zip(slabs, sizes, starts, strict=True)
        for polygon in _faces(start - (left + right) / 2, size, slab.family)
    )
    name, count = span(caption.name.text, "plain", caption.name.symbol), span(caption.tally, "tag")
    title = (
        [name, count._replace(text=f" {count.text}")] if name.text and count.text else [name, count]
    )
    beneath = [(span(caption.channels, "title"),)] * bool(caption.channels)
    beneath += [(span(line, "muted"),) for line in caption.lines]
    return DrawnStack(
        polygons,
        max(size.height + _RISE * size.depth for size in sizes) / 2,
        (right - left) / 2,
        tuple(wrap(title, _TEXT_WIDTH)),
        (*beneath, *wrap([span(caption.note, "plain")], _TEXT_WIDTH)),
    )


def _faces(x: float, size: SlabSize, role: str) -> Iterator[Polygon]:
    """The front, the top and the face of a slab whose front starts at `x`."""
    height, thickness, depth = size
    rise = _RISE * depth
    top, bottom, right = (rise - height) / 2, (rise + height) / 2, x + thickness
    yield Polygon(_points((x, top), (right, top), (right, bottom), (x, bottom)), role)
    if depth:
        far = right + depth, top - rise
        yield Polygon(_points((x, top), (x + depth, top - rise), far, (right, top)), role, "light")
        corners = (right, top), far, (right + depth, bottom - rise), (right, bottom)
        yield Polygon(_points(*corners), role, "dark")


def _points(*corners: tuple[float, float]) -> tuple[Point, ...]:
    return tuple(Point(*corner) for corner in corners)


def _centred(lines: tuple[Spans, ...], x: float, y: float) -> Iterator[Text]:
    for number, line in enumerate(lines):
        width = width_of(line)
        yield Text(line, Rect(x - width / 2, y + number * CAPTION_LINE, width, CAPTION_LINE))
