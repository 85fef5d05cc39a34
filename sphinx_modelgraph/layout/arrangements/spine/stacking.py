"""Stacks things from the top down, each as high as those already above it allow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

#: An "entry" is a level line into the side of a box. "top" and "bottom" are a frame's.
FootprintKind = Literal["box", "bar", "entry", "text", "top", "bottom"]
# Things this near to one another sideways count as one above the other.
_SIDE_AIR = 4
# From a thing to the one below it. A line needs more above a box, for its corner and arrowhead.
_GAPS: dict[FootprintKind, dict[FootprintKind, int]] = {
    "box": {"bar": 8, "entry": 12, "text": 2, "top": 11, "bottom": 9},
    "bar": {"box": 14, "bar": 8, "entry": 10, "text": 3, "top": 9, "bottom": 9},
    "entry": {"box": 12, "bar": 9, "entry": 9, "text": 3, "top": 9, "bottom": 9},
    "text": {"box": 3, "bar": 3, "entry": 3, "text": 2, "top": 3, "bottom": 3},
    "top": {"box": 7, "bar": 5, "entry": 5, "text": 2, "top": 6, "bottom": 6},
    "bottom": {"box": 15, "bar": 8, "entry": 9, "text": 3, "top": 10, "bottom": 7},
}


class Footprint(NamedTuple):
    """A part of a thing, with its top and bottom measured from the thing's own y."""

    kind: FootprintKind
    left: float
    right: float
    top: float
    bottom: float


@dataclass(eq=False)
class Stacked:
    """A thing in the stack, and those that rest on it with their least distance."""

    y: float
    sinks: bool
    below: list[tuple["Stacked", float]] = field(default_factory=list)


class Skyline:
    """`step` is the distance from a box to the next."""

    def __init__(self, step: int, has_rising_arrows: bool) -> None:
        self._gaps = {**_GAPS, "box": {**_GAPS["box"], "box": step}}
        if has_rising_arrows:
            # An arrowhead needs room below a box too.
            self._gaps["box"].update({"bar": 14, "entry": 18, "bottom": 13})
        self._things: list[Stacked] = []
        # The footprints that can still be seen from below.
        self._exposed: list[tuple[Footprint, Stacked]] = []

    def add(self, footprints: Sequence[Footprint], sinks: bool) -> Stacked:
        """Put a thing below all that it overlaps sideways."""
        thing = Stacked(max(-footprint.top for footprint in footprints), sinks)
        for footprint in footprints:
            for above, holder in self._exposed:
                if (
                    above.left - _SIDE_AIR < footprint.right
                    and footprint.left < above.right + _SIDE_AIR
                ):
                    gap = self._gaps[above.kind][footprint.kind]
                    holder.below.append((thing, distance := above.bottom + gap - footprint.top))
                    thing.y = max(thing.y, holder.y + distance)
        for footprint in footprints:
            self._cover(footprint)
        self._exposed += ((footprint, thing) for footprint in footprints)
        self._things.append(thing)
        return thing

    def _cover(self, footprint: Footprint) -> None:
        """Keep in sight only what `footprint` does not lie below."""
        exposed, low, high = [], footprint.left, footprint.right
        for above, holder in self._exposed:
            kind, left, right, top, bottom = above
            if right < low or high < left:
                exposed.append((above, holder))
                continue
            if left < low:
                exposed.append((Footprint(kind, left, low, top, bottom), holder))
            if high < right:
                exposed.append((Footprint(kind, high, right, top, bottom), holder))
        self._exposed = exposed

    def let_sink(self) -> None:
        """Move the things that sink down to what rests on them."""
        for thing in reversed(self._things):
            if thing.sinks and thing.below:
                thing.y = min(other.y - distance for other, distance in thing.below)
