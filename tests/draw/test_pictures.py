import json
import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageChops, ImageColor
from torch import nn

from sphinx_modelgraph import ModelGraphError, trace
from sphinx_modelgraph.draw import arrange, make_drawing, make_file
from sphinx_modelgraph.draw.palette import COLOURS
from sphinx_modelgraph.draw.pictures import pinned_digraph
from sphinx_modelgraph.engine import lay_out
from sphinx_modelgraph.request import ViewOptions
from tests.models import Function, Stages, hostile
from tests.stored import stored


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


def test_a_users_text_stays_text_in_maps_and_diffs(graphviz, tmp_path):
    traced, other = trace(hostile(), input="2,4"), trace(hostile(), input="3,4")
    traced.save(tmp_path / "maps.svg", style="maps", show="paths")
    traced.save(tmp_path / "maps.png", style="maps", show="paths")
    traced.save_diff(other, tmp_path / "diff.svg")
    for name in ("maps.svg", "diff.svg"):
        svg = (tmp_path / name).read_bytes()
        assert "<" in text_of(svg)
        assert b"<script" not in svg


def test_a_pdf_holds_the_svgs_words_as_text_and_no_date(require_program, tmp_path):
    for name in ("figure.pdf", "figure.svg"):
        stored("resnet50").save(tmp_path / name)
    command = [require_program("pdftotext"), "-raw", tmp_path / "figure.pdf", "-"]
    text = "".join(subprocess.check_output(command, encoding="utf-8").split())
    words = text_of((tmp_path / "figure.svg").read_bytes()).split()
    assert "Bottleneck" in words
    assert [word for word in words if word not in text] == []
    assert b"CreationDate" not in (tmp_path / "figure.pdf").read_bytes()


@pytest.mark.parametrize(
    ("name", "options"), [("transformer", {}), ("unet", {"style": "maps", "theme": "dark"})]
)
def test_svg_pdf_and_png_are_one_picture(graphviz, require_program, tmp_path, name, options):
    for suffix in ("svg", "pdf", "png"):
        stored(name).save(tmp_path / f"figure.{suffix}", **options)
    svg = [require_program("rsvg-convert"), "-z2", "figure.svg", "-o", "svg.png"]
    pdf = [require_program("pdftoppm"), "-r", "144", "-png", "-singlefile", "figure.pdf", "pdf"]
    for command in (svg, pdf):
        subprocess.run(command, cwd=tmp_path, check=True)
    first, *others = (
        Image.open(tmp_path / f"{n}.png").convert("L") for n in ("svg", "pdf", "figure")
    )

    def coarse(image):
        return image.resize((first.width // 24, first.height // 24), Image.BOX)

    for other in others:
        assert other.size == pytest.approx(first.size, abs=3)
        # Letters differ by a pixel or two. A box, a frame or a text in another place would not.
        assert ImageChops.difference(coarse(first), coarse(other)).getextrema()[1] < 48


def test_the_svg_has_a_group_for_each_box_arrow_and_frame(graphviz):
    graph = stored("transformer").graph
    figure, scene = arrange(graph, ViewOptions())
    root = ElementTree.fromstring(make_file(graph, ViewOptions(), "svg").data)
    kinds = Counter(group.get("class", "").partition(" ")[0] for group in root.iterfind("{*}g"))
    panels = scene.panels[: figure.shown]
    assert kinds["node"] == sum(len(panel.boxes) for panel in panels)
    assert kinds["edge"] == sum(len(panel.routes) for panel in panels)
    assert kinds["cluster"] == sum(len(panel.frames) for panel in panels) > 0


def test_graphviz_leaves_each_box_where_the_scene_has_it(graphviz):
    _, scene = arrange(stored("unet").graph, ViewOptions())
    nodes = json.loads(pinned_digraph(scene).pipe("json"))["objects"]
    places = {node["name"]: node["pos"] for node in nodes if "pos" in node}
    for number, box in enumerate(scene.panels[0].boxes):
        x, y = map(float, places[f"p0b{number}"].split(","))
        assert (x, -y) == pytest.approx(box.rect.moved(*scene.places[0]).centre, abs=0.1)


def test_an_svg_does_not_depend_on_the_machines_fonts(require_program, tmp_path, monkeypatch):
    graph, dot = stored("resnet50").graph, require_program("dot")
    with_fonts = make_file(graph, ViewOptions(), "svg", dot=dot)
    (tmp_path / "fonts.conf").write_text("<fontconfig></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    assert make_file(graph, ViewOptions(), "svg", dot=dot) == with_fonts


def test_librsvg_keeps_the_space_between_two_styles(require_program, tmp_path):
    stored("resnet50").save(tmp_path / "figure.svg")
    command = [require_program("rsvg-convert"), "-f", "pdf", "-o", "figure.pdf", "figure.svg"]
    subprocess.run(command, cwd=tmp_path, check=True)
    command = [require_program("pdftotext"), "-layout", tmp_path / "figure.pdf", "-"]
    assert re.search(r"×4\s+first", subprocess.check_output(command, encoding="utf-8"))


@pytest.mark.parametrize(
    ("theme", "preference", "seen"),
    [("light", "dark", 0), ("dark", "light", 1), ("auto", "light", 0), ("auto", "dark", 1)],
)
def test_a_saved_svg_has_its_theme(browser, tmp_path, theme, preference, seen):
    stored("resnet50").save(tmp_path / "figure.svg", theme=theme)
    with browser.new_page(color_scheme=preference) as page:
        page.goto((tmp_path / "figure.svg").as_uri())
        shown = {"body": "rect", "conv": ".mg-f-conv", "text": "text", "edge": ".mg-tip"}
        for name, query in shown.items():
            fill = page.eval_on_selector(query, "element => getComputedStyle(element).fill")
            assert fill == f"rgb{ImageColor.getrgb(COLOURS[name][seen])}", name


def test_a_caller_can_add_to_a_digraph(graphviz, stages):
    digraph = stages.digraph()
    assert " pos=" not in digraph.source
    digraph.node("mine", "A remark")
    digraph.edge("mine", "p0n1")
    assert "A remark" in text_of(digraph.pipe("svg"))


def test_a_label_that_graphviz_drops_is_an_error(graphviz):
    with pytest.raises(ModelGraphError, match="could not draw"):
        lay_out("digraph { a [label=<<TABLE><TR><TD>a & b</TD></TR></TABLE>>] }", "svg")


def test_a_missing_program_says_where_to_name_it():
    with pytest.raises(ModelGraphError, match="modelgraph_dot"):
        lay_out("digraph { a }", "svg", "no-such-dot")


def test_the_description_follows_the_flow(stages):
    description = make_file(stages.graph, ViewOptions(), "svg").description
    assert description.startswith("Diagram of Stages, ")
    assert "Takes image (B×3×16×16)" in description
    assert "Residual ×4 (late, first downsamples" in description
    assert "add from mix and x" in description


def test_the_description_has_the_figures_frames_and_mechanisms():
    description = make_file(stored("llama_7b").graph, ViewOptions(), "svg").description
    assert re.search(
        r"in each of 32 \w*DecoderLayer.*Attention.*32 heads.*after \w*Dec", description
    )
    assert "Hidden: " in description


def test_an_inner_panel_larger_than_the_page_has_all_its_arrows():
    def long(module, x):
        for layer in module.layers:
            x = layer(x)
        return x

    layers = [nn.Linear(4 + number, 5 + number) for number in range(12)]
    model = Function(lambda m, x: m.inner(x).exp(), inner=Function(long, layers=layers))
    view = ViewOptions(depth=1, fold=False)
    drawing = make_drawing(trace(model, input="2,4").graph, view)
    tallest = max(drawing.pictures, key=lambda picture: picture.height)
    assert tallest.height > drawing.height
    assert tallest.svg.count('class="edge"') == len(tallest.boxes) - 1
