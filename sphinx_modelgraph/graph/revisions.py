"""Comparing traces that different revisions of the tracer made.

A later revision records more and corrects mistakes, so its trace of an unchanged model differs
from an earlier one. These functions leave out what an earlier revision may lack:

- Weights that torch does not list, of quantized layers and of layers kept in a plain container.
- Arrays, images and text as inputs and outputs, and the tensors of more kinds of container.
- The shortening of absolute paths in settings.
"""

import re
from collections.abc import Collection, Iterator

from sphinx_modelgraph.graph.model import Graph, Module, Node, Weight

#: Raise this whenever the trace of an unchanged model changes.
REVISION = 2
_MOST_LINES = 25
#: The name of a tensor that may have been found inside an object, as "data.x" was.
_ATTRIBUTE = re.compile(r"\.[^\W\d]")


def model_changes(stored: Graph, fresh: Graph) -> str:
    """How the model itself changed, one change to a line, or "" if it did not.

    Only modules, settings, parameters and the shapes of inputs and outputs are compared.
    `stored` is of an earlier revision than `fresh`.
    """
    lines = list(_module_changes(stored, fresh))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"… and {len(lines) - _MOST_LINES + 1} more changes"]
    for kind in ("input", "output"):
        before, after = _ends(stored, kind), _ends(fresh, kind)
        if not (_same_ends(before, after) or _is_sample_of(before, after)):
            lines.append(f"{kind}s: {_listed(before, after)} → {_listed(after, before)}")
    known = {weight.name for module in stored.modules for weight in module.weights}
    unseen = {w.name: w.size for m in fresh.modules for w in m.weights if _is_unseen(w, m, known)}
    if stored.parameters != (parameters := fresh.parameters - sum(unseen.values())):
        lines.append(f"parameters: {stored.parameters:,} → {parameters:,}")
    return "\n".join(" ".join(line.split())[:300] for line in lines)


def was_corrected(old: Graph, new: Graph) -> bool:
    """Whether a later revision seems to follow the same run in another way.

    The operations of the two traces can then not be compared.
    """

    def signs(graph: Graph) -> object:
        ends = [node.name for node in graph.nodes if node.kind in ("input", "output")]
        return graph.device, graph.parameters, [note.kind for note in graph.notes], ends

    is_same_run = (old.tracer, old.mode, old.method) == (new.tracer, new.mode, new.method)
    follows_more = any("wraps" in node.facts or node.op in ("map_", "map2_") for node in new.nodes)
    return is_same_run and (follows_more or signs(old) != signs(new))


def _is_unseen(weight: Weight, module: Module, known: Collection[str]) -> bool:
    """Whether a weight is of a kind that the stored trace may have missed, and it did."""
    return weight.name in module.unlisted and weight.name not in known


def _module_changes(stored: Graph, fresh: Graph) -> Iterator[str]:
    before = {module.path: module for module in stored.modules}
    after = {m.path: m for m in fresh.modules if m.registered or m.path in before}
    for path in before | after:
        was, now, place = before.get(path), after.get(path), path or "(top)"
        if was and now:
            if was.type != now.type or not _same_settings(was.settings, now.settings):
                yield f"~ {place}: {_described(was)} → {_described(now)}"
            elif _weights(was, was) != _weights(now, was):
                yield f"~ {place}: weights {_weights(was, was)} → {_weights(now, was)}"
        elif (module := was or now) and path.rpartition(".")[0] in (after if was else before):
            yield f"{'-' if was else '+'} {place}: {_described(module)}"


def _described(module: Module) -> str:
    return f"{module.type}({module.settings})"


def _weights(module: Module, stored: Module) -> str:
    known = {weight.name for weight in stored.weights}
    found = [
        f"{weight.name.rpartition('.')[2]} {weight.size:,}{'' if weight.trainable else ' frozen'}"
        for weight in module.weights
        if not _is_unseen(weight, module, known)
    ]
    return f"({', '.join(found)})"


def _same_settings(stored: str, fresh: str) -> bool:
    """In `fresh`, "…" stands for the folders of a path, or for the end of a long text."""
    if stored == fresh or "…" not in fresh:
        return stored == fresh
    pieces = re.split("…/?", fresh)
    position = len(pieces[0])
    for piece in pieces[1:]:
        if (position := stored.find(piece, position)) < 0:
            # The full paths may have pushed the rest past the limit on the length.
            return stored.endswith("…")
        position += len(piece)
    return stored.startswith(pieces[0]) and stored.endswith((pieces[-1], "…"))


def _ends(graph: Graph, kind: str) -> list[Node]:
    return [node for node in graph.nodes if node.kind == kind]


def _shapes(node: Node) -> str:
    return ", ".join(
        f"{result.dtype}[{','.join(map(str, result.shape))}]"
        if result.shape is not None
        else result.value or ""
        for result in node.outputs
    )


def _same_ends(stored: list[Node], fresh: list[Node]) -> bool:
    """Whether the inputs, or the outputs, agree as far as both revisions can see them.

    Plain tensors must all be there, in order. A tensor inside an object may have been missed,
    listed twice or given a private name, and so may what is no tensor.
    """
    plain = [node for node in fresh if node.form != "attribute" and "type" not in node.facts]
    held = {node.name: _shapes(node) for node in fresh if node.form == "attribute"}
    held |= {node.name: _shapes(node) for node in fresh if "type" in node.facts}
    stored_names, matched = {node.name for node in stored}, 0
    plain_shapes, held_shapes = set(map(_shapes, plain)), set(held.values())
    for node in stored:
        shapes, due = _shapes(node), plain[matched] if matched < len(plain) else None
        if node.name in held:
            if held[node.name] != shapes:
                return False
        elif (
            due
            and (due.name == node.name or due.name not in stored_names)
            and _shapes(due) == shapes
        ):
            matched += 1
        elif shapes not in held_shapes and not (
            _ATTRIBUTE.search(node.name) and shapes in plain_shapes
        ):
            return False
    return matched == len(plain)


def _is_sample_of(stored: list[Node], fresh: list[Node]) -> bool:
    """Whether the outputs were what a lazy distribution holds, and now are a sample of it."""
    is_sample = [(node.kind, node.name) for node in fresh] == [("output", "sample")]
    return is_sample and all(node.name not in ("", "sample") for node in stored)


def _listed(nodes: list[Node], others: list[Node]) -> str:
    """The first few of `nodes` that `others` lacks."""
    known = {(node.name, _shapes(node)) for node in others}
    extra = [node for node in nodes if (node.name, _shapes(node)) not in known] or nodes
    texts = [f"{node.name} {_shapes(node)}".strip() for node in extra[:2]]
    return ", ".join(texts + [f"{len(extra) - 2} more"] * (len(extra) > 2)) or "none"
