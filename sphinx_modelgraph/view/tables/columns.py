"""The options `columns` and `sort`: which of a table's values are shown, and in what order."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sphinx_modelgraph.errors import ViewError, suggest
from sphinx_modelgraph.view.tables.table import Column, Row
from sphinx_modelgraph.view.wording.text import printable

# Other words that people type for a column.
_SPELLINGS = {
    "params": "parameters",
    "active": "active-parameters",
    "active-params": "active-parameters",
    "cache": "cache-per-token",
    "kv-cache": "cache-per-token",
    "per-sample": "flops-per-sample",
    "sample-flops": "flops-per-sample",
    "inputs": "input",
    "input-shape": "input",
    "outputs": "output",
    "output-shape": "output",
    "shape": "output",
    "shapes": "output",
}


class Cell(NamedTuple):
    """A text, and the number behind it where it sorts as one."""

    text: str = ""
    number: int | None = None


class Entry(NamedTuple):
    """All that one row could show, by column name. It has no cell where nothing applies."""

    cells: dict[str, Cell]
    symbol: str = ""


def count_cell(count: int) -> Cell:
    """A whole number in full: "25,557,032"."""
    return Cell(f"{count:,}", count)


def flops_cell(flops: int, unknown: bool) -> Cell:
    """A cost, with "?" for a part that is not known."""
    text = (f"{flops:,} + ?" if flops else "?") if unknown else f"{flops:,}"
    return Cell(text, flops)


def column_name(typed: str, known: Mapping[str, Column]) -> str:
    """The key in `known` of the column that the user means."""
    name = re.sub(r"[\s_-]+", "-", typed.strip().lower())
    name = next(iter(known)) if name == "name" and name not in known else _SPELLINGS.get(name, name)
    if name not in known:
        raise ViewError(
            f"This table has no column {typed!r}.{suggest(name, known)} "
            f"Its columns are {', '.join(known)}."
        )
    return name


def chosen_columns(typed: Sequence[str], known: Mapping[str, Column]) -> dict[str, Column]:
    """The columns that `typed` names. The one that names the rows is first unless it is placed."""
    names = [column_name(each, known) for each in typed]
    unplaced = [name for name, column in known.items() if column.is_name and name not in names]
    return {name: known[name] for name in (*unplaced, *names)}


def sorted_entries(entries: list[Entry], sort: str, known: Mapping[str, Column]) -> list[Entry]:
    """`entries` by the column `sort`, falling after a "-". Those without a value come last."""
    if not sort:
        return entries
    name = column_name(sort.lstrip("-+"), known)

    def key(entry: Entry) -> list[int | str]:
        cell = entry.cells[name]
        if cell.number is not None:
            return [cell.number]
        # Digits count as numbers, so that resnet50 comes before resnet101.
        parts = re.split(r"(\d+)", cell.text.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    valued = sorted((e for e in entries if name in e.cells), key=key, reverse=sort[0] == "-")
    return valued + [entry for entry in entries if name not in entry.cells]


def row_of(entry: Entry, columns: Collection[str]) -> Row:
    """The cells of `entry` that are in `columns`."""
    cells = (printable(entry.cells.get(name, Cell()).text) for name in columns)
    return Row(tuple(cells), entry.symbol)
