"""Builders other than HTML."""

import re
import subprocess
import zipfile
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from sphinx_modelgraph.extension.text_area import text_area
from tests.extension.models import NETS, WATCH

PAGE = r"""
    Models
    ======

    .. modelgraph:: nets.Net
       :input: 1,3,8,8
       :caption: The whole net
       :name: whole

    .. modelgraph:: nets.Net :input: 1,3,8,8 :depth: all :caption: Much taller than a page

    .. modelgraph:: nets.Net :input: 1,3,8,8 :depth: all :direction: LR :alt: A very wide one

    .. modelgraph:: nets.Block(2) :input: 1,2,4,4 :width: 30% :align: right :caption: Aside

    .. modelgraph-table:: nets.Net :input: 1,3,8,8 :caption: Its layers

    .. modelgraph-table:: nets.Net :input: 1,3,8,8 :tracer: fx

    .. modelgraph-table:: :input: 1,4

       from torch import nn
       model = nn.Sequential()
       model.add_module(r"odd_%&#$^~{\x}", nn.Linear(4, 4))

    See :numref:`whole`.
"""
TRANSLATION = """
    msgid ""
    msgstr "Content-Type: text/plain; charset=UTF-8\\n"

    msgid "The whole net"
    msgstr "Das ganze Netz"

    msgid "Its layers"
    msgstr "Seine Schichten"
"""


@pytest.fixture(scope="module")
def site(make_site):
    return make_site(
        {"index.rst": PAGE, "nets.py": NETS, "locales/de/LC_MESSAGES/index.po": TRANSLATION},
        version="1",
        copyright="Test",
        numfig=True,
        code=WATCH,
    )


@pytest.mark.parametrize("builder", ["gettext", "linkcheck"])
def test_a_builder_that_shows_no_figure_traces_nothing(site, builder):
    build = site.build("-D", "modelgraph_cache=empty", builder=builder).clean()
    assert "STARTS A WORKER" not in build.stdout


def test_captions_are_translated(site):
    catalogue = site.build(builder="gettext").clean().text("index.pot")
    assert '"The whole net"' in catalogue and '"Its layers"' in catalogue
    assert "nets.Net" not in catalogue
    german = site.build("-D", "language=de", out="german").clean()
    assert "Das ganze Netz" in german.text() and "Seine Schichten" in german.text()
    assert len(german.figures()) == 4


@pytest.mark.parametrize(
    ("builder", "name"), [("text", "index.txt"), ("man", "test.1"), ("texinfo", "test.texi")]
)
def test_a_builder_without_pictures_gets_the_description_and_the_table(site, builder, name):
    text = " ".join(site.build(builder=builder).clean().text(name).split())
    assert re.search(r"Net\b.*Conv2d.*Linear.*The whole net", text)
    assert "A very wide one" in text and "2,714" in text and "<svg" not in text


def test_epub_gets_static_images(site):
    with zipfile.ZipFile(site.build(builder="epub").clean().out / "Test.epub") as book:
        page = ElementTree.fromstring(book.read("index.xhtml"))
        images = [image.attrib for image in page.findall(".//{*}figure/{*}img")]
        images += [image.attrib for image in page.findall(".//{*}figure/{*}a/{*}img")]
        assert len(images) == 4 and all(image["alt"] for image in images)
        for image in images:
            assert b"Conv2d" in book.read(image["src"])
            assert image["src"].encode() in book.read("content.opf")
        assert b"modelgraph.js" not in book.read("index.xhtml")


def test_latex_gets_vector_pictures_and_tables_that_fit_the_page(site, require_program):
    latexmk, pdftotext, pdfimages = map(require_program, ["latexmk", "pdftotext", "pdfimages"])
    out = site.build(builder="latex").clean().out

    def run(*command):
        done = subprocess.run(command, cwd=out, capture_output=True, errors="replace", timeout=600)
        assert done.returncode == 0, done.stdout[-3000:]
        return done.stdout

    run(latexmk, "-pdf", "-interaction=nonstopmode", "-halt-on-error", "test.tex")
    log = (out / "test.log").read_text(errors="replace")
    assert not re.findall(r"Overfull \\[hv]box.*|Float too large.*", log)
    text = run(pdftotext, "test.pdf", "-")
    assert "Much taller than a page" in text and "BatchNorm2d" in text and "%&#$" in text
    assert len(run(pdfimages, "-list", "test.pdf").splitlines()) == 2


@pytest.mark.parametrize(
    ("elements", "millimetres"),
    [
        ({}, 165.1),
        ({"papersize": "a4paper", "sphinxsetup": "hmargin={2cm,3cm}, vmargin=1in"}, 160),
        ({"papersize": "a5paper", "geometry": r"\usepackage[margin=14mm]{geometry}"}, 120),
        ({"preamble": r"\geometry{textwidth=12cm}"}, 120),
        ({"extraclassoptions": "twocolumn"}, 80.8),
    ],
)
def test_the_text_width_is_read_from_the_latex_settings(elements, millimetres):
    config = SimpleNamespace(latex_elements=elements, latex_theme_options={})
    assert text_area(config).width * 25.4 / 72 == pytest.approx(millimetres, abs=0.1)
