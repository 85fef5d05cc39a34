"""Zoom, the keyboard, phones and the download."""

from xml.etree import ElementTree

import pytest

from tests.reader import (
    PHONE,
    box,
    details,
    is_in_window,
    open_box,
    picture,
    press_button,
    search,
    trail,
    words,
)

SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll(".mg-view text")].map(
  (text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a))"""


def drag(page, across, down):
    page.mouse.move(400, 400)
    page.mouse.down()
    page.mouse.move(400 + across, 400 + down, steps=4)
    page.mouse.up()


def download(page):
    with page.expect_download() as started:
        press_button(page, "Download as SVG")
    return started.value.suggested_filename, ElementTree.parse(started.value.path()).getroot()


def test_a_large_graph_fits_the_window_zooms_out_and_is_dragged_with_the_toolbar_in_reach(visit):
    page = visit("complete")
    before = picture(page)
    drag(page, 0, -300)
    assert picture(page)["y"] == pytest.approx(before["y"] - 300, abs=2) and details(page) == ""
    page.mouse.wheel(0, 3000)
    page.wait_for_function("scrollY > 3000")
    assert is_in_window(page, ".mg-bar")
    press_button(page, "Zoom out")
    assert picture(page)["width"] == pytest.approx(before["width"] / 1.25, abs=2)
    press_button(page, "Fit to the window")
    assert is_in_window(page, ".mg-view > svg") and is_in_window(page, ".mg-bar")
    press_button(page, "Reset zoom")
    assert picture(page)["width"] == before["width"]


def test_a_zoomed_figure_is_dragged_and_leaves_the_wheel_to_the_page(visit):
    page = visit()
    width = picture(page)["width"]
    for _ in range(4):
        press_button(page, "Zoom in")
    before = picture(page)
    assert before["width"] == pytest.approx(width * 1.25**4, abs=3)
    drag(page, -100, -50)
    moved = picture(page)["x"] - before["x"], picture(page)["y"] - before["y"]
    assert moved == pytest.approx((-100, -50), abs=2)
    page.mouse.wheel(0, 200)
    page.wait_for_function("scrollY > 200")


def test_full_screen_enlarges_the_figure(visit):
    page = visit(width=1600)
    before = picture(page)["width"]
    press_button(page, "Full screen")
    page.wait_for_function(f"document.querySelector('.mg-view > svg').clientWidth > {before * 1.5}")
    search(page, "fc")
    assert is_in_window(page, ".mg-rings rect") and is_in_window(page, ".mg-bar")


@pytest.mark.parametrize("name", ["two", "complete"])
def test_three_presses_of_tab_pass_a_figure(visit, name):
    page = visit(name)
    page.keyboard.press("Tab")
    if name == "two":
        page.keyboard.press("Tab")
    is_inside = "document.querySelector('.modelgraph').contains(document.activeElement)"
    assert page.evaluate(is_inside)
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    assert not page.evaluate(is_inside)


def test_the_keyboard_reaches_the_buttons_and_moves_opens_steps_and_leaves(visit):
    page = visit()
    before = picture(page)["width"]
    for key in ("Tab", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert picture(page)["width"] > before
    for key in ("0", "Tab", *["ArrowDown"] * 5):
        page.keyboard.press(key)
    assert picture(page)["width"] == before and "layer2.0 … layer2.3" in details(page)
    for key in ("Enter", "]", "ArrowDown", "ArrowDown", "]"):
        page.keyboard.press(key)
    assert trail(page).endswith("layer2.2") and "B×128×28×28" in details(page)
    page.keyboard.press("Escape")
    assert trail(page) == "" and "layer2.2" in page.text_content(".mg-details .mg-name")
    page.keyboard.press("ArrowRight")
    assert page.locator(".mg-panel").nth(1).locator(".mg-rings rect").count() == 1
    page.keyboard.press("Escape")
    assert details(page) == ""


@pytest.mark.parametrize("place", [".mg-view", ".node text", ".mg-details dl", ".mg-crumbs b"])
def test_escape_goes_back_wherever_the_reader_last_clicked(visit, place):
    page = visit(place="?mg-model=layer3.2/conv2")
    page.locator(place).first.click(position={"x": 3, "y": 3})
    page.keyboard.press("Escape")
    assert trail(page) == ""


@pytest.mark.parametrize("name", ["llama_7b", "fasterrcnn", "unet"])
def test_a_default_figure_is_readable_in_a_docs_column(visit, name):
    # The page has 8 px of padding on each side.
    page = visit(name, width=766)
    assert page.evaluate(SMALLEST_TEXT) >= 11 and page.locator(".mg-more-right").count() == 0
    assert page.locator(".modelgraph").bounding_box()["height"] <= 1400


def test_on_a_phone_panels_stack_with_readable_text_and_large_buttons(visit):
    page = visit(**PHONE)
    first, second = (panel.bounding_box() for panel in page.locator(".mg-panel").all()[:2])
    assert second["y"] >= first["y"] + first["height"] and page.evaluate(SMALLEST_TEXT) >= 10.95
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    box(page, "layer3").tap()
    assert "7,098,368 parameters" in details(page) and page.locator(".mg-tooltip").is_hidden()
    rects = [each.bounding_box() for each in page.locator(".modelgraph button:visible").all()]
    assert min(min(rect["width"], rect["height"]) for rect in rects) >= 44
    assert page.locator(".mg-open").first.bounding_box()["width"] >= 36


def test_on_a_phone_a_zoomed_figure_shows_that_it_scrolls_and_lets_the_page_scroll(visit):
    page = visit(**PHONE)
    page.get_by_role("button", name="Fit to the window").tap()
    assert page.locator(".mg-more-left, .mg-more-right").count() == 0
    for _ in range(7):
        page.get_by_role("button", name="Zoom in").tap()
    page.wait_for_selector(".mg-more-left.mg-more-right")
    before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for kind, y in (("touchStart", 500), ("touchMove", 400), ("touchMove", 200)):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 180, "y": y}]})
    page.wait_for_function(f"scrollY > {before + 150}")


def test_the_download_is_the_open_block_in_the_pages_colours(visit):
    page = visit(color_scheme="dark")
    open_box(page, "layer3")
    box(page, "conv2").click()
    name, root = download(page)
    assert name == "Bottleneck-layer3.0.svg"
    texts = ("".join(text.itertext()) for text in root.iterfind(".//{*}text"))
    assert " ".join(texts) == words(page)
    fill = page.eval_on_selector(".mg-f-conv", "shape => getComputedStyle(shape).fill")
    assert fill == "rgb(30, 58, 92)" and root.find(f".//*[@fill='{fill}']") is not None
    assert root[0].get("fill") == "rgb(18, 18, 18)" and root.find(".//{*}circle") is None


def test_the_download_has_the_arrangement_on_screen(visit):
    sizes = []
    for page in (visit(), visit(width=375)):
        name, root = download(page)
        sizes.append(float(root.get("width")) / float(root.get("height")))
        assert sizes[-1] == pytest.approx(picture(page)["width"] / picture(page)["height"], 0.01)
    assert name == "ResNet.svg" and sizes[0] > 2 * sizes[1]
