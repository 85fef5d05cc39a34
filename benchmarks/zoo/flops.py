"""Check parameters and FLOPs against the metadata of torchvision's weights.

Each model is built as its default weights build it, and runs at the size at which torchvision
counted. The metadata counts multiply-adds, which are two FLOPs each.
"""

import argparse
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from torchvision import models

from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import make_request, parse_options
from sphinx_modelgraph.tracing import trace_request

TOLERANCE = 0.02
_DETECTION_SIZES = {"320": 320, "ssd300": 300, "keypoint": 1333}


class Published(NamedTuple):
    name: str
    target: str
    input: str
    parameters: int
    multiply_adds: float


def published() -> Iterator[Published]:
    for kind in ("", "segmentation", "detection", "video", "optical_flow"):
        home = getattr(models, kind, models)
        for name in models.list_models(home):
            weights = models.get_model_weights(name).DEFAULT
            arguments, shape = _setup(kind, name, weights.transforms())
            target = f"{home.__name__}.{name}({arguments})"
            meta = weights.meta
            yield Published(name, target, shape, meta["num_params"], meta["_ops"] * 1e9)


def _setup(kind: str, name: str, transforms) -> tuple[str, str]:
    """The constructor's arguments and the input."""
    if kind == "segmentation":
        aux = "" if name.startswith("lraspp") else ", aux_loss=True"
        return f"weights_backbone=None{aux}", "1,3,520,520"
    if kind == "detection":
        size = next((size for word, size in _DETECTION_SIZES.items() if word in name), 800)
        return "weights_backbone=None", f"[float[3,{size},{size}]]"
    if kind == "video":
        return "", "1,3,16,{},{}".format(*transforms.crop_size)
    if kind == "optical_flow":
        return "", "1,3,512,512; 1,3,512,512"
    (size,) = transforms.crop_size
    arguments = f"image_size={size}" if name.startswith("vit") else ""
    return "aux_logits=False" if name == "googlenet" else arguments, f"1,3,{size},{size}"


def _frozen_parameters(graph: Graph) -> int:
    """Those that become buffers when a detector is built with its weights."""
    norms = (m for m in graph.modules if m.type == "BatchNorm2d" and m.path.startswith("backbone"))
    return sum(weight.size for module in norms for weight in module.weights)


def _fixed_cost(graph: Graph) -> float:
    """Multiply-adds outside the operations that follow a size which depends on values."""
    variable = {node for note in graph.notes if note.kind == "shape" for node in note.nodes}
    for edge in graph.edges:
        if edge.source in variable:
            variable.add(edge.target)
    return sum(node.flops or 0 for node in graph.nodes if node.id not in variable) / 2


def compare(model: Published, graph: Graph) -> Iterator[tuple[str, bool]]:
    """Each difference, and whether it is explained."""
    if extra := graph.parameters - model.parameters:
        frozen = extra == _frozen_parameters(graph)
        reason = ", all in the backbone's batch norms, which the weights freeze into buffers"
        yield f"{extra:+,} parameters{reason * frozen}", frozen
    counted = sum(node.flops or 0 for node in graph.nodes) / 2
    if abs(counted / model.multiply_adds - 1) > TOLERANCE:
        fixed = _fixed_cost(graph)
        by_boxes = fixed < counted and fixed <= model.multiply_adds * (1 + TOLERANCE)
        reason = f"; {fixed / 1e9:.3f} is fixed, and the rest grows with the boxes found"
        text = f"{counted / 1e9:.3f} G multiply-adds, not {model.multiply_adds / 1e9:.3f}"
        yield text + reason * by_boxes, by_boxes


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo.flops", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*", help="a glob, such as 'resnet*'")
    pattern = parser.parse_args().pattern
    chosen = [model for model in published() if fnmatchcase(model.name, pattern)]
    if not chosen:
        parser.error("no model matches")
    differing = unexplained = 0
    for model in chosen:
        request = make_request(parse_options({"input": model.input}), target=model.target)
        found = list(compare(model, trace_request(request)))
        for text, explained in found:
            print(f"{'' if explained else 'FAILED '}{model.name}: {text}", flush=True)
        differing += bool(found)
        unexplained += not all(explained for _, explained in found)
    print(
        f"{len(chosen) - differing} of {len(chosen)} have the published parameters, and operations "
        f"within {TOLERANCE:.0%}. {unexplained} differ for no known reason."
    )
    return int(unexplained > 0)


if __name__ == "__main__":
    sys.exit(main())
