"""The sizes and places of typeset mathematics, from the metrics of Times New Roman."""

import unicodedata
from string import ascii_letters

from sphinx_modelgraph.typeset import Run

_GREEK = "αβγδεζηθικλμνξπρστυφχψω"
# Advance widths in thousandths of the font size.
_UPRIGHT_CHARACTERS = "".join(map(chr, range(32, 127))) + _GREEK + "ΓΔΘΛΞΠΣΥΦΨΩ∑∏√≤≥≈≠∞∂−′·×¬→←…"
_UPRIGHT = (
    "250 333 408 500 500 833 778 180 333 333 500 564 250 333 250 278 500 500 500 500 500 500 500 "
    "500 500 500 278 278 564 564 564 444 921 722 667 667 722 611 556 722 722 333 389 722 611 889 "
    "722 722 556 722 667 556 611 722 722 944 722 722 611 333 278 333 469 500 333 444 500 444 500 "
    "444 333 500 500 278 278 500 278 778 500 500 500 500 333 389 278 500 500 722 500 500 444 480 "
    "200 480 541 524 509 442 471 420 414 523 479 269 504 485 536 452 446 505 499 539 402 495 577 "
    "444 626 658 578 643 722 725 643 722 582 722 731 738 743 713 823 549 549 549 549 549 713 494 "
    "564 219 250 564 564 1000 1000 1000"
)
_ITALIC_CHARACTERS = ascii_letters[26:] + ascii_letters[:26] + _GREEK + "ℓ"
_ITALIC = (
    "611 611 667 722 611 611 722 722 333 444 667 556 833 667 722 611 722 611 500 556 722 611 833 "
    "611 556 556 500 500 444 500 444 278 500 500 278 278 444 278 722 500 500 500 500 389 389 278 "
    "500 444 667 444 444 389 525 498 394 465 394 405 496 491 278 480 433 502 444 428 501 480 493 "
    "358 459 553 440 621 706 416"
)
# Times lacks these signs, so a reader's browser takes them from another font.
_OTHERS = {"⊙": 780, "‖": 500, "∼": 700, "∈": 700, "⌊": 400, "⌋": 400, "⌈": 400, "⌉": 400}
_UPRIGHT_WIDTHS = dict(zip(_UPRIGHT_CHARACTERS, map(int, _UPRIGHT.split()), strict=True)) | _OTHERS
_ITALIC_WIDTHS = _UPRIGHT_WIDTHS | dict(
    zip(_ITALIC_CHARACTERS, map(int, _ITALIC.split()), strict=True)
)
_UNKNOWN = 800
_BOLD_WIDENING = 1.1
# The small letters of Times are lower than those of Arial, so it is set larger.
_ENLARGED = 1.17
# Each further script moves less far than the one before.
_NESTED_SHIFT = 0.75
_SHIFTS = {"^": -0.36, "_": 0.2}


def run_size(run: Run, size: float) -> float:
    """The font size of a run among words of `size`, which no script falls below."""
    return size if run.font == "text" or run.level else round(size * _ENLARGED, 1)


def run_drop(run: Run, size: float) -> float:
    """How far below the line's baseline that of a run is."""
    shifts = (_SHIFTS[mark] * _NESTED_SHIFT**depth for depth, mark in enumerate(run.level))
    return round(sum(shifts) * size * _ENLARGED, 1)


def math_width(run: Run, size: float) -> float:
    """The width of a run of mathematics among words of `size`."""
    widths = _ITALIC_WIDTHS if run.font == "italic" else _UPRIGHT_WIDTHS
    total: float = 0
    for character in run.text:
        if unicodedata.east_asian_width(character) in "WF":
            total += 1000
        elif not unicodedata.combining(character):
            total += widths.get(character, _UNKNOWN)
    if run.font == "bold":
        total *= _BOLD_WIDENING
    return total * run_size(run, size) / 1000
