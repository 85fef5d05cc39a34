"""The `modelgraph` role links prose to a box of a named figure."""

import pytest

from tests.reader import details, is_in_window, trail
from tests.sites import with_index
from tests.stored import stored

pytestmark = pytest.mark.every_sphinx
FILES = with_index(
    {
        "models/net.rst": """
            See :modelgraph:`the layer <fig:ResNet:layer3.2.conv2>`.

            .. modelgraph:: /net.json
               :name: fig:resnet

            .. _other:

            .. modelgraph:: /net.json :caption: Another

            About :modelgraph:`other:fc`
            ----------------------------
        """,
        "prose.md": """
            {modelgraph}`a block <other:layer4[1]>` and {modelgraph}`the input <other:x>`
        """,
    }
)


@pytest.fixture(scope="module")
def site(make_site):
    site = make_site(FILES)
    stored("resnet50").save(site.root / "net.json")
    return site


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
    assert trail(first).endswith("layer3.2") and "589,824" in details(first)
    assert page.evaluate("window.isSamePage") and details(second) == ""
    assert is_in_window(page, ".mg-rings rect")
    page.go_back()
    assert trail(first) == ""


def test_a_link_from_another_page_leads_to_its_box(build, page):
    for text, expected in (("a block", "4,462,592 parameters"), ("the input", "B×3×224×224")):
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


def test_a_link_warns_once_its_box_is_gone_though_its_page_is_unchanged(site, build):
    stored("unet").save(site.root / "net.json")
    warnings = [w for w in site.build(out="changed").warnings if "prose.md" in w]
    stored("resnet50").save(site.root / "net.json")
    assert "prose.md:4" in warnings[0] and "[modelgraph.link]" in warnings[0]
    assert "The figure 'other' has no box for 'layer4.1'" in warnings[0]


def test_a_mistyped_link_says_what_to_type(make_site):
    text = """
        .. modelgraph:: /net.json :name: resnet

        :modelgraph:`resnett:fc` :modelgraph:`resnet:layer3.2.cnov2` :modelgraph:`layer3`
    """
    site = make_site(with_index({"page.rst": text}))
    stored("resnet50").save(site.root / "net.json")
    build = site.build()
    figure, box, form = build.warnings
    assert "'resnet'" in figure and "'layer3.2.conv2'" in box and "<figure-name:" in form
    assert "layer3.2.cnov2" in build.page("page.html").text
