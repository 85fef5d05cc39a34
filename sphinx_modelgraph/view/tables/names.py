"""What the first cell of a row says: all the layers that the row counts, or a model's name."""

import re
from collections.abc import Sequence
from itertools import takewhile

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.simplify.paths import joint_path

_MOST_NAMES = 3


def layer_name(item: Item, costs: Costs) -> str:
    """The paths of the modules whose numbers an item adds up: "layer3.1–5.conv2, bn2".

    Loose operations go by the module that runs them, which is "" at the top.
    """
    paths = [_paths(twin, costs) for twin in item.twins or [item]]
    first, *others = map(joint_path, zip(*paths, strict=False))
    others = [other.removeprefix(f"{first.rpartition('.')[0]}.") for other in others]
    if len(others) >= _MOST_NAMES:
        return f"{first} … {others[-1]}"
    member = typical(item)
    parts = member.parts if member.kind == "group" else ()
    # The result may be that of loose operations after the modules.
    goes_on = any(part.path for part in parts) and not parts[-1].path
    return ", ".join([first, *others]) + " …" * (goes_on and not first.endswith("…"))


def _paths(item: Item, costs: Costs) -> list[str]:
    """An item's own path, and those of fused layers with parameters, in running order."""
    if item.kind == "row":
        held = (part.path for part in item.parts if costs.weights(part))
        paths = [item.path if f"{path}.".startswith(f"{item.path}.") else path for path in held]
        paths.append(item.path)
    elif item.is_fold and item.path in costs.flow.modules:
        # The rows of a list of convolutions may take their norms from a second list.
        rows = [_paths(part, costs) for part in item.parts if part.kind == "row"]
        columns = map(joint_path, zip(*rows, strict=False))
        others = [path for path in columns if not f"{path}.".startswith(f"{item.path}.")]
        paths = [item.path, *others, *_loose_weights(item, costs)]
    elif item.path and " … " not in item.path and not (item.scope and item.scope.is_group):
        paths = [item.path, *_loose_weights(item, costs)]
    else:
        members = (part for part in item.parts if part.path or part.parts)
        paths = [path for part in members for path in _paths(part, costs)]
    return list(dict.fromkeys(filter(None, paths))) or [costs.flow.nodes[item.ops[0]].module]


def _loose_weights(item: Item, costs: Costs) -> list[str]:
    """The parameters that the operations between the modules of a repeat read."""
    groups = (part for part in item.parts if item.is_fold and part.kind == "group")
    loose = (part for group in groups for part in group.parts if part.kind == "op")
    names = (name for part in loose for name in costs.weights(part))
    return [name for name in names if not name.startswith(f"{item.path}.")]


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
