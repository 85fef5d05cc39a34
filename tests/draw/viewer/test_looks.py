"""What the page shows: the saved picture, with or without script, for every reader."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe

from sphinx_modelgraph.draw.palette import FILLS
from tests.reader import picture, search, words
from tests.stored import stored

OUTSIDE_THEIR_BOX = """() => [...document.querySelectorAll(".node text")].filter((text) => {
  const box = text.closest(".node").querySelector("path").getBBox();
  const own = text.getBBox();
  return own.x < box.x - 1 || own.x + own.width > box.x + box.width + 1
    || own.y < box.y - 2 || own.y + own.height > box.y + box.height + 2;
}).map((text) => text.textContent)"""
TEXT_PLACES = """(svg) => [...svg.querySelectorAll("text")].map((text) => {
  const { x, y } = text.getBoundingClientRect(), whole = svg.getBoundingClientRect();
  const scale = svg.viewBox.baseVal.width / whole.width;
  return [text.textContent, (x - whole.x) * scale, (y - whole.y) * scale];
}).sort((one, other) =>
  one[0].localeCompare(other[0]) || Math.round(one[2] - other[2]) || one[1] - other[1])"""


def test_the_page_shows_the_picture_that_a_file_has(visit, tmp_path):
    page = visit("llama_7b")
    on_page = page.eval_on_selector(".mg-view > svg", TEXT_PLACES)
    stored("llama_7b").save(tmp_path / "saved.svg")
    page.set_content((tmp_path / "saved.svg").read_text(encoding="utf-8"))
    in_file = page.eval_on_selector("svg", TEXT_PLACES)
    assert [text for text, *_ in on_page] == [text for text, *_ in in_file]
    # A file may have a margin around the picture.
    for axis in (1, 2):
        shifts = [ours[axis] - its[axis] for ours, its in zip(on_page, in_file, strict=True)]
        assert max(shifts) - min(shifts) < 2.5


def test_without_script_the_default_figure_shows_and_no_dead_control(visit):
    live, plain = visit(), visit(java_script_enabled=False)
    assert words(plain) == words(live) and "Bottleneck" in words(plain)
    assert picture(plain)["width"] == pytest.approx(picture(live)["width"], abs=1)
    assert plain.locator("button, input, .mg-open").count() == 0


def test_the_browsers_find_sees_labels(visit):
    assert visit().evaluate("window.find('MaxPool2d')")


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("resnet50", ["fc", "layer1.0.conv1", "layer3.0.conv1", "layer4.2.conv1"]),
        ("autograd", [""]),
        ("hostile", ["", "list.0.a"]),
    ],
)
def test_no_label_leaves_its_box_in_any_font_or_member(visit, name, paths):
    page = visit(name)
    page.add_style_tag(content="body { --modelgraph-font: 'DejaVu Sans', monospace }")
    for path in paths:
        search(page, path)
        assert page.locator(".node text").count() > 3
        assert page.evaluate(OUTSIDE_THEIR_BOX) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing(visit, scheme):
    page = visit(place="?mg-model=layer3.2/conv2", width=500, color_scheme=scheme)
    page.get_by_role("combobox", name="Find a layer").fill("layer4.2.bn")
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_ink_meets_wcag_aa_on_every_fill_that_it_is_used_on(visit, scheme):
    """axe cannot tell what lies behind SVG text."""
    page = visit(color_scheme=scheme)

    def luminance(name):
        colour = page.eval_on_selector(
            ".mg-bar",
            f"e => ((e.style.color = 'var(--mg-{name})'), getComputedStyle(e).color)",
        )
        channels = [int(number) / 255 for number in re.findall(r"\d+", colour)]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    def contrast(one, other):
        low, high = sorted((luminance(one), luminance(other)))
        return (high + 0.05) / (low + 0.05)

    for fill in FILLS.keys() - {"highlight", "shine", "shadow"}:
        inks = ["text"] if fill in ("saved", "parameter", "value") else ["text", "muted", "accent"]
        assert min(contrast(ink, fill) for ink in inks) >= 4.5, fill
    assert contrast("alert", "body") >= 4.5
    assert min(contrast(line, "body") for line in ("edge", "border")) >= 3
