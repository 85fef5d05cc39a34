"""Arrays, images and text are inputs where they feed the model, and returned ones are outputs."""

import types

import numpy as np
import pytest
import torch
from PIL import Image

from sphinx_modelgraph.graph import from_json, to_json
from tests.tracing.graphs import Layers, downstream, feeding, nodes_at, notes, only, rows, traced

ARRAY = np.zeros((3, 4), np.float32)
WORDS = {"red": 1.0, "fish": 2.0}


def letters(texts):
    return torch.tensor([list(text.encode()) for text in texts]).float()


def reached_from(graph, name):
    """Which of the layers a to d the input `name` reaches."""
    start = {only(graph, kind="input", name=name).id}
    return "".join(layer for layer in "abcd" if downstream(graph, start) & nodes_at(graph, layer))


@pytest.mark.parametrize(
    ("given", "convert", "kind", "shape"),
    [
        (ARRAY, torch.from_numpy, "ndarray", (3, 4)),
        (ARRAY, torch.as_tensor, "ndarray", (3, 4)),
        (ARRAY, lambda a: torch.Tensor(np.tanh(a) * 2), "ndarray", (3, 4)),
        (np.array([0, 1]), lambda a: torch.eye(4)[a], "ndarray", (2,)),
        ([ARRAY, ARRAY], lambda a: torch.tensor(np.stack(a)), "list[ndarray]", (2, 3, 4)),
        (["abcd", "efgh"], letters, "list[str]", (2,)),
        (["red", "fish"], lambda s: torch.tensor([[WORDS[w]] * 4 for w in s]), "list[str]", (2,)),
        ("red fish", lambda s: torch.tensor([[WORDS[w]] * 4 for w in s.split()]), "str", ()),
        (Image.new("RGBA", (5, 6)), lambda i: torch.tensor(np.array(i)) / 255, "Image", (6, 5, 4)),
    ],
)
def test_data_that_is_no_tensor_is_an_input(given, convert, kind, shape):
    graph = traced(Layers(lambda m, data: m.a(convert(data))), kwargs={"data": given})
    node = only(graph, kind="input")
    assert (node.name, node.facts["type"], node.outputs[0].shape) == ("data", kind, shape)
    assert reached_from(graph, "data") == "a" and not graph.notes
    assert from_json(to_json(graph)) == graph


def test_each_input_reaches_only_what_it_feeds():
    def forward(m, x, sensors, prompts, mode, unused):
        table = m.d(torch.tensor([1.0, 2.0, 3.0, 4.0]))
        total = m.a(x) + m.b(torch.from_numpy(sensors.data * 2)) + m.c(letters(prompts)) + table
        return getattr(total, mode)()

    given = {"x": rows(), "sensors": types.SimpleNamespace(data=ARRAY), "prompts": ["abcd"]}
    graph = traced(Layers(forward), kwargs=given | {"mode": "relu", "unused": ARRAY + 1})
    inputs = [node.name for node in graph.nodes if node.kind == "input"]
    reached = {name: reached_from(graph, name) for name in inputs}
    assert reached == {"x": "a", "sensors.data": "b", "prompts": "c"}
    assert given["sensors"].data is ARRAY and not graph.notes


def test_the_name_of_a_file_that_is_read_is_an_input(tmp_path):
    np.save(path := str(tmp_path / "rows.npy"), ARRAY)
    graph = traced(
        Layers(lambda m, file: m.a(torch.from_numpy(np.load(file)))), kwargs={"file": path}
    )
    assert reached_from(graph, "file") == "a"


@pytest.mark.parametrize(
    ("export", "kind", "shape"),
    [
        (lambda y: y.detach().cpu().numpy(), "ndarray", (3, 4)),
        (lambda y: y.detach().numpy().argmax(1), "ndarray", (3,)),
        (lambda y: y.tolist(), "list[list]", (3, 4)),
        (lambda y: y.sum().item(), "float", ()),
        (lambda y: Image.fromarray(y.byte().numpy()), "Image", (3, 4, 1)),
    ],
)
def test_data_that_is_returned_as_no_tensor_is_an_output(export, kind, shape):
    graph = traced(Layers(lambda m, x: {"heat": export(m.a(x))}), rows())
    node = only(graph, kind="output")
    assert (node.name, node.facts["type"], node.outputs[0].shape) == ("heat", kind, shape)
    assert feeding(graph) == "a" and not graph.notes


def test_each_returned_array_comes_from_its_own_tensor():
    graph = traced(Layers(lambda m, x: (m.a(x).numpy(), m.b(x).numpy()[0])), rows())
    behind = {
        node.name: [n for n in "ab" if node.id in downstream(graph, nodes_at(graph, n))]
        for node in graph.nodes
        if node.kind == "output"
    }
    assert behind == {"0": ["a"], "1": ["b"]} and not graph.notes


def test_an_array_that_numpy_makes_from_several_tensors_has_a_warning():
    graph = traced(Layers(lambda m, x: m.a(x).numpy() + m.b(x).numpy()), rows())
    assert feeding(graph) == "ab" and notes(graph) == ["lost"]
