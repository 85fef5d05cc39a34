"""Equal blocks are searched once, and a block that only looks equal keeps its own verdict."""

import pytest
import torch
import torch.nn.functional as F
from msgspec.structs import asdict
from torch import nn

from sphinx_modelgraph.analysis import mechanisms
from sphinx_modelgraph.analysis.mechanisms.equal_blocks import equal_blocks
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from tests.analysis.nameless import D, T, Thing, found_in, linears

COUNT, ODD = 12, 6
PAST = torch.ones(T, T, dtype=torch.bool).tril()


def block(slope=1.702, mask=PAST, gate=0, kept=1.0):
    def body(m, x):
        x = x + m.o(F.scaled_dot_product_attention(m.q(x), m.k(x), m.v(x), m.mask))
        hidden = m.a(x)
        hidden = hidden * torch.sigmoid(slope * hidden)
        x = x + m.b(hidden * m.kept)
        ups = m.c(x), m.d(x)
        return x + m.e(F.silu(ups[gate]) * ups[1])

    return Thing(body, **linears("qkvoabcde"), mask=mask.clone(), kept=torch.tensor(kept))


def described(found):
    return [asdict(mechanism) for mechanism in found.all], found.facts


def words_by_block(found):
    words = [[] for _ in range(COUNT)]
    for each in found.all:
        number = int(found.flow.nodes[each.ops[-1]].module.partition(".")[0])
        words[number].append((each.title, each.settings))
    return words


@pytest.mark.parametrize(
    "change",
    [{"slope": 1.0}, {"kept": 2.0}, {"mask": PAST.T}, {"gate": 1}],
    ids=["a constant", "a stored number", "a mask", "an operand"],
)
def test_a_block_that_differs_in_one_thing_keeps_its_own_verdict(change, monkeypatch):
    model = nn.Sequential(*(block(**change) if at == ODD else block() for at in range(COUNT)))
    found = found_in(model)
    assert equal_blocks(Survey(found.flow))
    words = words_by_block(found)
    assert [at for at in range(COUNT) if words[at] != words[0]] == [ODD]
    monkeypatch.setattr(mechanisms, "equal_blocks", lambda survey: {})
    assert described(found_in(model)) == described(found)


def test_a_mechanism_that_spans_equal_blocks_is_found_whole():
    def layer():
        return nn.Sequential(nn.Linear(D, D), nn.LayerNorm(D), nn.ReLU(), nn.Dropout())

    found = found_in(nn.Sequential(*(layer() for _ in range(20))))
    assert equal_blocks(Survey(found.flow))
    found.says("mlp", layers=20)
