"""Sparse and jagged tensors."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from sphinx_modelgraph import trace
from sphinx_modelgraph.view.wording.text import shape_text

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Net(nn.Module):
    def __init__(self, step, width=4):
        super().__init__()
        self.layer, self.step = nn.Linear(8, width), step

    def forward(self, x):
        return self.step(self.layer, x)


def identity(count):
    return torch.sparse_csr_tensor(torch.arange(count + 1), torch.arange(count), torch.ones(count))


def attended(layer, x):
    rows = torch.nested.nested_tensor_from_jagged(layer(x), torch.tensor([0, 2, 6]))
    heads = rows.unflatten(-1, (2, 2)).transpose(1, 2)
    return F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).values()


STEPS = {
    "csr": lambda layer, x: identity(len(x)) @ layer(x),
    "csc": lambda layer, x: torch.eye(len(x)).to_sparse_csc() @ layer(x),
    "coo": lambda layer, x: torch.sparse.mm(torch.eye(len(x)).to_sparse(), layer(x)),
    "learned": lambda layer, x: (layer(x).to_sparse_csr() @ x[:4]).relu(),
    "packed": lambda layer, x: layer(
        torch.nested.as_nested_tensor([x[:2], x[2:]], layout=torch.jagged)
    ).values(),
    "attended": attended,
}


@pytest.mark.parametrize("name", STEPS)
def test_a_model_that_runs_in_torch_traces(name):
    if name == "attended" and torch.__version__ < "2.6":
        pytest.skip("Older releases have no jagged attention on the CPU.")
    model, x = Net(STEPS[name]), torch.rand(6, 8)
    graph = trace(model, x).graph
    assert graph.nodes[-1].outputs[0].shape == model(x).shape
    assert not [note for note in graph.notes if note.kind in ("unreached", "lost")]


def test_a_known_sparse_matrix_needs_no_weights():
    graph = trace(lambda: Net(STEPS["csr"], 10**6), input="6,8", max_memory="1MB").graph
    assert (graph.device, graph.nodes[-1].outputs[0].shape) == ("meta", (6, 10**6))


def test_a_jagged_shape_is_told_from_a_dense_one():
    batch = torch.nested.nested_tensor([torch.rand(3, 8), torch.rand(7, 8)], layout=torch.jagged)
    graph = trace(nn.Linear(8, 4), batch).graph
    assert shape_text(graph.nodes[-1].outputs[0]) == "jagged ≤2×7×4"
