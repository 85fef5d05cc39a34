from functools import cache

import pytest
import torch
from torch import nn

from benchmarks.formulas import lines_of, verdict
from sphinx_modelgraph import trace
from sphinx_modelgraph.draw import make_drawing
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import make_view, parse_options
from sphinx_modelgraph.view.context import ViewContext
from tests import papers
from tests.models import Function


@cache
def graph_of(model):
    return trace(model, input=papers.PAPERS[model]).graph


def overview(graph, **options):
    return build_figure(graph, make_view(parse_options(options))).panels[0]


def headings(panel):
    return [box.heading for box in panel.boxes]


def labels_into(panel, start):
    (box,) = (at for at, heading in enumerate(headings(panel)) if heading.startswith(start))
    return {str(arrow.label) for arrow in panel.arrows if arrow.target == box}


def test_a_cell_has_a_box_for_each_state_and_each_symbol_is_on_a_wire_or_a_neighbour():
    panel = overview(graph_of(papers.Cell))
    assert headings(panel)[-4:] == [
        "c′ = σ(f) ⊙ c + σ(i) ⊙ tanh(g)",
        "h′ = σ(o) ⊙ tanh(c′)",
        "h′",
        "c′",
    ]
    assert labels_into(panel, "c′ =") == {"f, i, g", ""}
    assert labels_into(panel, "h′ =") == {"o", ""}


def test_formulas_and_names_can_be_hidden_and_symbols_chosen():
    graph = graph_of(papers.Cell)
    plain = overview(graph, hide="formulas, names")
    assert {"sigmoid", "×", "output[0]"} <= {*headings(plain)}
    assert not any(arrow.label for arrow in plain.arrows)
    renamed = overview(graph, symbols=r"g = \tilde{c}; c = s")
    assert "s′ = σ(f) ⊙ s + σ(i) ⊙ tanh(c\u0303)" in headings(renamed)
    assert "s" in labels_into(renamed, "s′ =")


def test_a_residual_and_a_lone_gate_keep_their_junctions():
    def forward(m, x):
        x = torch.relu(x + m.a(x))
        return x * torch.sigmoid(m.b(x))

    model = Function(forward, a=nn.Linear(4, 4), b=nn.Linear(4, 4))
    panel = overview(trace(model, input="B,4").graph)
    assert [box.heading for box in panel.boxes if box.form == "junction"] == ["+", "×"]


def test_outputs_are_called_as_the_code_calls_them_and_take_labels_by_either_name():
    def forward(m, x):
        action, value = m.a(x), m.b(x)
        return action, value

    model = Function(forward, a=nn.Linear(4, 4), b=nn.Linear(4, 1))
    graph = trace(model, input="B,4").graph
    assert headings(overview(graph))[-2:] == ["action", "value"]
    drawing = make_drawing(graph, make_view(parse_options({"labels": "action = A; output[1] = V"})))
    assert not drawing.warnings
    assert "output[0]" in drawing.details.names()
    assert all(f">{label}<" in drawing.pictures[0].svg for label in "AV")


def test_a_long_formula_breaks_at_the_authors_name():
    def forward(_, x):
        alpha = torch.sigmoid(x) * torch.tanh(x) + torch.exp(x) / torch.cos(x)
        return torch.log(alpha + torch.sin(x)) * torch.sqrt(x) - x.abs()

    (box,) = overview(trace(Function(forward), input="B,4").graph).boxes[1:-1]
    first, second = (str(name.text) for name in box.title)
    assert first.startswith("α = σ(")
    assert second.startswith("log(α + sin(")


@pytest.mark.parametrize("model", papers.PAPERS)
def test_every_formula_agrees_with_torch(model):
    context = ViewContext(graph_of(model), make_view())
    assert {verdict(context.flow.program, line, 2**20) for line in lines_of(context)} == {"agrees"}


def test_the_factors_of_a_matrix_product_are_told_apart():
    model = Function(lambda m, x: m.b(x) @ m.a(x), a=nn.Linear(4, 4), b=nn.Linear(4, 4))
    panel = overview(trace(model, input="B,4,4").graph)
    labels = {panel.boxes[arrow.source].path: str(arrow.label) for arrow in panel.arrows}
    assert f"{labels['b']} {labels['a']}" == headings(panel)[-2] == "x z"


def test_a_formula_opens_to_its_operations_and_details_have_names_and_equations():
    details = make_drawing(graph_of(papers.MambaStep), make_view()).details
    parts = [part for _, part in details.walk()]
    (state,) = (part for part in parts if "h′ = " in part.title)
    inside = details.panels[state.inside]
    assert {"×", "+"} <= {details.parts[ref.part].title for ref in inside.boxes}
    assert "A_bar" in details.names()
    assert any(part.equations and part.equations[0].endswith(" = W_x x") for part in parts)


def test_a_loop_shows_the_formulas_of_its_usual_step_and_not_of_its_first_or_last():
    panel = overview(trace(papers.Unrolled, input="B,6,32").graph)
    formulas = [box for box in panel.boxes if " = " in box.heading]
    assert [(box.heading, box.remarks) for box in formulas] == [
        ("c′ = σ(f) ⊙ c + σ(i) ⊙ tanh(g)", ()),
        ("h′ = σ(o) ⊙ tanh(c′)", ()),
    ]
