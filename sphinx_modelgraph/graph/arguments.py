"""The arguments of an operation as typed values, and the JSON in which a trace holds them.

`x[:, idx]` has the arguments `(Operand(0), (slice(None), Operand(1)))`, which are stored as
`[{"tensor": 0}, [{"slice": [null, null, null]}, {"tensor": 1}]]`.
"""

import enum
import math
from typing import Any

from msgspec import Struct


class Operand(Struct, frozen=True):
    """A tensor among the arguments. Its number is the `input` of the edges that bring it."""

    number: int


class Unknown(enum.Enum):
    """An argument whose value the trace does not hold, such as a number read from a tensor."""

    UNKNOWN = "unknown"


UNKNOWN = Unknown.UNKNOWN


def encoded(value: Any) -> Any:
    """The stored form of an argument. Tuples and lists are both stored as lists."""
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Operand):
        return {"tensor": value.number}
    if isinstance(value, tuple | list):
        return [encoded(item) for item in value]
    if isinstance(value, slice):
        return {"slice": encoded((value.start, value.stop, value.step))}
    if isinstance(value, complex):
        return {"complex": encoded((value.real, value.imag))}
    return {"ellipsis": True} if value is ... else {"unknown": True}


def decoded(stored: Any) -> Any:
    """The argument that `stored` stands for, with a tuple for each list."""
    if not isinstance(stored, (list, tuple, dict)):
        return stored
    match stored:
        case list() | tuple():
            return tuple(map(decoded, stored))
        case {"tensor": int(number)}:
            return Operand(number)
        case {"slice": [start, stop, step]}:
            return slice(decoded(start), decoded(stop), decoded(step))
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"complex": [float(real), float(imaginary)]}:
            return complex(real, imaginary)
        case {"ellipsis": True}:
            return ...
    return UNKNOWN
