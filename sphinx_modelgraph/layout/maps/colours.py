"""The author's colours on a figure of feature maps."""

from msgspec.structs import replace

from sphinx_modelgraph.layout.scene import PlacedPanel, Polygon
from sphinx_modelgraph.view.edits.colours import Colouring
from sphinx_modelgraph.view.figure import Figure, Panel


def coloured_maps(panel: Panel, placed: PlacedPanel, colouring: Colouring) -> PlacedPanel:
    """A family's colour goes to its slabs and its swatch, and any other to a whole stack."""
    if not colouring.rules:
        return placed
    of_family = {rule.family: rule.colour for rule in colouring.rules if rule.family}
    others = colouring._replace(rules=[rule for rule in colouring.rules if not rule.family])

    def painted(polygons: tuple[Polygon, ...], colour: str = "") -> tuple[Polygon, ...]:
        return tuple(replace(p, role=colour or of_family.get(p.role, p.role)) for p in polygons)

    stacks = zip(others.applied(Figure((panel,))).panels[0].boxes, placed.boxes, strict=True)
    boxes = (replace(box, polygons=painted(box.polygons, stack.colour)) for stack, box in stacks)
    return replace(placed, boxes=tuple(boxes), polygons=painted(placed.polygons))
