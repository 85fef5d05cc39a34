"""The `modelgraph` role links prose to a box of a named figure."""

import pytest

from tests.extension.models import NETS
from tests.reader import details, is_in_window
from tests.sites import with_index

FILES = with_index(
    {
        "models/net.rst": """
            See :modelgraph:`the layer <fig:Net:blocks.2.conv>`.

            .. modelgraph:: nets.Net
               :input: B,3,8,8
               :name: fig:net

            .. _other:

            .. modelgraph:: nets.Net :input: B,3,8,8 :caption: Another

            About :modelgraph:`other:head`
            ------------------------------
        """,
        "prose.md": """
            {modelgraph}`a block <other:blocks[1]>` and {modelgraph}`the input <other:x>`
        """,
        "nets.py": NETS,
    }
)


@pytest.fixture(scope="module")
def site(make_site):
    return make_site(FILES)


@pytest.fixture(scope="module")
def build(site):
    return site.build().clean()


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1000, "height": 500})
    yield page
    page.close()


def test_a_link_on_the_same_page_selects_its_box_without_loading_again(build, page):
    page.goto(build.url("models/net.html"))
    page.evaluate("window.isSamePage = true")
    page.get_by_role("link", name="the layer").click()
    first, second = page.locator(".modelgraph").all()
    assert "blocks.2.conv" in details(first) and "584 parameters" in details(first)
    assert page.evaluate("window.isSamePage") and details(second) == ""
    assert is_in_window(page, ".mg-rings rect")
    page.go_back()
    page.wait_for_selector(".mg-details", state="hidden")
    assert details(first) == ""


def test_a_link_from_another_page_leads_to_its_box(build, page):
    for text, expected in (("a block", "600 parameters"), ("the input", "B×3×8×8")):
        page.goto(build.url("prose.html"))
        page.get_by_role("link", name=text).click()
        page.wait_for_selector(".mg-details:visible")
        assert expected in details(page.locator(".modelgraph").nth(1))
        assert page.url.endswith("#other")


def test_other_builders_link_to_the_figure(site, build):
    single = site.build(builder="singlehtml").clean().page()
    link = single.find("a", string="a block")
    assert link["href"].startswith("?mg-") and single.find(id=link["href"].partition("#")[2])
    tex = site.build(builder="latex").clean().text("test.tex")
    assert r"\hyperref[\detokenize{models/net:other}]{\sphinxcrossref{a block}}" in tex
    assert "See the layer." in site.build(builder="text").clean().text("models/net.txt")


def test_a_mistyped_link_says_what_to_type(site, build):
    text = ":modelgraph:`othre:head` :modelgraph:`other:blocks.2.cnov` :modelgraph:`head`"
    site.write({"typos.rst": f"Typos\n=====\n\n{text}"})
    mistyped = site.build(out="typos")
    (site.root / "typos.rst").unlink()
    figure, box, form = mistyped.warnings
    assert "'other'" in figure and "'blocks.2.conv'" in box and "<figure-name:" in form
    assert "blocks.2.cnov" in mistyped.page("typos.html").text


def test_a_link_warns_once_its_box_is_gone_though_its_page_is_unchanged(site, build):
    site.edit("nets.py", "range(4)", "range(1)")
    warnings = site.build().warnings
    site.edit("nets.py", "range(1)", "range(4)")
    (warning,) = (each for each in warnings if "prose.md:4" in each)
    assert "The figure 'other' has no box for 'blocks.1'" in warning
    assert "[modelgraph.link]" in warning
