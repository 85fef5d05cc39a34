"""A Graph as JSON text, one record to a line so that a change reads well in a diff."""

from pathlib import Path

import msgspec

from sphinx_modelgraph.errors import FormatError
from sphinx_modelgraph.graph.model import Graph
from sphinx_modelgraph.graph.upgrade import as_stored, upgraded

FORMAT = 1
_LISTS = ("notes", "modules", "calls", "nodes", "edges")


class _Header(msgspec.Struct):
    format: int


def to_json(graph: Graph) -> str:
    """The stored form of `graph`."""
    graph = as_stored(graph)
    encode = msgspec.json.Encoder().encode
    fields = []
    for field in msgspec.structs.fields(graph):
        value = getattr(graph, field.name)
        if not value and not field.required:
            continue
        if field.name in _LISTS:
            text = b"[\n" + b",\n".join(map(encode, value)) + b"\n]"
        elif field.name == "symbols":
            pairs = (encode(key) + b":" + encode(value[key]) for key in sorted(value))
            text = b"{\n" + b",\n".join(pairs) + b"\n}"
        else:
            text = encode(value)
        fields.append(encode(field.name) + b": " + text)
    return (b"{\n" + b",\n".join(fields) + b"\n}\n").decode()


def from_json(text: str | bytes, origin: str = "The trace") -> Graph:
    """Read a stored trace. `origin` names it in error messages."""
    try:
        if isinstance(text, bytes):
            # PowerShell's `>` writes UTF-16.
            text = text.decode("utf-16" if text[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
        text = text.lstrip("\ufeff")
        version = msgspec.json.decode(text, type=_Header).format
        if version > FORMAT:
            raise FormatError(
                f"{origin} has format {version}, and this release reads formats up to {FORMAT}. "
                "Upgrade sphinx-modelgraph."
            )
        graph = msgspec.json.decode(text, type=Graph)
        _check(graph)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        conflict = isinstance(text, str) and "\n<<<<<<<" in text
        cause = "it holds an unresolved merge conflict" if conflict else error
        raise FormatError(
            f"{origin} is damaged or is not a trace: {cause}. "
            "Restore it from version control, or delete it and trace the model again."
        ) from None
    return upgraded(graph)


def read_graph(path: Path) -> Graph:
    """Read the stored trace at `path`."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FormatError(f"Cannot read the trace {path}: {error.strerror}.") from None
    return from_json(data, str(path))


def _check(graph: Graph) -> None:
    """Raise ValueError unless the records agree with each other."""
    if graph.format < 1:
        raise ValueError(f"there is no format {graph.format}")
    position = {node.id: index for index, node in enumerate(graph.nodes)}
    if len(position) != len(graph.nodes):
        raise ValueError("two nodes have the same id")

    def check_result(node: str, output: int) -> None:
        if node not in position:
            raise ValueError(f"node {node!r} is referred to, but missing")
        if not 0 <= output < max(1, len(graph.nodes[position[node]].outputs)):
            raise ValueError(f"node {node!r} has no result {output}")

    for edge in graph.edges:
        check_result(edge.source, edge.output)
        check_result(edge.target, 0)
        if position[edge.source] >= position[edge.target]:
            raise ValueError(f"node {edge.target!r} comes before {edge.source!r}, which feeds it")
    begun: set[str | None] = set()
    for call in graph.calls:
        parent_began = call.parent in begun if begun else (call.id, call.parent) == ("", None)
        if call.id in begun or not parent_began:
            raise ValueError(f"call {call.id!r} is repeated or comes before its parent")
        begun.add(call.id)
        for port in call.inputs + call.outputs:
            check_result(port.node, port.output)
