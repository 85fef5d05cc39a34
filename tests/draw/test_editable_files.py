"""TikZ, draw.io and SVG files that authors edit, and a real paper built from them."""

import html
import re
import subprocess
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageChops, ImageFilter

from sphinx_modelgraph.draw import arrange, make_file
from sphinx_modelgraph.draw.element_names import element_names
from sphinx_modelgraph.request import make_view, parse_options
from tests.stored import stored

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = r"50% a&b_c \input{x} <b>"
EDITS = {"labels": {"src": HOSTILE, "tgt": r"$\hat{y}_t$"}, "notes": {"output": "$5 or $6"}}
# The column of the class `article` is 229.5 pt of TeX's.
CASES = {
    "transformer": {"style": "paper", "size": "80.6mm x 150mm", "direction": "BT", **EDITS},
    "mixtral": {"size": "80.6mm x 180mm", "highlight": "lm_head"},
    "unet": {"style": "maps", "size": "80.6mm x 150mm"},
}


def file_of(name, form):
    return make_file(stored(name).graph, make_view(parse_options(CASES[name])), form).data


@pytest.fixture(scope="module")
def run(tmp_path_factory, require_program):
    """Runs a program in a folder that holds each case as TikZ and as PDF."""
    folder = tmp_path_factory.mktemp("paper")
    for name in CASES:
        for form in ("tex", "pdf"):
            (folder / f"{name}.{form}").write_bytes(file_of(name, form))

    def run(program, *arguments, source=""):
        if source:
            (folder / arguments[-1]).write_text(source, encoding="utf-8")
        done = subprocess.run(
            [require_program(program), *arguments], cwd=folder, capture_output=True
        )
        assert done.returncode == 0, done.stdout[-2000:]
        return done.stdout.decode(errors="replace")

    return run


def test_a_two_column_paper_builds_with_no_overfull_box(run):
    parts = [rf"\input{{{name}.tex}}" for name in CASES] + [r"\includegraphics{transformer.pdf}"]
    body = "".join(rf"\begin{{figure}}{part}\caption{{A}}\end{{figure}}" for part in parts)
    source = (
        r"\documentclass[twocolumn]{article}\usepackage{tikz,amsmath,amssymb,booktabs}"
        rf"\begin{{document}}{body}\begin{{table}}{stored('unet').table('latex')}\end{{table}}"
        r"\end{document}"
    )
    log = run("pdflatex", "-interaction=nonstopmode", "paper.tex", source=source)
    assert not re.search("Overfull|too large|Missing character", log)
    text = "".join(run("pdftotext", "-raw", "paper.pdf", "-").split())
    # In TeX's default encoding, an underscore is a rule and no character.
    assert len(re.findall(r"50%a&b_?c\\input\{x\}<b>", text)) == 2
    assert text.count("$5or$6") == 2


@pytest.mark.parametrize("name", CASES)
def test_the_tikz_has_each_shape_where_the_svg_has_it(run, name, tmp_path):
    # Text is left out of both, since its font is the document's.
    source = (
        r"\documentclass{article}\usepackage{tikz,amsmath,amssymb}"
        r"\def\textcolor#1#2{\phantom{#2}}\hoffset=-1in\voffset=-1in\begin{document}"
        rf"\setbox0\hbox{{\input{{{name}.tex}}\unskip}}\pdfpagewidth=\wd0\pdfpageheight=\ht0"
        r"\shipout\box0\end{document}"
    )
    run("pdflatex", "-interaction=nonstopmode", "alone.tex", source=source)
    run(
        "pdftoppm",
        "-png",
        "-singlefile",
        "-scale-to-x",
        "800",
        "-scale-to-y",
        "-1",
        "alone.pdf",
        str(tmp_path / "tikz"),
    )
    (tmp_path / "bare.svg").write_text(re.sub("<text.*?</text>", "", file_of(name, "svg").decode()))
    run(
        "rsvg-convert",
        "-w800",
        "-bwhite",
        "-o",
        str(tmp_path / "svg.png"),
        str(tmp_path / "bare.svg"),
    )
    tikz, svg = (Image.open(tmp_path / f"{n}.png").convert("RGB") for n in ("tikz", "svg"))
    assert abs(tikz.height - svg.height) <= 2
    blurred = (each.resize(svg.size).filter(ImageFilter.BoxBlur(2)) for each in (tikz, svg))
    counts = ImageChops.difference(*blurred).convert("L").histogram()
    # Only the shapes of arrowheads differ.
    assert sum(counts[24:]) < 0.004 * sum(counts)


def test_tikz_arrows_run_between_named_nodes():
    source = file_of("transformer", "tex").decode()
    nodes = set(re.findall(r"^\\node\[.*?\] \(([\w-]+)\) at", source, re.M))
    arrows = [
        re.findall(r"([\w-]+)\.(?:north|south|east|west)\)", a) for a in source.split(r"\draw")[1:]
    ]
    assert len(arrows) > 20
    assert all(len(ends) == 2 and nodes.issuperset(ends) for ends in arrows)
    assert r"$\hat{y}_{t}$" in source


@pytest.mark.parametrize("name", CASES)
def test_drawio_cells_are_nested_and_attached_as_in_the_scene(name):
    figure, scene = arrange(stored(name).graph, make_view(parse_options(CASES[name])))
    listed = ElementTree.fromstring(file_of(name, "drawio")).findall(
        "diagram/mxGraphModel/root/mxCell"
    )
    cells = {}
    for cell in listed:
        assert cell.get("id") not in cells
        assert cell.get("parent") in (cells if cells else [None])
        assert ("vertex" in cell.attrib) + ("edge" in cell.attrib) == (len(cells) > 1)
        cells[cell.get("id")] = cell

    def corner(id):
        if id == "1":
            return 0, 0
        x, y = corner(cells[id].get("parent"))
        return x + float(cells[id][0].get("x")), y + float(cells[id][0].get("y"))

    names, arrows = element_names(figure), []
    for page, (panel, placed, (x, y)) in enumerate(
        zip(figure.panels, scene.panels, scene.places, strict=True)
    ):
        outermost = f"mg-p{page}panel" if page else "1"
        for number, (box, place) in enumerate(zip(panel.boxes, placed.boxes, strict=True)):
            id = names[f"p{page}b{number}"]
            assert corner(id) == pytest.approx(place.rect.moved(x, y)[:2], abs=0.3)
            parent = outermost if box.frame is None else names[f"p{page}f{box.frame}"]
            assert cells[id].get("parent") == parent
        arrows += [
            (names[f"p{page}b{r.source}"], names[f"p{page}b{r.target}"]) for r in placed.routes
        ]
    assert sorted((c.get("source"), c.get("target")) for c in listed if c.get("edge")) == sorted(
        arrows
    )


def test_text_stays_text_in_drawio_and_svg():
    cell = ElementTree.fromstring(file_of("transformer", "drawio")).find(".//*[@id='input-src']")
    shown = html.unescape(re.sub("<[^>]*>", "", cell.get("value").replace("<br>", " ")))
    assert shown == HOSTILE
    svg = ElementTree.fromstring(file_of("transformer", "svg"))
    texts = svg.find(".//*[@id='input-src']").iter(f"{SVG}text")
    assert " ".join("".join(text.itertext()) for text in texts) == HOSTILE


def test_each_box_of_an_svg_has_an_id_and_text_of_its_own_width():
    svg = ElementTree.fromstring(file_of("mixtral", "svg"))
    ids = [g.get("id") for g in svg.iter(f"{SVG}g") if g.get("class", "").startswith("node")]
    assert "lm_head" in ids
    assert None not in ids
    assert len(set(ids)) == len(ids)
    assert not any("textLength" in text.attrib for text in svg.iter(f"{SVG}text"))
