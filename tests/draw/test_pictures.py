import re
import subprocess
from xml.etree import ElementTree

import pytest
from torch import nn

from sphinx_modelgraph import ModelGraphError, trace
from sphinx_modelgraph.draw import STATIC, draw_figure, make_figure
from sphinx_modelgraph.draw.palette import FILLS, STROKES
from sphinx_modelgraph.engine import lay_out
from sphinx_modelgraph.request import ViewOptions
from tests.models import Function, Stages, hostile


@pytest.fixture(scope="module")
def stages():
    return trace(Stages, input="B,3,16,16")


@pytest.fixture(params=["bundled", "system"])
def graphviz(request, require_program, monkeypatch):
    if request.param == "system":
        monkeypatch.setenv("MODELGRAPH_DOT", require_program("dot"))


def text_of(svg):
    texts = ElementTree.fromstring(svg).iterfind(".//{*}text")
    return " ".join("".join(text.itertext()) for text in texts)


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
@pytest.mark.parametrize("depth", ["auto", "all"])
def test_a_users_text_stays_text(graphviz, tmp_path, tracer, depth):
    traced = trace(hostile(), input="2,4", tracer=tracer)
    traced.save(tmp_path / "figure.svg", depth=depth)
    for svg in ((tmp_path / "figure.svg").read_bytes(), traced.digraph(depth=depth).pipe("svg")):
        assert '<b>&amp; "q" {a|b} \\N' in text_of(svg)
        assert b"<script" not in svg


def test_a_label_of_any_length_is_drawn(graphviz):
    layer = type("Long" * 9000, (nn.Linear,), {"extra_repr": lambda self: "x" * 50_000})(4, 4)
    traced = trace(Function(lambda m, x: m.a(x), a=layer), input="2,4")
    for depth in ("auto", "all"):
        assert "LongLong" in text_of(traced.digraph(depth=depth).pipe("svg"))


def test_a_pdf_holds_every_shown_panel_as_text_and_no_date(stages, require_program, tmp_path):
    path = tmp_path / "figure.pdf"
    stages.save(path, expand="early.0")
    text = subprocess.check_output([require_program("pdftotext"), path, "-"], encoding="utf-8")
    assert all(words in text for words in ("Stages", "as in", "early.0", "Hidden"))
    assert b"CreationDate" not in path.read_bytes()


def test_layout_does_not_depend_on_the_machines_fonts(
    stages, require_program, tmp_path, monkeypatch
):
    figure, dot = make_figure(stages.graph, ViewOptions()), require_program("dot")
    with_fonts = draw_figure(figure, dot)
    (tmp_path / "fonts.conf").write_text("<fontconfig></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    # Another name for the same program, so that the layout is not remembered.
    (tmp_path / "dot").symlink_to(dot)
    assert draw_figure(figure, str(tmp_path / "dot")) == with_fonts


def test_a_source_that_feeds_every_block_does_so_through_one_trunk(graphviz):
    def run(m, x, time):
        for layer in m.layers:
            x = layer(x) * time
        return x

    model = Function(run, layers=[nn.Linear(4, 4), nn.Tanh(), nn.LayerNorm(4), nn.GELU()])
    figure = make_figure(trace(model, input="2,4; 2,1").graph, ViewOptions())
    ends = re.findall(r'data-from="(\d+)" data-to="(\d+)"', draw_figure(figure).panels[0].svg)
    assert {(int(a), int(b)) for a, b in ends} == {arrow[:2] for arrow in figure.panels[0].arrows}
    assert len(ends) > len(figure.panels[0].arrows)


def test_a_label_that_graphviz_drops_is_an_error(graphviz):
    with pytest.raises(ModelGraphError, match="could not draw"):
        lay_out("digraph { a [label=<<TABLE><TR><TD>a & b</TD></TR></TABLE>>] }", "svg")


def test_a_missing_program_says_where_to_name_it():
    with pytest.raises(ModelGraphError, match="modelgraph_dot"):
        lay_out("digraph { a }", "svg", "no-such-dot")


def test_the_stylesheet_has_each_colour_of_the_palette():
    css = (STATIC / "modelgraph.css").read_text(encoding="utf-8")
    for name, colour in (FILLS | STROKES).items():
        assert f"--mg-{name}: var(--modelgraph-{name}, var(--mg-light, {colour})" in css


def test_the_description_follows_the_flow(stages):
    description = draw_figure(make_figure(stages.graph, ViewOptions())).description
    assert description.startswith("Diagram of Stages, ")
    assert "Takes image (B×3×16×16)" in description
    assert "Residual ×4 (late, first downsamples)" in description
    assert "add from mix and x" in description
