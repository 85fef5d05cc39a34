"""A graph says where it may be missing flow, and where it depends on the dummy values."""

import io
import math
import pickle
import random

import numpy as np
import pytest
import torch
from torch.nn.attention.flex_attention import flex_attention

from tests.tracing.graphs import Layers, notes, only, rows, traced


def written_by_numpy(m, x):
    target = m.b(x).detach()
    target.numpy()[:] = m.a(x).detach().numpy()
    return target


def saved_and_loaded(tensor):
    file = io.BytesIO()
    torch.save(tensor, file)
    return torch.load(io.BytesIO(file.getvalue()))


def rebuilt_by_item(tensor):
    blank = torch.zeros(4)
    for index in range(4):
        blank[index] = tensor[0, index].item() * 2
    return blank


TRIPS = {
    "from_numpy": lambda h: torch.from_numpy(np.tanh(h.numpy())),
    "as_tensor": lambda h: torch.as_tensor(np.tanh(np.asarray(h))),
    "tensor": lambda h: torch.tensor(h.cpu().numpy() * 2),
    "legacy constructor": lambda h: torch.FloatTensor(h.numpy() * 2),
    "legacy constructor of a list": lambda h: torch.Tensor(h.tolist()),
    "legacy constructor of scalars": lambda h: torch.Tensor(list(h[0])),
    "ufunc": np.tanh,
    "array as an operand": lambda h: torch.ones(3, 4) * h.numpy(),
    "numpy scalar": lambda h: torch.ones(4) * np.median(h.numpy()),
    "indices from numpy": lambda h: torch.ones(4)[np.argsort(h.numpy()[0])],
    "indices from a list": lambda h: torch.ones(4)[h[0].argsort().tolist()],
    "list": lambda h: torch.tensor(h.tolist()),
    "new_tensor": lambda h: torch.ones(1).new_tensor(h.tolist()),
    "arithmetic on an item": lambda h: torch.ones(4) * math.exp(h.sum().item()),
    "item that is also compared": lambda h: (
        h.new_ones(4) * (math.exp(v) if (v := h.abs().sum().item()) > 0 else 1)
    ),
    "items one by one": rebuilt_by_item,
    "pickle": lambda h: pickle.loads(pickle.dumps(h)),
    "save": saved_and_loaded,
    "bytes": lambda h: torch.frombuffer(bytearray(h.numpy().tobytes()), dtype=h.dtype).view(3, 4),
}


@pytest.mark.parametrize("trip", TRIPS)
def test_data_that_leaves_torch_and_comes_back_is_marked(trip):
    graph = traced(Layers(lambda m, x: m.b(x) + TRIPS[trip](m.a(x).detach())), rows())
    (note,) = (note for note in graph.notes if note.kind == "lost")
    assert note.warns
    assert note.nodes
    assert set(note.nodes) <= {node.id for node in graph.nodes}


@pytest.mark.filterwarnings("ignore")
def test_an_operator_that_hides_the_models_code_is_marked_if_that_code_holds_tensors():
    def attend(x, **how):
        return flex_attention(*[x.repeat(1, 4)[None, None]] * 3, **how)

    def biased(m, x):
        bias = m.b(x)
        return attend(m.a(x), score_mod=lambda score, b, h, row, column: score + bias[row, 0])

    assert notes(traced(Layers(biased), rows())) == ["lost"]
    assert notes(traced(Layers(lambda m, x: attend(m.a(x))), rows())) == []


def test_a_write_by_numpy_is_marked():
    assert "lost" in notes(traced(Layers(written_by_numpy), rows()))


def test_a_model_that_returns_no_tensor_is_marked():
    (note,) = traced(Layers(lambda m, x: (m.a(x), None)[1]), rows()).notes
    assert note.warns
    assert "no tensor" in note.message


@pytest.mark.parametrize("measure", [torch.sum, torch.count_nonzero])
def test_an_item_used_as_it_is_keeps_an_edge(measure):
    graph = traced(Layers(lambda m, x: m.b(x) * measure(m.a(x)).item()), rows())
    ends = (only(graph, op="item").id, only(graph, op="mul").id, "value")
    assert ends in [(edge.source, edge.target, edge.kind) for edge in graph.edges]
    assert "lost" not in notes(graph)


def test_an_output_that_no_input_reaches_is_named():
    graph = traced(Layers(lambda m, x: {"real": m.a(x), "idle": m.b(torch.ones_like(x))}), rows())
    (note,) = graph.notes
    assert (note.kind, note.nodes) == ("unreached", (only(graph, name="idle").id,))
    assert "'idle'" in note.message


@pytest.mark.parametrize(
    ("forward", "kind"),
    [
        (lambda m, x: m.a(x) if x.sum() > 0 else m.b(x), "branch"),
        (lambda m, x: m.b(x) * 0.5 if m.a(x).max().item() > 0 else m.c(x) * 0.5, "branch"),
        (lambda m, x: m.a(x) / math.sqrt(len(x)) if x.max().item() > 0 else x, "branch"),
        (lambda m, x: m.a(x) * math.sqrt(torch.rand(()).item()), "branch"),
        (lambda m, x: random.choice((m.a, m.b))(x), "branch"),
        (lambda m, x: x if np.random.rand() < 0.5 else m.a(x), "branch"),
        (lambda m, x: (m.a, m.b)[x[0, :2].argmax()](x), "branch"),
        (lambda m, x: m.a(x) if torch.equal(x, x * 2) else m.b(x), "branch"),
        (lambda m, x: m.a(x)[: int(x.sum()) % 3 + 1], "branch"),
        (lambda m, x: m.a(x) if torch.rand(()) < 0.5 else m.b(x), "branch"),
        (lambda m, x: m.a(x)[x[:, 0] > 0.5], "shape"),
        (lambda m, x: m.a(x).nonzero(), "shape"),
        (lambda m, x: m.a(x).argmax(1).unique(), "shape"),
        (lambda m, x: m.a(x).repeat_interleave((x[:, 0] * 3).long(), 0), "shape"),
        (lambda m, x: m.a(x)[: (x > 0.5).sum() % 3], "shape"),
        (lambda m, x: torch.arange((x > 0.5).sum()), "shape"),
        (lambda m, x: x.sum() + torch.zeros((x > 0.5).sum(), 2), "shape"),
        (lambda m, x: m.a(x).topk((x > 0.5).sum() % 3).values, "shape"),
    ],
)
def test_dependence_on_the_dummy_values_is_noted_without_a_warning(forward, kind):
    (note,) = traced(Layers(forward), rows()).notes
    assert (note.kind, note.warns) == (kind, False)


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.a(x) if x.shape[0] > 2 else m.b(x),
        lambda m, x: m.a(x) * torch.linspace(0, 1, 3)[1].item(),
        lambda m, x: m.a(x) + torch.from_numpy(np.arange(4, dtype="float32")),
        lambda m, x: m.a(x)[:, torch.arange(4) % 2 == 0],
        lambda m, x: m.a(x)[m.b(x).argmax() % 3],
    ],
)
def test_what_depends_on_shapes_and_constants_needs_no_note(forward):
    assert notes(traced(Layers(forward), rows())) == []
