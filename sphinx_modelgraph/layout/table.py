"""The tables have moved to `view.tables`."""

from sphinx_modelgraph.view.tables import Column, Row, Table, layer_table, variants_table

__all__ = ["Column", "Row", "Table", "layer_table", "variants_table"]
