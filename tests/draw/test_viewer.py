"""The self-contained viewer, opened from a file in a real browser."""

import re
from xml.etree import ElementTree

import pytest
import torchvision
from axe_playwright_python.sync_playwright import Axe

from benchmarks.zoo.catalogue import entries
from benchmarks.zoo.readability import read
from sphinx_modelgraph import trace
from sphinx_modelgraph.draw import STATIC
from sphinx_modelgraph.draw.palette import FILLS
from sphinx_modelgraph.tracing import trace_request
from tests.models import Stages, hostile

SHOWN = ".mg-stage > :not([hidden])"
OUTSIDE_THEIR_BOX = """() => [...document.querySelectorAll(".node text")].filter((text) => {
  const box = text.closest(".node").querySelector("rect, path, ellipse").getBBox();
  const own = text.getBBox();
  return own.x < box.x - 1 || own.x + own.width > box.x + box.width + 1
    || own.y < box.y - 2 || own.y + own.height > box.y + box.height + 2;
}).map((text) => text.textContent)"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    trace(torchvision.models.swin_t, input="B,3,224,224").save(folder / "swin.html")
    trace(Stages, input="1,3,16,16", tracer="autograd").save(folder / "autograd.html")
    trace(hostile(), input="2,4").save(folder / "hostile.html")
    return folder


@pytest.fixture
def visit(browser, pages):
    contexts, errors = [], []

    def visit(name="swin", width=800, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 600}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog) or dialog.dismiss())
        page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or errors.append(r))
        page.goto((pages / f"{name}.html").as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert errors == []


def opener(page, name):
    return page.locator(f'{SHOWN} .mg-opens[aria-label^="Open {name}"]').first


def titles(page):
    return page.locator(f"{SHOWN} .mg-title b").all_text_contents()


def stage_width(page):
    return page.locator(".mg-stage").bounding_box()["width"]


def test_a_click_opens_a_block_in_place_and_the_breadcrumb_leads_back(visit):
    page = visit()
    opener(page, "SwinTransformerBlock").click()
    opener(page, "MLP").click()
    assert titles(page) == ["MLP"]
    assert page.inner_text(".mg-trail") == "SwinTransformer › SwinTransformerBlock › MLP"
    page.get_by_role("button", name="Back to SwinTransformer", exact=True).click()
    assert titles(page) == ["SwinTransformer", "SwinTransformerBlock"]


def test_the_keyboard_reaches_opens_and_leaves_a_block(visit):
    page = visit()
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(".mg-opens:focus").count():
            break
    assert "parameters" in page.inner_text(".mg-tooltip")
    page.keyboard.press("Enter")
    assert titles(page) == ["SwinTransformerBlock"]
    before = stage_width(page)
    page.keyboard.press("+")
    assert stage_width(page) > before
    page.keyboard.press("Escape")
    assert len(titles(page)) == 2
    assert page.locator(".mg-opens:focus").count() == 1


def test_hover_shows_details_and_lights_the_edges(visit):
    page = visit()
    page.locator(".mg-is-conv").first.hover()
    details = page.inner_text(".mg-tooltip")
    assert all(text in details for text in ("kernel_size=(4, 4)", "float32", "4,896 parameters"))
    assert page.locator(".edge.mg-lit").count() == 2


def test_zoom_and_pan_leave_the_wheel_to_the_page(visit):
    page = visit()
    before = stage_width(page)
    for _ in range(3):
        page.get_by_role("button", name="Zoom in").click()
    assert stage_width(page) == pytest.approx(before * 1.25**3, abs=1)
    left = page.eval_on_selector(".mg-view", "view => view.scrollLeft")
    page.mouse.move(400, 300)
    page.mouse.down()
    page.mouse.move(300, 300, steps=4)
    page.mouse.up()
    assert page.eval_on_selector(".mg-view", "view => view.scrollLeft") == pytest.approx(
        left + 100, abs=2
    )
    assert len(titles(page)) == 2
    page.mouse.wheel(0, 200)
    page.wait_for_function("scrollY > 100")
    page.get_by_role("button", name="Reset zoom").click()
    assert stage_width(page) == before


def test_full_screen_and_download(visit):
    page = visit()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as SVG").click()
    text = "".join(ElementTree.parse(download.value.path()).getroot().itertext())
    assert "B×56×56×96" in text
    assert "ShiftedWindowAttention" in text
    page.get_by_role("button", name="Full screen").click()
    page.wait_for_selector(".modelgraph:fullscreen")


def test_the_browsers_find_sees_labels(visit):
    assert visit().evaluate("window.find('PatchMerging')")


def test_without_script_a_box_links_to_its_panel(visit):
    page = visit(java_script_enabled=False)
    link = opener(page, "PatchMerging")
    panel = page.locator(link.get_attribute("href"))
    assert not panel.is_visible()
    link.click()
    panel.wait_for(state="visible")


def test_panels_wrap_on_a_phone(visit):
    page = visit(width=375)
    first, second = (panel.bounding_box() for panel in page.locator(f"{SHOWN} .mg-panel").all())
    assert second["y"] >= first["y"] + first["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.parametrize("name", ["swin", "autograd", "hostile"])
@pytest.mark.parametrize("font", ["Arial", "'DejaVu Sans', monospace"])
def test_no_label_leaves_its_box_in_any_font(visit, name, font):
    page = visit(name)
    page.add_style_tag(content=f"body {{ --modelgraph-font: {font} }}")
    page.eval_on_selector_all("details", "all => all.forEach((each) => (each.open = true))")
    assert page.locator(".node text").count() > 5
    assert page.evaluate(OUTSIDE_THEIR_BOX) == []


@pytest.mark.parametrize(
    ("name", "scheme"), [("swin", "light"), ("swin", "dark"), ("autograd", "dark")]
)
def test_axe_finds_nothing(visit, name, scheme):
    page = visit(name, width=500, color_scheme=scheme)
    page.eval_on_selector_all("details", "all => all.forEach((each) => (each.open = true))")
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_ink_meets_wcag_aa_on_every_fill_that_it_is_used_on(visit, scheme):
    """axe cannot tell what lies behind SVG text."""
    page = visit(color_scheme=scheme)

    def luminance(name):
        colour = page.eval_on_selector(
            ".mg-title",
            f"e => ((e.style.color = 'var(--mg-{name})'), getComputedStyle(e).color)",
        )
        channels = [int(number) / 255 for number in re.findall(r"\d+", colour)]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    def contrast(one, other):
        low, high = sorted((luminance(one), luminance(other)))
        return (high + 0.05) / (low + 0.05)

    for fill in FILLS:
        inks = ["text"] if fill in ("saved", "parameter", "value") else ["text", "muted", "accent"]
        assert min(contrast(ink, fill) for ink in inks) >= 4.5, fill
    assert contrast("alert", "body") >= 4.5
    assert min(contrast(line, "body") for line in ("edge", "border")) >= 3


def test_the_script_is_small():
    assert (STATIC / "modelgraph.js").stat().st_size < 15_000


@pytest.mark.parametrize(
    "name",
    [
        *("classification.inception_v3", "classification.densenet201", "local.unet", "monai.unet"),
        *("detection.ssdlite320_mobilenet_v3_large", "transformers.t5", "transformers.clip"),
    ],
)
def test_the_default_figure_is_readable_in_a_docs_column(visit, name):
    (entry,) = entries(name)
    assert read(visit(), trace_request(entry.request)).faults == []
