"""The option `size`: the room in a paper or on a slide that a figure must fit."""

import re
from typing import NamedTuple

_POINTS = {"mm": 72 / 25.4, "cm": 72 / 2.54, "in": 72, "pt": 1, "px": 0.75}
_NUMBER = r"(\d+(?:[.,]\d+)?|\.\d+)"
_UNIT = "|".join(_POINTS)
_LENGTHS = re.compile(rf"{_NUMBER}\s*({_UNIT})?(?:\s*(?:[x×*]|by)\s*{_NUMBER}\s*({_UNIT})?)?")
_RATIO = re.compile(rf"{_NUMBER}\s*:\s*{_NUMBER}")
# In points. A slide is 540 px high, and PDF readers refuse pages of more than 200 inches.
_SLIDE_HEIGHT, _LONGEST = 405, 13_680


class Size(NamedTuple):
    """Lengths in points, of which an inch has 72. A `height` of 0 leaves it free."""

    width: float
    height: float = 0
    #: The unit in which the author wrote it.
    unit: str = "mm"
    #: The size of the smallest text.
    text: float = 7
    #: A slide keeps its whole height, and any other page is only as high as its figure.
    is_slide: bool = False
    #: It is the room that a builder has, and no wish of the author's, so it refuses no figure.
    is_offer: bool = False

    def __str__(self) -> str:
        lengths = (length / self.step for length in (self.width, self.height) if length)
        return " x ".join(f"{round(length, 1):g}{self.printed_unit}" for length in lengths)

    @property
    def printed_unit(self) -> str:
        """A unit that is fine enough for whole numbers."""
        return self.unit if self.unit in ("pt", "px") else "mm"

    @property
    def step(self) -> float:
        """The length of that unit."""
        return _POINTS[self.printed_unit]


def parse_size(value: object) -> Size:
    """Read "85mm", "170mm x 60mm" or "16:9". Raises ValueError."""
    text = str(value).strip().lower()
    if ratio := _RATIO.fullmatch(text):
        across, down = map(_number, ratio.groups())
        size = Size(_SLIDE_HEIGHT * across / down if down else 0, _SLIDE_HEIGHT, "px", 10.5, True)
    elif (match := _LENGTHS.fullmatch(text)) and (unit := match[2] or match[4]):
        height = _number(match[3]) * _POINTS[match[4] or unit] if match[3] else 0
        if match[3] and not height:
            raise ValueError("Leave the height out, or give one above zero.")
        size = Size(_number(match[1]) * _POINTS[unit], height, unit)
    else:
        raise ValueError(
            "Write a width such as 85mm, a width and a height such as 170mm x 60mm, or 16:9. "
            f"The units are {', '.join(_POINTS)}."
        )
    if size.width < 1 or max(size.width, size.height) > _LONGEST:
        raise ValueError("Each side must be from 1pt to 190in.")
    return size


def _number(text: str) -> float:
    return float(text.replace(",", "."))
