"""What the colours of a figure of boxes stand for."""

from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.figure import CHANGES, Figure, Legend, Name

FAMILY_NAMES = {
    "conv": "Convolution",
    "linear": "Linear or MLP",
    "norm": "Normalization",
    "activation": "Activation",
    "attention": "Attention",
    "experts": "Experts",
    "resample": "Pooling or resampling",
    "embedding": "Embedding",
    "recurrent": "Recurrent",
    "dropout": "Dropout",
    "block": "Block of layers",
    "op": "Other operation",
    "parameter": "Parameter",
    "saved": "Saved tensor",
    "buffer": "Buffer",
    "constant": "Constant",
}
#: In place of a role: the entry for a dashed outline.
DASHED = "dashed"


def legend_of(figure: Figure, view: ViewOptions) -> Legend:
    """An entry for each colour if the author asks for a legend.

    Unasked, there is one for the colours that say more than the titles of their boxes.
    """
    is_asked = "legend" in view.show
    if "legend" in view.hide:
        return ()
    boxes = [box for panel in figure.panels[: figure.shown] for box in panel.boxes]
    entries: dict[str, tuple[Name, ...]] = {}
    told = {box.colour for box in boxes if box.legend}
    for box in boxes:
        if box.legend:
            entries[box.colour or box.family] = (Name(box.legend),)
        elif box.emphasis in CHANGES and (is_asked or view.style == "paper"):
            entries[f"{box.emphasis}-fill"] = (Name(box.emphasis.capitalize()),)
        elif is_asked and box.emphasis != "quiet" and box.form in ("card", "entry"):
            words = FAMILY_NAMES.get(box.family, box.family.replace("_", " ").capitalize())
            known = entries.get(box.colour or box.family, ())
            # One colour of the author's may take boxes of several families.
            is_new = not known or (box.colour not in told and Name(words) not in known)
            entries[box.colour or box.family] = (*known, Name(words)) if is_new else known
    is_paper = figure.panels and figure.panels[0].is_paper
    if (is_asked or is_paper) and any(b.is_frozen and "frozen" not in b.remarks for b in boxes):
        entries[DASHED] = (Name("Frozen"),)
    return tuple(entries.items())
