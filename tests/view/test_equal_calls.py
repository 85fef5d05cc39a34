"""Equal blocks are simplified once, and the copies are what simplifying each would give."""

import pytest
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.simplify.equal_calls import EqualCalls
from sphinx_modelgraph.view.simplify.outline import Outline
from tests.models import Function, Residual
from tests.stored import stored


def described(item):
    scope = item.scope and (item.scope.call.id, item.scope.ops)
    mechanism = item.mechanism and item.mechanism.ops
    own = item.kind, item.ops, item.entering, item.results, item.path, item.exact, item.opened
    return own, scope, mechanism, item.whole and item.whole.path, list(map(described, item.parts))


def assert_copies_are_true(graph, monkeypatch, **options):
    view = ViewOptions(**options)
    copied = described(ViewContext(graph, view).outline.root)
    monkeypatch.setattr(EqualCalls, "item_of", lambda self, scope, level, make: make())
    assert copied == described(ViewContext(graph, view).outline.root)


@pytest.mark.parametrize("name", ["gemma3", "hrnet", "mixtral", "swin_t", "transformer"])
def test_copies_equal_what_each_block_would_give(name, monkeypatch):
    assert_copies_are_true(stored(name).graph, monkeypatch)


@pytest.mark.parametrize(
    "options", [{"depth": 2}, {"highlight": ("layer3.2.conv2",)}, {"collapse": ("layer3.4",)}]
)
def test_an_option_on_one_block_is_not_copied(options, monkeypatch):
    assert_copies_are_true(stored("resnet50").graph, monkeypatch, **options)


@pytest.mark.parametrize(
    "other",
    [
        lambda m, x: x - m.a(x),
        lambda m, x: m.a(x) - m.a.bias,
        lambda m, x: m.a(x).sub(x, alpha=2),
    ],
)
def test_a_block_that_differs_in_one_operand_is_no_copy(other, monkeypatch):
    functions = [lambda m, x: m.a(x) - x, other]
    model = nn.Sequential(*(Function(function, a=nn.Linear(4, 4)) for function in functions))
    assert_copies_are_true(trace(model, input="2,4").graph, monkeypatch)


def test_more_equal_blocks_cost_no_more_passes(monkeypatch):
    blocks, made = Outline._block, []
    monkeypatch.setattr(Outline, "_block", lambda *args: made.append(1) or blocks(*args))
    counts = []
    for depth in (3, 9):
        model = nn.Sequential(*(Residual(4) for _ in range(depth)))
        assert ViewContext(trace(model, input="1,4,8,8").graph, ViewOptions()).outline.root.parts
        counts.append(len(made))
        made.clear()
    assert counts[0] == counts[1]
