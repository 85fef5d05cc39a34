import math

import pytest
import torch
import torch.nn.functional as F

from sphinx_modelgraph import trace
from sphinx_modelgraph.analysis.mechanisms.recognisers import norms
from tests.analysis.nameless import B, D, Found, T, Thing, found_in, linears, weight


def mean(x):
    return x.mean(-1, keepdim=True)


def by_var_mean(m, x):
    variance, centre = torch.var_mean(x, -1, keepdim=True)
    return (x - centre) * (variance + 1e-5).rsqrt()


def centred_first(m, x):
    centred = x - mean(x)
    return m.e * (centred / mean(centred**2).add(1e-5).sqrt()) + m.f


FORMULAS = [
    ("RMSNorm", lambda m, x: x * torch.rsqrt(mean(x.pow(2)) + 1e-6) * m.e),
    ("RMSNorm", lambda m, x: (1 + m.e) * (x / mean(x * x).sqrt())),
    ("RMSNorm", lambda m, x: x / (x.norm(dim=-1, keepdim=True) * D**-0.5).clamp(min=1e-8)),
    ("LayerNorm", lambda m, x: m.e * (x - mean(x)) / (x.std(-1, keepdim=True) + 1e-6) + m.f),
    ("LayerNorm", centred_first),
    ("LayerNorm", by_var_mean),
    ("Standardize", lambda m, x: (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True)),
    ("L2 normalize", lambda m, x: x / x.norm(dim=-1, keepdim=True)),
    ("L2 normalize", lambda m, x: x / x.pow(2).sum(-1, keepdim=True).pow(0.5)),
    ("GELU", lambda m, x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))),
    ("GELU", lambda m, x: x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))) / 2),
    ("QuickGELU", lambda m, x: x * torch.sigmoid(1.702 * x)),
    ("SiLU", lambda m, x: x.sigmoid() * x),
    ("SiLU", lambda m, x: x / (1 + torch.exp(-x))),
    ("Mish", lambda m, x: x * F.softplus(x).tanh()),
    ("Hardswish", lambda m, x: x * F.relu6(x + 3) / 6),
    ("ReLU²", lambda m, x: F.relu(x) ** 2),
]
DECOYS = [
    lambda m, x: x * torch.sigmoid(3 * x),
    lambda m, x: x * m.b(x).sigmoid(),
    lambda m, x: x / x.abs().sum(-1, keepdim=True),
    lambda m, x: x / x.norm(p=1, dim=-1, keepdim=True),
    lambda m, x: x * mean(x**2).sqrt(),
    lambda m, x: x / mean(m.b(x) ** 2).sqrt(),
    lambda m, x: (x - mean(x)) / x.std(1, keepdim=True),
]


def around(formula):
    return Thing(lambda m, x: formula(m, m.a(x)), **linears("ab"), e=weight(D), f=weight(D))


@pytest.mark.parametrize(("title", "formula"), FORMULAS)
def test_a_formula_is_known_by_what_it_computes(title, formula):
    found = found_in(around(formula))
    assert found.titles == [title]
    assert found.all[0].ops == found.flow.steps[1:]
    is_norm = title in ("L2 normalize", "LayerNorm", "RMSNorm", "Standardize")
    assert found.all[0].family == ("norm" if is_norm else "activation")


@pytest.mark.parametrize("formula", DECOYS)
def test_a_formula_that_only_looks_alike_gets_no_name(formula):
    assert found_in(around(formula)).titles == []


def test_a_class_that_only_calls_an_activation_is_titled_by_it():
    model = Thing(lambda m, x: m.b(m.a(x)), **linears("a"), b=Thing(lambda m, x: F.silu(x)))
    assert found_in(model).titles == ["SiLU"]


def test_a_norm_over_other_axes_than_the_features_says_which():
    norm = found_in(around(lambda m, x: x * x.pow(2).mean(0, keepdim=True).rsqrt())).one("norm")
    assert (norm.title, norm.settings) == ("Divide by RMS", "over axis 0")


def test_an_error_in_one_candidate_costs_that_candidate_alone(monkeypatch):
    def rms(x):
        return x * mean(x**2).rsqrt()

    graph = trace(around(lambda m, x: rms(m.b(rms(x)))), torch.randn(B, T, D)).graph
    first, second = (norm.ops for norm in Found(graph).all)
    recognise = norms.recognise
    monkeypatch.setattr(
        norms, "recognise", lambda s, op: [][0] if op in first else recognise(s, op)
    )
    assert [norm.ops for norm in Found(graph, strict=False).all if norm.kind == "norm"] == [second]
    with pytest.raises(IndexError):
        Found(graph)
