"""What the first cell of a row says: all the layers that the row counts, or a model's name."""

import re
from collections.abc import Sequence
from itertools import takewhile

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.paths import joint_path


def layer_name(item: Item, costs: Costs) -> str:
    """The paths of the modules whose numbers an item adds up: "layer3.1–5.conv2, bn2"."""
    paths = [_paths(twin, costs) for twin in item.twins or [item]]
    first, *others = zip(*paths, strict=False)
    name = joint_path(first)
    parent = name.rpartition(".")[0]
    return ", ".join([name, *(joint_path(each).removeprefix(f"{parent}.") for each in others)])


def _paths(item: Item, costs: Costs) -> list[str]:
    """An item's own path, and those of any fused layers beside it that have parameters."""
    if not item.path:
        return [costs.flow.nodes[item.ops[0]].module]
    beside = [
        part.path
        for part in (item.parts if item.kind == "row" else ())
        if part.path and costs.weights(part) and not f"{part.path}.".startswith(f"{item.path}.")
    ]
    return [item.path, *beside]


def short_names(targets: Sequence[str]) -> list[str]:
    """Targets without what they all begin with: "resnet18" for "torchvision.models.resnet18"."""
    calls = [target.partition("(") for target in targets]
    by_name = [re.fullmatch(r"""(['"])([^'"]+)\1\)""", arguments) for _, _, arguments in calls]
    if len({name for name, _, _ in calls}) == 1 and all(by_name):
        # One factory that takes the model's name, as timm's does.
        return [match[2] for match in by_name if match]
    packages = [re.findall(r"\w+[.:]", name) for name, _, _ in calls]
    shared = "".join(
        words[0] for words in takewhile(lambda w: len(set(w)) == 1, zip(*packages, strict=False))
    )
    return [each if each.endswith(".json") else each.removeprefix(shared) for each in targets]
