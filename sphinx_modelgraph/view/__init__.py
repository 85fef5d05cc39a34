"""Graph to Figure or Table: collapse, fold, hide, focus, fit. Pure functions."""

from sphinx_modelgraph.view.build import MAX_BOXES, MAX_PASSES, build_figure, complete_figure
from sphinx_modelgraph.view.figure import Arrow, Box, Cluster, Figure, Name, Panel
from sphinx_modelgraph.view.table import Column, Row, Table, layer_table, variants_table

__all__ = [
    "MAX_BOXES",
    "MAX_PASSES",
    "Arrow",
    "Box",
    "Cluster",
    "Column",
    "Figure",
    "Name",
    "Panel",
    "Row",
    "Table",
    "build_figure",
    "complete_figure",
    "layer_table",
    "variants_table",
]
