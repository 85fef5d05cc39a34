"""The options `columns` and `sort`: which of a table's values are shown, and in what order."""

import re
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from sphinx_modelgraph.analysis.costs import Amount, Costs
from sphinx_modelgraph.errors import ViewError, suggest
from sphinx_modelgraph.view.table import Column, Row
from sphinx_modelgraph.view.wording.text import printable

#: The columns that a table of layers and one of models share.
COST_COLUMNS = {
    "flops": Column("FLOPs", numeric=True),
    "flops-per-sample": Column("FLOPs per sample", numeric=True),
    "macs": Column("MACs", numeric=True),
    "backward-flops": Column("Backward FLOPs", numeric=True),
    "activations": Column("Activation bytes", numeric=True),
}
# Other words that people type for a column.
_SPELLINGS = {
    "params": "parameters",
    "active": "active-parameters",
    "active-params": "active-parameters",
    "cache": "cache-per-token",
    "kv-cache": "cache-per-token",
    "per-sample": "flops-per-sample",
    "sample-flops": "flops-per-sample",
    "mac": "macs",
    "multiply-adds": "macs",
    "mult-adds": "macs",
    "backward": "backward-flops",
    "activation-bytes": "activations",
    "receptive-fields": "receptive-field",
    "strides": "stride",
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
    number: int | Fraction | None = None


class Entry(NamedTuple):
    """All that one row could show, by column name. It has no cell where nothing applies."""

    cells: dict[str, Cell]
    symbol: str = ""


def count_cell(count: int) -> Cell:
    """A whole number in full: "25,557,032"."""
    return Cell(f"{count:,}", count)


def amount_cell(amount: Amount) -> Cell:
    """A cost in full, with "?" for a part that is not known."""
    known, is_partial = amount
    if not is_partial:
        return count_cell(known)
    return Cell(f"{known:,} + ?" if known else "?", known)


def cost_cells(costs: Costs, ops: Sequence[int], used: Collection[str]) -> dict[str, Cell]:
    """The cells of `ops` in those of the `COST_COLUMNS` that are `used`."""
    measures = {
        "flops": costs.flops,
        "macs": lambda ops: costs.flops(ops).multiply_adds,
        "backward-flops": costs.backward_flops,
        "activations": costs.kept_bytes,
    }
    if costs.has_batch:
        measures["flops-per-sample"] = costs.sample_flops
    return {name: amount_cell(measure(ops)) for name, measure in measures.items() if name in used}


def used_columns(columns: Collection[str], sort: str, known: Mapping[str, Column]) -> set[str]:
    """The columns that are shown or sorted by."""
    return {*columns, column_name(sort.lstrip("-+"), known)} if sort else set(columns)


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

    def key(entry: Entry) -> list[int | Fraction | str]:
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
