"""A receptive field and its stride in words: "212", "3×35", "global", "1/2"."""

from collections.abc import Iterable, Sequence

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.receptive_fields import Extent, ReceptiveFields

#: A global field is wider than any that has a number.
_GLOBAL_WIDTH = 2**63


def widest_extents(fields: ReceptiveFields, results: Iterable[Outlet]) -> Sequence[Extent]:
    """The extents of that one of `results` which sees the most. The last wins a tie."""
    found = [extents for outlet in results if (extents := fields.of(outlet))]
    return found[0] if len(found) == 1 else max(reversed(found), key=width_of, default=())


def width_of(extents: Sequence[Extent]) -> int:
    """A number by which fields are ordered. An unknown one comes first."""
    named = {"global": _GLOBAL_WIDTH, "unknown": 0}
    return max(named[each.width] if isinstance(each.width, str) else each.width for each in extents)


def field_text(extents: Sequence[Extent]) -> str:
    """The width along each axis, or one width if they agree."""
    return _per_axis(["?" if each.width == "unknown" else str(each.width) for each in extents])


def stride_text(extents: Sequence[Extent]) -> str:
    """The stride along each axis that still has positions."""
    if any(each.width == "unknown" for each in extents):
        return ""
    return _per_axis([str(each.stride) for each in extents if each.stride is not None])


def _per_axis(texts: list[str]) -> str:
    return texts[0] if len(set(texts)) == 1 else "×".join(texts)
