"""Colours on a light page. Each is used for one thing only, so it also marks that thing in SVG.

Hues come from the Okabe–Ito set, lightened to carry dark text. The stylesheet has a variable
for each name here, and the dark counterparts.
"""

FILLS = {
    "conv": "#d6e8fa",
    "linear": "#fbdde6",
    "norm": "#e9e2fa",
    "activation": "#fbf3c0",
    "attention": "#fde3c2",
    "resample": "#d0f2e2",
    "embedding": "#cdf0f4",
    "recurrent": "#f9d7c9",
    "dropout": "#efece4",
    "block": "#dfe5ee",
    "op": "#f3f4f6",
    "input": "#eef3f8",
    "output": "#eef3f7",
    "junction": "#fefefe",
    "parameter": "lightblue",
    "saved": "orange",
    "buffer": "#e2eedb",
    "constant": "#f1efe9",
    "value": "lightgrey",
    "body": "#ffffff",
    "cluster": "#f9fafc",
}
STROKES = {
    "border": "#7d8ba1",
    "edge": "#5b6b82",
    "value-edge": "lightgrey",
    "frame": "#a9b4c4",
    "accent": "#1d4ed8",
    "alert": "#b3261e",
}
#: The colour of text in each role.
INKS = {
    "title": "#111827",
    "head": "#111827",
    "plain": "#111827",
    "muted": "#434e60",
    "repeat": STROKES["accent"],
    "tag": STROKES["accent"],
    "alert": STROKES["alert"],
}
#: Fills the cell in which a cluster's title is set.
TITLE_MARKER = "#f9fafd"
FONT = "Arial"
FONT_STACK = "Arial,Helvetica,'Liberation Sans',Arimo,sans-serif"
