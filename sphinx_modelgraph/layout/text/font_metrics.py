"""Text widths in Arial, so that a layout does not depend on the build machine's fonts."""

import unicodedata
from functools import lru_cache

from sphinx_modelgraph.layout.text.math_metrics import math_width
from sphinx_modelgraph.typeset import Run, Typeset

_CHARACTERS = "".join(map(chr, range(32, 127))) + "×·→−÷…–›\u2002"
# Advance widths in thousandths of the font size, in the order of _CHARACTERS.
_REGULAR = (
    "278 278 355 556 556 889 667 191 333 333 389 584 278 333 278 278 556 556 556 556 556 556 "
    "556 556 556 556 278 278 584 584 584 556 1015 667 667 722 722 667 611 778 722 278 500 667 "
    "556 833 722 778 667 778 722 667 611 722 667 944 667 667 611 278 278 278 469 556 333 556 "
    "556 500 556 556 278 556 556 222 222 500 222 833 556 556 556 556 333 500 278 556 500 722 "
    "500 500 500 334 260 334 584 584 278 1000 584 549 1000 556 333 500"
)
_BOLD = (
    "278 333 474 556 556 889 722 238 333 333 389 584 278 333 278 278 556 556 556 556 556 556 "
    "556 556 556 556 333 333 584 584 584 611 975 722 722 722 722 667 611 778 722 278 556 722 "
    "611 833 722 778 667 778 722 667 611 722 667 944 667 667 611 333 278 333 584 556 333 556 "
    "611 556 611 556 333 611 611 278 278 556 278 889 611 611 611 611 389 556 333 611 556 778 "
    "556 556 500 389 280 389 584 584 278 1000 584 549 1000 556 333 500"
)
_WIDTHS = {
    bold: dict(zip(_CHARACTERS, map(int, widths.split()), strict=True))
    for bold, widths in ((False, _REGULAR), (True, _BOLD))
}


@lru_cache(maxsize=8192, typed=True)
def text_width(text: str, size: float, bold: bool = False) -> float:
    """The width of one line, in the unit of `size`."""
    if isinstance(text, Typeset):
        return sum(run_width(run, size, bold) for run in text.runs)
    widths = _WIDTHS[bold]
    return sum(widths.get(c) or _guess(c, widths) for c in text) * size / 1000


def run_width(run: Run, size: float, bold: bool) -> float:
    """The width of one run of a typeset text whose words have `size`."""
    return text_width(run.text, size, bold) if run.font == "text" else math_width(run, size)


def _guess(character: str, widths: dict[str, int]) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    if unicodedata.east_asian_width(character) in "WF":
        return 1000
    return widths.get(unicodedata.normalize("NFD", character)[0], 650)
