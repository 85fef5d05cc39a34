"""Graphs as rows of text: the layers of one model, or the totals of several."""

from sphinx_modelgraph.view.tables.layers import layer_table
from sphinx_modelgraph.view.tables.variants import variants_table, zoo_table

__all__ = ["layer_table", "variants_table", "zoo_table"]
