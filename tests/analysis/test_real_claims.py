"""The checks against the real module pass true claims, and catch planted false ones."""

import pytest
import torch
from msgspec.structs import replace
from torch import nn
from torch.nn import functional as F

from benchmarks.truth.real.judging import judge_mechanisms, judge_remarks
from benchmarks.truth.real.models import randomized
from benchmarks.truth.real.recording import RealRun
from sphinx_modelgraph import trace
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import find_mechanisms
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import make_view, parse_options

TOKENS, WIDTH = 9, 32


class Block(nn.Module):
    """Four heads that share two keys in a causal window of 3, a gated MLP, and 2 of 5 experts."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(WIDTH))
        self.q, self.out = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.k, self.v = nn.Linear(WIDTH, 16), nn.Linear(WIDTH, 16)
        self.gate, self.up = nn.Linear(WIDTH, 48), nn.Linear(WIDTH, 48)
        self.down, self.router = nn.Linear(48, WIDTH), nn.Linear(WIDTH, 5)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, 12), nn.ReLU(), nn.Linear(12, WIDTH)) for _ in range(5)
        )

    def forward(self, x):
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.gain
        at = torch.arange(TOKENS)
        angles = (at[:, None] * torch.tensor([1, 0.3, 0.1, 0.03])).repeat(1, 2)
        q, k, v = (f(x).view(2, TOKENS, -1, 8).transpose(1, 2) for f in (self.q, self.k, self.v))
        q, k = (
            t * angles.cos() + torch.cat([-t[..., 4:], t[..., :4]], -1) * angles.sin()
            for t in (q, k)
        )
        mask = (at[:, None] >= at) & (at[:, None] - at < 3)
        mixed = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate = self.gate(x)
        x = (x + self.down(gate * torch.sigmoid(gate) * self.up(x))).flatten(0, 1)
        weights, picked = self.router(x).softmax(-1).topk(2)
        total = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rows, rank = torch.where(picked == number)
            total = total.index_add(0, rows, expert(x[rows]) * weights[rows, rank, None])
        return total


def real_run(make, *shape):
    torch.manual_seed(0)
    model, x = randomized(make()), torch.randn(shape)
    return RealRun(model, {"x": x}, trace(model, (x,)).graph)


def outcomes(verdicts, outcome):
    return {verdict.claim for verdict in verdicts if verdict.outcome == outcome}


@pytest.fixture(scope="module")
def block():
    run = real_run(Block, 2, TOKENS, WIDTH)
    return run, find_mechanisms(Flow(run.graph))


def test_true_claims_agree(block):
    found = list(judge_mechanisms(*block))
    assert outcomes(found, "differed") == set()
    assert {"attention window", "experts active", "norm function"} <= outcomes(found, "agreed")


@pytest.mark.parametrize(
    ("claim", "change"),
    [
        ("attention causal", False),
        ("attention window", 4),
        ("attention window", None),
        ("attention heads", 2),
        ("attention kv_heads", 4),
        ("attention head_size", 16),
        ("attention cross", True),
        ("attention rotary", False),
        ("attention bias", True),
        ("attention_core scaled", {"title": "Dot-product attention"}),
        ("norm function", {"title": "LayerNorm"}),
        ("norm function", {"settings": "over axis 1"}),
        ("activation function", {"title": "QuickGELU"}),
        ("rotary function", {"title": "Scaled rotary"}),
        ("rotary pairs", {"settings": "interleaved"}),
        ("gated_mlp activation", "GELU"),
        ("gated_mlp width", 96),
        ("experts active", 3),
        ("experts experts", 4),
        ("experts width", 24),
    ],
)
def test_a_planted_false_claim_differs(block, claim, change):
    run, mechanisms = block
    kind, fact = claim.split()

    def falsified(said):
        fields = change if isinstance(change, dict) else {"facts": said.facts | {fact: change}}
        return replace(said, **fields)

    planted = [falsified(said) if said.kind == kind else said for said in mechanisms]
    assert claim in outcomes(judge_mechanisms(run, planted), "differed")


class Stage(nn.Sequential):
    def __init__(self, stride):
        super().__init__(nn.Conv2d(4, 4, 3, stride, 1), nn.ReLU(), nn.Conv2d(4, 4, 1))


@pytest.mark.parametrize(
    ("remark", "claim", "make", "outcome"),
    [
        ("first downsamples", "downsamples", lambda: map(Stage, (2, 1, 1)), "agreed"),
        ("first downsamples", "downsamples", lambda: map(Stage, (1, 1, 1)), "differed"),
        ("same weights", "sharing", lambda: [Stage(1)] * 3, "agreed"),
        ("same weights", "sharing", lambda: map(Stage, (1, 1, 1)), "differed"),
    ],
)
def test_a_planted_remark_differs_only_where_it_is_false(remark, claim, make, outcome):
    run = real_run(lambda: nn.Sequential(*make()), 1, 4, 8, 8)
    figure = build_figure(run.graph, make_view(parse_options({"depth": "1"})))
    panel = figure.panels[0]
    boxes = tuple(replace(box, remarks=(remark,)) if box.repeat > 1 else box for box in panel.boxes)
    planted = replace(figure, panels=(replace(panel, boxes=boxes),))
    assert {(v.claim, v.outcome) for v in judge_remarks(run, planted)} == {(claim, outcome)}
