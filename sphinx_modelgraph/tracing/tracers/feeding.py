"""Finding which arrays, images and texts among a model's arguments feed which tensors.

Torch does not see a tokenizer or NumPy at work, only the tensor that they end in. So the model
runs once more for each such argument, with other contents, and the tensors that change are its.
"""

from collections.abc import Callable
from typing import Any

from sphinx_modelgraph.tracing.recording.draft import GraphDraft
from sphinx_modelgraph.tracing.recording.foreign import ForeignValue

#: Runs the model with this value for the argument under this key. None means that it refused.
Rerun = Callable[[str, Any], GraphDraft | None]
#: Past this many arguments, the rest are not worth a run each.
_MAX_TRIED = 16


def link_foreign_inputs(draft: GraphDraft, rerun: Rerun) -> None:
    """Give an input node, with its edges, to each foreign argument that feeds the model."""
    if not draft.imports:
        return
    given = draft.foreign_arguments
    fed = [_fed_by(item, draft, rerun) if n < _MAX_TRIED else None for n, item in enumerate(given)]
    explained = {node for nodes in fed for node in nodes or ()}
    unexplained = [node for node in draft.imports if node not in explained]
    for item, nodes in zip(given, fed, strict=True):
        if nodes:
            draft.add_foreign_input(item, nodes)
        elif nodes is None and unexplained and not item.may_be_setting:
            # The model takes no other value, so all that is left may come from this one.
            node = draft.add_foreign_input(item, unexplained)
            if len(unexplained) > 1 or sum(nodes is None for nodes in fed) > 1:
                draft.remark("untested", item.key, node)


def _fed_by(item: ForeignValue, draft: GraphDraft, rerun: Rerun) -> list[str] | None:
    """The nodes whose data changes with `item`, or None if that cannot be found out."""
    found: list[str] | None = None if None in draft.imports.values() else []
    was_tried = False
    for variant in item.variants():
        other = rerun(item.key, variant)
        if other is None:
            continue
        was_tried, shared = True, draft.imports.keys() & other.imports.keys()
        changed = [n for n in draft.imports if n in shared and other.imports[n] != draft.imports[n]]
        if changed:
            return changed
    return found if was_tried else None
