"""Whatever a model holds, its graph can be stored."""

import enum

import numpy as np
import torch
from torch import nn

from sphinx_modelgraph.graph import from_json, to_json
from tests.tracing.graphs import Layers, only, rows, traced


class Part(str, enum.Enum):
    HEAD = "head"


class Chatty(nn.Linear):
    def extra_repr(self):
        return f"<a & b>\n\ud800 {object()}"


def stored(graph):
    assert from_json(to_json(graph)) == graph
    return graph


def test_a_torch_version_without_a_local_part_is_stored(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.14.1"))
    assert stored(traced(nn.ReLU(), rows())).versions == {"torch": "2.14.1"}


def test_settings_hold_no_address_and_stay_valid_text():
    assert stored(traced(Chatty(4, 4), rows())).modules[0].settings == "<a & b>\n? <object object>"


def test_sizes_that_numpy_computed_are_plain_facts():
    layer = nn.Conv1d(np.int64(3), np.int64(2), (np.int64(3),))
    facts = stored(traced(layer, rows())).modules[0].facts
    assert (facts["in_channels"], facts["kernel_size"]) == (3, (3,))


def test_names_may_be_members_of_an_enum():
    def forward(m, **inputs):
        return {Part.HEAD: m.parts[Part.HEAD](inputs[Part.HEAD])}

    model = Layers(forward, parts=nn.ModuleDict({Part.HEAD: nn.ReLU()}))
    model.register_parameter(Part.HEAD, nn.Parameter(rows()))
    for tracer in ("eager", "fx", "autograd"):
        graph = stored(traced(model, kwargs={Part.HEAD: rows()}, tracer=tracer))
        assert only(graph, kind="op").module == "parts.head"
        assert only(graph, kind="input").name == "head"
