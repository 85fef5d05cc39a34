"""The row and the column of each stack. Stacks are given by their sources, in running order."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

# A map rises by at least this factor. One more token, as for a class, is no rise.
_RISE = 1.5
Sources = Sequence[Sequence[int]]


class GridCell(NamedTuple):
    row: int
    column: int


def strip_cells(sources: Sources) -> list[GridCell]:
    """The longest chain is the first row. Other chains, such as a second tower, lie below it."""
    columns: list[int] = []
    for feeding in sources:
        columns.append(max((columns[source] + 1 for source in feeding), default=0))
    users = _users(sources)
    for stack in reversed(range(len(sources))):
        # A side input stands just before where it is needed, and a tower of its own starts level.
        if not sources[stack] and users[stack]:
            columns[stack] = min(columns[user] for user in users[stack]) - 1
    rows: dict[int, int] = {}
    taken: dict[int, set[int]] = defaultdict(set)
    while len(rows) < len(sources):
        chain = _longest_chain(sources, rows)
        after = [columns[user] for user in users[chain[-1]] if user in rows]
        before = [columns[source] for source in sources[chain[0]] if source in rows]
        # Its row is kept free from where it forks to where it joins.
        start = min(columns[chain[0]], max(before, default=columns[chain[0]]) + 1)
        span = range(start, max(columns[chain[-1]] + 1, min(after, default=0)))
        row = next(row for row in range(len(sources)) if taken[row].isdisjoint(span))
        taken[row].update(span)
        rows.update(dict.fromkeys(chain, row))
    return [GridCell(rows[stack], columns[stack]) for stack in range(len(sources))]


def skip_levels(sources: Sources, spaces: Sequence[tuple[int, ...]]) -> int:
    """At how many resolutions a map that has been smaller is joined with another."""
    areas = _areas(spaces)
    lowest: list[float] = []
    skips = set()
    for stack, feeding in enumerate(sources):
        # The smallest map that anything on the way to it has been.
        lowest.append(min([areas[stack] or inf, *(lowest[source] for source in feeding)]))
        is_risen = any(_RISE * lowest[source] < areas[stack] for source in feeding)
        if is_risen and len(feeding) > 1:
            skips.add(areas[stack])
    return len(skips)


def u_cells(sources: Sources, spaces: Sequence[tuple[int, ...]], is_steep: bool) -> list[GridCell]:
    """A row for each resolution. Each change of row is a step to the right, unless `is_steep`."""
    areas = _areas(spaces)
    users, cells = _users(sources), list[GridCell]()
    for stack, area in enumerate(areas):
        # An input that is resized at once needs no row of its own.
        if not sources[stack] and len(users[stack]) == 1 and areas.count(area) == 1:
            areas[stack] = areas[users[stack][0]]
    levels = sorted(set(areas) - {0}, reverse=True)
    ends: dict[int, int] = defaultdict(lambda: -1)
    for stack, feeding in enumerate(sources):
        # Vectors, such as an embedded time step, have the last row.
        row = levels.index(areas[stack]) if areas[stack] else len(levels)
        column = ends[row] + 1
        for source in (s for s in feeding if areas[s] or not areas[stack]):
            turns = cells[source].row > row and not any(
                cells[s].row > cells[source].row for s in sources[source] if areas[s]
            )
            is_bottom = row == len(levels) - 1 and any(
                areas[user] > areas[stack] for user in users[stack]
            )
            column = max(column, cells[source].column + (not is_steep or turns or is_bottom))
        ends[row] = column
        cells.append(GridCell(row, column))
    return cells


def _areas(spaces: Sequence[tuple[int, ...]]) -> list[int]:
    """The number of positions in each map; 0 for a vector."""
    return [area if (area := prod(space)) > 1 else 0 for space in spaces]


def _users(sources: Sources) -> list[list[int]]:
    users: list[list[int]] = [[] for _ in sources]
    for stack, feeding in enumerate(sources):
        for source in feeding:
            users[source].append(stack)
    return users


def _longest_chain(sources: Sources, placed: dict[int, int]) -> list[int]:
    chains: dict[int, list[int]] = {}
    for stack, feeding in enumerate(sources):
        if stack not in placed:
            before = (chains[source] for source in feeding if source in chains)
            chains[stack] = [*max(before, key=len, default=[]), stack]
    return max(chains.values(), key=len)
