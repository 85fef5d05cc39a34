"""The main tasks again, in Firefox."""

import pytest

from tests.firefox import eventually, running_firefox


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return tmp_path_factory.mktemp("firefox")


@pytest.fixture(scope="module")
def running(require_program, profile):
    with running_firefox(require_program("firefox-esr"), profile) as firefox:
        yield firefox


@pytest.fixture
def firefox(running, page_file):
    """On the page with two figures and a strict content security policy."""
    running.send("Navigate", url=page_file("two").as_uri())
    return running


def test_the_search_finds_a_layer_and_reload_and_back_keep_the_place(firefox):
    firefox.click("#one input")
    firefox.press(*"layer3.2.conv2", "Enter")
    firefox.send("Refresh")
    assert all(t in firefox.text(".mg-details") for t in ("3×3", "B×256×14×14", "589,824"))
    assert "B×1024×14×14" in firefox.text(".mg-view")
    firefox.send("Back")
    assert eventually(lambda: "layer4" in firefox.text(".mg-view"))


def test_a_double_click_opens_and_the_keys_step_and_go_back(firefox):
    firefox.click('#one .node[data-box="4"]', times=2)
    assert firefox.text(".mg-crumbs") == "ResNet › Bottleneck layer2.0"
    firefox.press("]", "ArrowDown")
    assert firefox.text(".mg-crumbs").endswith("layer2.1")
    assert "B×512×28×28" in firefox.text(".mg-details")
    firefox.press("Escape")
    assert firefox.text(".mg-trail") == ""


def test_three_presses_of_tab_pass_a_figure(firefox):
    firefox.evaluate("document.querySelector('a').focus()")
    firefox.press(*["Tab"] * 3)
    assert firefox.evaluate("document.activeElement.closest('.modelgraph').id") == "two"


def test_zoom_and_download(firefox, profile):
    width = "document.querySelector('.mg-view > svg').getBoundingClientRect().width"
    firefox.click('#one .mg-open[data-box="5"]')
    before = firefox.evaluate(width)
    firefox.click("#one [aria-label='Zoom in']")
    assert firefox.evaluate(width) == pytest.approx(before * 1.25, abs=2)
    firefox.click("#one [aria-label^=Download]")
    file = profile / "Bottleneck-layer3.0.svg"
    assert eventually(lambda: file.exists() and "B×1024×14×14" in file.read_text("utf-8"))
