"""A finished table: plain text in rows and columns, which every format shows alike."""

from msgspec import Struct

from sphinx_modelgraph.graph import Symbol


class Column(Struct, frozen=True):
    """A column's title, and whether it holds numbers."""

    title: str
    numeric: bool = False
    #: Its cells name the rows, and link to each row's `symbol`.
    is_name: bool = False


class Row(Struct, frozen=True):
    """One text for each column, and the key of the class or function that the row is about."""

    cells: tuple[str, ...]
    symbol: str = ""


class Table(Struct, frozen=True):
    """Rows under columns. Where there is a `total`, it is the sum of the rows."""

    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    total: Row | None = None
    #: What the reader should know about the numbers.
    notes: tuple[str, ...] = ()
    symbols: dict[str, Symbol] = {}
    #: What the author should know about the options.
    warnings: tuple[str, ...] = ()
