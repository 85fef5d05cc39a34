"""From a tensor's size to its slab's. More is always larger, but not in proportion."""

from collections.abc import Iterable
from math import prod, sqrt
from typing import NamedTuple

from sphinx_modelgraph.view.maps.sizes import MapSize

_LEAST_SIDE, _LEAST_THICKNESS, _LEAST_LENGTH = 7, 2.5, 14
_VECTOR_WIDTH = 10
# A face recedes to the right by this share of its side.
_RECESSION = 0.3
# How far a signal or a sequence recedes, which has no second axis.
_FLAT = 5


class SlabSize(NamedTuple):
    """The `height` and `thickness` of a slab's front, and how far its face recedes."""

    height: float
    thickness: float
    depth: float


class Scales:
    """The scales for the `sizes` of one figure, whose largest face is `tallest` high."""

    def __init__(self, sizes: Iterable[MapSize], tallest: float, thickest: float) -> None:
        self._tallest, self._thickest = tallest, thickest
        every = list(sizes)
        maps = [size for size in every if not size.is_vector]
        self._has_images = any(len(size.space) > 1 for size in maps)
        self._side = max((side for size in maps for side in self._sides(size)), default=1)
        self._frames = max((prod(size.space[:-2]) for size in maps), default=1)
        self._channels = max((size.channels for size in maps), default=1)
        self._length = max((size.channels for size in every if size.is_vector), default=1)

    def of(self, size: MapSize) -> SlabSize:
        """Vectors have a scale of their own, and stand on end."""
        if size.is_vector:
            share = sqrt(size.channels / max(1, self._length))
            return SlabSize(_LEAST_LENGTH + share * 0.8 * self._tallest, _VECTOR_WIDTH, 0)
        thickness = _LEAST_THICKNESS + self._thickest * sqrt(size.channels / max(1, self._channels))
        # The third axis of a volume makes its whole face larger.
        bulk = (prod(size.space[:-2]) / self._frames) ** 0.15 if size.space[2:] else 1
        height, *width = (self._scaled(side) * bulk for side in self._sides(size))
        return SlabSize(height, thickness, _RECESSION * width[0] if width else _FLAT)

    def _sides(self, size: MapSize) -> tuple[float, ...]:
        if len(size.space) > 1:
            return size.space[-2:]
        # Beside images, 196 tokens are as high as the 14×14 patches that they come from.
        return (sqrt(size.space[0]) if self._has_images else size.space[0],)

    def _scaled(self, side: float) -> float:
        share: float = (side / max(1, self._side)) ** 0.55
        return _LEAST_SIDE + (self._tallest - _LEAST_SIDE) * share
