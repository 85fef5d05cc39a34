"""Figures in real sites, in a real browser."""

import re
from pathlib import Path

import pytest

from sphinx_modelgraph.draw.assets import viewer_style
from tests.extension.models import NETS
from tests.reader import details, is_in_window, search, trail

#: For each theme, the clicks that take its own switch from light to dark.
THEMES = {
    "alabaster": [],
    "sphinx_rtd_theme": [],
    "furo": ["button.theme-toggle:visible"],
    "pydata_sphinx_theme": ["button.theme-switch-button:visible", "[data-mode=dark]:visible"],
    "shibuya": ["button.js-theme:visible"] * 2,
}
PAGE = """
    Models
    ======

    .. modelgraph:: nets.Net :input: B,3,8,8 :depth: 1 :caption: One

    .. modelgraph:: nets.Net :input: B,3,8,8 :depth: 1

    .. modelgraph:: nets.Net :input: B,3,8,8 :direction: LR :align: center

    .. modelgraph:: nets.Block(2) :input: B,2,8,8 :align: right

    .. modelgraph:: nets.Block(2) :input: B,2,8,8 :align: left :width: 90%

    .. modelgraph-table:: nets.Net :input: B,3,8,8

    .. toctree::

       api
"""
FILES = {
    "index.rst": PAGE,
    "api.rst": "API\n===\n\n.. py:class:: nets.Block",
    "nets.py": NETS,
    # The same name as ours, which it must not replace.
    "_static/modelgraph.css": ":root { --modelgraph-linear: rgb(1, 2, 3); }",
}
IS_TOOLBAR_ON_TOP = """() => {
    const bar = document.querySelector(".mg-bar"), { x, y } = bar.getBoundingClientRect();
    return scrollY > 500 && bar.contains(document.elementFromPoint(x + 10, y + 4));
}"""
BRIGHTNESS = """element => {
    const [red, green, blue] = getComputedStyle(element).fill.match(/[\\d.]+/g).map(Number);
    return (red + green + blue) / 3;
}"""


@pytest.fixture(scope="module")
def site(make_site):
    return make_site(FILES, html_static_path=["_static"], html_css_files=["modelgraph.css"])


@pytest.fixture(scope="module", params=THEMES)
def theme(request):
    return request.param


@pytest.fixture(scope="module")
def build(browser, site, theme):
    return site.build("-D", f"html_theme={theme}", out=theme).clean()


@pytest.fixture
def visit(browser, build):
    """`visit(**options)` opens the page from disk, with no network, and checks its script."""
    contexts, errors = [], []

    def open_page(width=1280, **options):
        viewport = {"width": width, "height": 900}
        contexts.append(browser.new_context(viewport=viewport, offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(build.url())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not [error for error in errors if "modelgraph" in error]


def is_dark(page):
    box, text = (page.locator(f".modelgraph {part}").first for part in (".mg-f-conv", "text"))
    return box.evaluate(BRIGHTNESS) < 100 < text.evaluate(BRIGHTNESS)


def test_a_link_in_a_box_leads_to_its_class(visit, build):
    page = visit()
    page.locator(".modelgraph svg text a", has_text="Block").first.click()
    page.wait_for_url(build.url("api.html") + "#nets.Block")


def test_a_double_click_on_a_link_opens_its_box_and_stays_on_the_page(visit):
    page = visit()
    page.clock.install()
    figure = page.locator(".modelgraph").first
    figure.locator("svg text a", has_text="Block").first.dblclick()
    page.clock.run_for(1000)
    assert "blocks.0" in trail(figure) and "index.html" in page.url


def test_a_figure_that_a_link_leads_to_keeps_the_pages_colour(visit, build):
    page = visit()
    figure = page.locator("figure:has(> .modelgraph)").first
    page.goto(f"{build.url()}#{figure.get_attribute('id')}")
    style = "figure => [figure.matches(':target'), getComputedStyle(figure).backgroundColor]"
    assert figure.evaluate(style) == [True, "rgba(0, 0, 0, 0)"]


def test_a_block_opens_in_its_own_figure_and_reload_returns_to_it(visit):
    page = visit()
    first, second = page.locator(".modelgraph").all()[:2]
    search(second, "blocks.2.norm")
    page.reload()
    assert trail(second).endswith("blocks.2") and "BatchNorm2d(8" in details(second)
    assert trail(first) == ""
    ids = page.locator("[id^=modelgraph], .modelgraph [id]").evaluate_all("e => e.map(x => x.id)")
    assert len(ids) == len(set(ids)) > 4


def test_toolbar_and_details_stay_in_the_window_and_clear_of_the_themes_header(visit):
    page = visit()
    search(page.locator(".modelgraph").first, "stem")
    page.locator(".mg-view").first.focus()
    page.keyboard.type("+" * 9)
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 900})
        page.evaluate("scrollTo({ top: 600, behavior: 'instant' })")
        page.wait_for_function(IS_TOOLBAR_ON_TOP)
        assert is_in_window(page, ".mg-bar") and is_in_window(page, ".mg-details")
    # Themes show their "Back to top" once the reader scrolls up.
    page.evaluate("scrollTo({ top: 550, behavior: 'instant' })")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.get_by_text("Back to top").locator("visible=true").count() == 0


def test_the_sites_search_shows_no_details_in_its_snippets(visit, build):
    page = visit()
    page.goto(build.url("search.html"))
    page.wait_for_function("typeof Search === 'object'")
    text = page.evaluate("html => Search.htmlToText(html)", build.text())
    assert "kernel_size" in build.text() and "Conv2d" in text and "kernel_size" not in text


def test_a_figure_follows_the_themes_own_switch_and_not_the_system(visit, theme):
    page = visit(color_scheme="light")
    assert not is_dark(page)
    for selector in THEMES[theme]:
        page.locator(selector).first.click()
    assert is_dark(page) == bool(THEMES[theme])
    assert is_dark(visit(color_scheme="dark")) == bool(THEMES[theme])


def test_a_site_restyles_boxes_with_a_css_variable(visit):
    box = visit().locator(".modelgraph .mg-f-linear").first
    assert box.evaluate("box => getComputedStyle(box).fill") == "rgb(1, 2, 3)"


def test_the_manual_lists_every_css_variable():
    texts = viewer_style(), (Path(__file__).parents[2] / "docs/reference.rst").read_text("utf-8")
    used, listed = (set(re.findall(r"--modelgraph-[a-z-]+", text)) for text in texts)
    assert used == listed


@pytest.mark.parametrize("width", [375, 1280])
def test_a_figure_stays_inside_its_column_and_is_not_squeezed(visit, width):
    page = visit(width)
    column = page.locator("section").first.bounding_box()
    for figure in page.locator(".modelgraph").all():
        box = figure.bounding_box()
        assert column["x"] - 1 <= box["x"] <= column["x"] + column["width"] - box["width"] + 1
        assert figure.locator("svg text").first.bounding_box()["height"] >= 9
    assert page.evaluate("document.documentElement.scrollWidth") <= width
