"""Two folders of stored traces, lined up model by model."""

import re
import warnings
from collections import Counter
from pathlib import Path

from sphinx_modelgraph.errors import FormatError, ModelGraphWarning, RequestError
from sphinx_modelgraph.graph import Graph, read_graph

# A site's files end in a digest of the options that they were traced with.
_DIGEST = re.compile(r"-[0-9a-f]{10}$")


def paired_traces(old: Path, new: Path) -> dict[str, tuple[Graph | None, Graph | None]]:
    """The old and the new graph of each model, by its name.

    Files pair by name. Of those left over, two of one target pair too: only its options changed.
    """
    before, after = _traces_in(old), _traces_in(new)
    gone, come = (
        Counter(_target(name) for name in mine if name not in theirs)
        for mine, theirs in ((before, after), (after, before))
    )
    successors = {_target(name): name for name in after if name not in before}
    for name in [name for name in before if name not in after]:
        if gone[_target(name)] == come[_target(name)] == 1:
            before[successors[_target(name)]] = before.pop(name)
    names = sorted(before | after)
    uses = Counter(map(_target, names))
    return {
        _target(name) if uses[_target(name)] == 1 else name: (before.get(name), after.get(name))
        for name in names
    }


def _target(name: str) -> str:
    return _DIGEST.sub("", name)


def _traces_in(folder: Path) -> dict[str, Graph]:
    if not folder.is_dir():
        raise RequestError(f"{folder} is not a folder. Give two folders, or two models.")
    graphs = {}
    for path in sorted(folder.rglob("*.json")):
        try:
            graphs[path.relative_to(folder).with_suffix("").as_posix()] = read_graph(path)
        except FormatError as error:
            if _DIGEST.search(path.stem):
                raise
            warnings.warn(f"Passed over: {error}", ModelGraphWarning, stacklevel=1)
    return graphs
