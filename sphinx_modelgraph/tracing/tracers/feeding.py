"""Finding which arrays, images and texts among a model's arguments feed which tensors.

Torch does not see a tokenizer or NumPy at work, only the tensor that they end in. So the model
runs once more for each such argument, with other contents, and the tensors that change are its.
"""

from collections.abc import Callable
from typing import Any

from sphinx_modelgraph.tracing.recording.containers import map_items
from sphinx_modelgraph.tracing.recording.draft import GraphDraft
from sphinx_modelgraph.tracing.recording.foreign import ForeignValue
from sphinx_modelgraph.tracing.recording.runs import ModelRun
from sphinx_modelgraph.tracing.subjects.state import Snapshot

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


def swap_argument(run: ModelRun, snapshot: Snapshot, key: str, new: Any) -> None:
    """Give `run` the value `new` for the array, image or text that it has under `key`."""
    for item in run.foreign_inputs():
        if item.key == key:
            if not isinstance(item.value, str):  # The model's own settings may hold the same word.
                snapshot.swap(item.value, new)
            run.args, run.kwargs = _swapped((run.args, run.kwargs), item.value, new)


def _swapped(value: Any, old: Any, new: Any) -> Any:
    if value is old:
        return new
    inner = map_items(value, "", lambda _, item: _swapped(item, old, new))
    return value if inner is None else inner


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
