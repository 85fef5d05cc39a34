import torch
from torch import nn

from tests.tracing.graphs import Layers, rows, traced


def names(graph, call=""):
    """For each variable of a call, in order, its name and the id of the node that made it."""
    (found,) = (each for each in graph.calls if each.id == call)
    return [(port.name, port.node) for port in found.variables]


def test_results_of_layers_operators_and_splits_have_their_variables():
    def forward(m, x):
        action, value = m.a(x), m.b(x)
        i, _, f, g = (action * value).chunk(4, 1)
        c = i + f if len(x) else g
        c += g
        return c

    assert names(traced(Layers(forward), rows())) == [
        ("action", "a/linear"),
        ("value", "b/linear"),
        *[(name, "/chunk") for name in "ifg"],
        ("c", "/add"),
        ("c", "/add_"),
    ]


class Block(nn.Module):
    def forward(self, x):
        same = x
        out = self.scaled(same)
        return out.relu()

    def scaled(self, tensor):
        doubled = tensor * 2
        result = doubled + 1
        return result  # noqa: RET504


def test_each_call_has_its_own_names_and_a_caller_outranks_its_helper():
    def forward(m, x):
        code = m.block(x)
        return code  # noqa: RET504

    graph = traced(Layers(forward, block=Block()), rows())
    assert names(graph) == [("code", "block/relu")]
    assert names(graph, "block") == [("doubled", "block/mul"), ("out", "block/add")]


def test_a_helper_from_another_package_gives_no_names_and_no_source_file_is_needed():
    library, own = {"__name__": "library"}, {"__name__": __name__, "torch": torch}
    exec("def helper(x):\n theirs = x + 1\n return theirs * 2", library)
    exec("def forward(m, x):\n größe = helper(x)\n return größe.exp()", own)
    own["helper"] = library["helper"]
    assert names(traced(Layers(own["forward"]), rows())) == [("größe", "/mul")]
