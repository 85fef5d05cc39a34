"""Results as text."""

from collections.abc import Sequence
from typing import NamedTuple


class Target(NamedTuple):
    """A goal, what was measured, and whether that meets it.

    `met` is None for a figure that has no limit of its own, and serves to compare two checkouts.
    """

    goal: str
    measured: str
    met: bool | None = None

    @property
    def verdict(self) -> str:
        return {True: "met", False: "MISSED", None: ""}[self.met]


def print_table(title: str, rows: Sequence[Sequence[object]]) -> None:
    """Print `rows`, of which the first is the header, with the first column to the left."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    print(f"\n{title}")
    for first, *rest in rows:
        cells = (f"{cell!s:>{width}}" for cell, width in zip(rest, widths[1:], strict=True))
        print(f"  {first!s:<{widths[0]}}", *cells, sep="  ", flush=True)
