"""A box links to its class or function, wherever that is documented."""

import zlib
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

import pytest
from bs4 import BeautifulSoup

from tests.extension.models import NETS, WATCH
from tests.reader import details, press_button, search
from tests.sites import with_index

TORCH = "https://torch.example/docs/"
INVENTORY = b"# Sphinx inventory version 2\n# Project: T\n# Version: 1\n# zlib\n" + zlib.compress(
    b"torch.nn.Conv2d py:class 1 Conv2d.html#$ -\ntorch.Tensor.mean py:method 1 mean.html#$ -\n"
)
FIGURE = ".. modelgraph:: pkg.Net :input: 1,3,8,8"
FILES = with_index(
    {
        # Documented under its public name, and not where it is defined.
        "api/classes.rst": ".. py:module:: pkg\n\n.. py:class:: Net",
        "guide/deep/figure.rst": f"{FIGURE}\n\n{FIGURE.replace('::', '-table::')}",
        "top.rst": FIGURE,
    }
) | {"pkg/__init__.py": "from .nets import Net", "pkg/nets.py": NETS}
NESTED = {
    "html": "guide/deep/figure.html",
    "dirhtml": "guide/deep/figure/index.html",
    "singlehtml": "index.html",
}


@pytest.fixture(scope="module")
def site(make_site):
    site = make_site(
        FILES,
        extensions=["sphinx.ext.intersphinx", "sphinx.ext.viewcode"],
        intersphinx_mapping={"torch": (TORCH, "torch.inv")},
        nitpicky=True,
        code=WATCH,
    )
    (site.root / "torch.inv").write_bytes(INVENTORY)
    return site


@pytest.fixture(scope="module")
def builds(site):
    return {builder: site.build(builder=builder).clean() for builder in NESTED}


def links(build, name, inside=".modelgraph"):
    """By their text, the links in a page's figures, made absolute."""
    anchors = build.page(name).select(f"{inside} a[href]")
    return {anchor.text.strip(): urljoin(build.url(name), anchor["href"]) for anchor in anchors}


def destination(url):
    """The element that a link to a local page leads to."""
    parts = urlsplit(url)
    with open(url2pathname(parts.path) + "index.html" * parts.path.endswith("/"), "rb") as page:  # noqa: PTH123
        return BeautifulSoup(page, "html.parser").find(id=unquote(parts.fragment))


@pytest.mark.parametrize("builder", NESTED)
def test_a_class_links_to_its_page_in_the_site(builds, builder):
    assert "class pkg.Net" in destination(links(builds[builder], NESTED[builder])["Net"]).text


@pytest.mark.parametrize("builder", NESTED)
def test_layers_and_functions_link_through_intersphinx(builds, builder):
    found = links(builds[builder], NESTED[builder])
    assert found["Conv2d"] == f"{TORCH}Conv2d.html#torch.nn.Conv2d"
    assert found["mean"] == f"{TORCH}mean.html#torch.Tensor.mean"


@pytest.mark.parametrize("builder", ["html", "dirhtml"])
def test_an_undocumented_class_links_to_its_source(builds, builder):
    place = destination(links(builds[builder], NESTED[builder])["Block"])
    assert "class Block" in place.text


def test_a_name_that_is_documented_nowhere_is_plain_text(builds):
    assert "Linear" in builds["html"].labels("top.html")[0]
    assert "Linear" not in links(builds["html"], "top.html")


def test_the_rows_of_a_table_link_too(builds):
    found = links(builds["html"], NESTED["html"], "table.modelgraph-table")
    assert found["stem"] == f"{TORCH}Conv2d.html#torch.nn.Conv2d"


def test_figures_that_meet_on_one_page_share_no_id(builds):
    page = builds["singlehtml"].page()
    ids = [element["id"] for element in page.select("[id]")]
    assert len(page.select(".modelgraph")) == 2 and len(ids) == len(set(ids))


def test_the_details_link_to_the_api_entry_and_the_source_even_from_full_screen(builds, browser):
    page = browser.new_page()
    page.goto(builds["html"].url("top.html"))
    search(page, "blocks.2")
    assert "A residual block." in details(page)
    source = page.get_by_role("link", name="Source", exact=True)
    assert "class Block" in destination(source.evaluate("link => link.href")).text
    search(page, "blocks.2.conv")
    assert page.get_attribute(".mg-links a", "href") == f"{TORCH}Conv2d.html#torch.nn.Conv2d"
    press_button(page, "Full screen")
    page.wait_for_selector(".modelgraph:fullscreen")
    search(page, "blocks")
    page.locator(".mg-heading").first.click(position={"x": 150, "y": 2})
    assert "class Net" in destination(source.evaluate("link => link.href")).text
    page.get_by_role("link", name="API reference").click()
    page.wait_for_url(builds["html"].url("api/classes.html") + "#pkg.Net")
    page.close()


def test_a_frame_and_the_boxes_of_an_opened_block_link_too(builds, browser):
    assert builds["html"].page("top.html").select_one(".cluster a").text.strip() == "Block"
    page = browser.new_page()
    page.goto(builds["html"].url("top.html"))
    page.locator(".mg-open[data-frame]").click()
    link = page.locator(".node a", has_text="Conv2d")
    assert link.get_attribute("href") == f"{TORCH}Conv2d.html#torch.nn.Conv2d"
    assert link.evaluate("link => getComputedStyle(link).textDecorationLine") == "underline"
    page.close()


def test_linkcode_gives_the_source_of_the_projects_own_classes_only(site, builds, make_site):
    build = make_site(
        FILES,
        extensions=["sphinx.ext.linkcode"],
        modelgraph_cache=str(site.root.parent / "doctrees/modelgraph"),
        code=WATCH + "\n    def linkcode_resolve(_, at):"
        " return 'https://code.example/{module}#{fullname}'.format(**at)",
    ).build()
    found = links(build.clean(), "top.html")
    assert found["Block"] == "https://code.example/pkg.nets#Block" and "Conv2d" not in found
    assert "IMPORTS TORCH" not in build.stdout
