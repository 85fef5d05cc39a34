"""Amounts of memory, as text and as bytes."""

import re

from sphinx_modelgraph.errors import RequestError

DEFAULT_MAX_MEMORY = 4 * 10**9
_PREFIXES = ("", "k", "M", "G", "T")


def parse_bytes(value: object) -> int:
    """Read "4GB", "512 MiB" or a number of bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?)?b?", str(value).strip().lower())
    if not match or not float(match[1]):
        raise RequestError(
            f"Cannot read the memory limit {value!r}. Write a size such as '8GB', "
            "or a number of bytes."
        )
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def format_bytes(count: int) -> str:
    """`count` with three significant digits and a decimal unit: "46.8 MB"."""
    power = 0
    while count >= 999.5 * 1000**power and power < len(_PREFIXES) - 1:
        power += 1
    return f"{count / 1000**power:.3g} {_PREFIXES[power]}B"
