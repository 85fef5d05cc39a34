"""Readable names for the boxes and frames of a file, valid as ids in SVG, TikZ and draw.io."""

import re

from sphinx_modelgraph.view import Figure


def element_names(figure: Figure) -> dict[str, str]:
    """A unique name for each box and frame, by the id of its mark: "layer1-0-conv1" for "p0b3".

    Names come from module paths, so they outlast a change elsewhere in the model.
    """
    names: dict[str, str] = {}
    taken = set()
    for page, panel in enumerate(figure.panels[: figure.shown]):
        ids = {f"p{page}b{number}": box.id for number, box in enumerate(panel.boxes)}
        ids |= {f"p{page}f{n}": f"frame-{frame.id}" for n, frame in enumerate(panel.frames)}
        for mark, text in ids.items():
            name = stem = "-".join(re.findall(r"[A-Za-z0-9_]+", text))
            if not stem[:1].isalpha():
                name = stem = f"box-{stem}".rstrip("-")
            number = 1
            while name in taken:
                number += 1
                name = f"{stem}_{number}"
            names[mark] = name
            taken.add(name)
    return names
