"""A model's finished equations and the list of their symbols, as plain data."""

from typing import NamedTuple

from msgspec import Struct


class Equation(NamedTuple):
    """One equation: LaTeX with no `$` or environment, and the same as plain text."""

    latex: str
    text: str


class Meaning(NamedTuple):
    """The symbols of one role, such as "Inputs". Each entry has some of them, and their shape."""

    role: str
    entries: tuple[tuple[tuple[Equation, ...], str], ...]


class Equations(Struct, frozen=True):
    """A model's equations in running order."""

    lines: tuple[Equation, ...]
    meanings: tuple[Meaning, ...]
    #: What the reader should know, and what the author should know about the options.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
