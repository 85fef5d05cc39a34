"""Programs of `torch.export`, live and as files."""

import pytest
import torch
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.errors import ModelGraphError

if torch.__version__ < "2.6":
    pytest.skip("Older releases export other operations.", allow_module_level=True)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1, groups=2), nn.BatchNorm2d(4)

    def forward(self, x):
        return x + self.norm(self.conv(x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = nn.ModuleList([Block(), Block()]), nn.Linear(2, 3)
        self.table = torch.arange(3.0)

    def forward(self, images, *, extras):
        for block in (*self.blocks, self.blocks[0]):
            images = block(images)
        left, right = images.mean((2, 3)).chunk(2, 1)
        with torch.no_grad():
            gate = right.sigmoid()
        return {"scores": self.head(left * gate) + extras["shift"] * self.table}


EXAMPLE = (torch.rand(5, 4, 6, 7),), {"extras": {"shift": torch.rand(3)}}


@pytest.fixture(scope="module")
def program():
    shapes = {"images": {0: torch.export.Dim("batch")}, "extras": {"shift": None}}
    return torch.export.export(Net().eval(), *EXAMPLE, dynamic_shapes=shapes)


@pytest.fixture(scope="module")
def saved(program, tmp_path_factory):
    torch.export.save(program, path := tmp_path_factory.mktemp("my programs") / "net-1.pt2")
    return path


def outline(graph):
    ends = [(n.name, n.outputs[0].shape) for n in graph.nodes if n.kind in ("input", "output")]
    steps = [(n.call_id, n.op, n.flops) for n in graph.nodes if n.kind == "op"]
    types = {module.path: module.type for module in graph.modules if module.path != "blocks"}
    return ends, steps, types, graph.parameters


@pytest.mark.parametrize("form", ["program", "module", "path", "text", "factory"])
def test_a_program_has_the_modules_operations_and_inputs_of_its_model(program, saved, form):
    given = {"program": program, "module": program.module(), "path": saved, "text": str(saved)}
    found = trace(given.get(form, lambda: program)).graph
    assert outline(found) == outline(trace(Net(), *EXAMPLE).graph)


def test_torchs_layers_get_their_settings_back(program):
    found, plain = (
        next(module.facts for module in graph.modules if module.path == "blocks.1.conv")
        for graph in (trace(program).graph, trace(Net(), *EXAMPLE).graph)
    )
    assert found == plain


def test_a_program_takes_another_input(program):
    graph = trace(program, input="float[B,4,6,7], extras={'shift': float[3]}").graph
    assert graph.nodes[-1].outputs[0].axes == ("B", "3")


def test_a_missing_or_broken_file_is_named(tmp_path):
    with pytest.raises(ModelGraphError, match=r"Cannot open .*gone\.pt2"):
        trace(tmp_path / "gone.pt2")
    (tmp_path / "text.pt2").write_text("no program")
    with pytest.raises(ModelGraphError, match=r"text\.pt2"):
        trace(tmp_path / "text.pt2")
