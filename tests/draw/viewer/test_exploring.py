"""Opening blocks, stepping through their members, searching, and reading the details."""

import pytest

from tests.reader import box, details, is_in_window, open_box, press_button, search, trail, words
from tests.stored import stored

# Through the real field, but without a round trip to the browser for each module.
SEARCH_EACH = """(paths) => paths.map((path) => {
  const field = document.querySelector(".mg-search input");
  field.value = path;
  field.dispatchEvent(new InputEvent("input"));
  field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  const text = (part) => document.querySelector(`.mg-details ${part}`)?.textContent ?? "";
  const outputs = [...document.querySelectorAll(".mg-details dl > div")]
    .find((row) => /^(Output|Shape)/.test(row.textContent));
  return [text(".mg-path"), text(".mg-name"), text("dl"), outputs?.textContent ?? ""];
})"""


def test_a_counted_box_opens_as_itself_and_steps_through_its_members(visit):
    page = visit()
    open_box(page, "layer3")
    assert trail(page) == "ResNet › Bottleneck layer3.0"
    assert all(text in words(page) for text in ("B×512×28×28", "downsample", "1,512,448"))
    press_button(page, "Next member")
    press_button(page, "Next member")
    assert trail(page) == "ResNet › Bottleneck layer3.2"
    assert all(text in words(page) for text in ("B×256×14×14", "B×1024×14×14", "1,117,184"))
    assert "downsample" not in words(page) and "56×56" not in words(page)
    members = page.locator(".mg-bar option").all_text_contents()
    assert members[:2] == ["1 of 6: layer3.0 (differs)", "2 of 6: layer3.1"]
    press_button(page, "Back to ResNet")
    assert trail(page) == "" and "layer4" in words(page)


def test_a_counted_frame_and_each_box_in_it_lead_to_every_member(visit):
    page = visit("llama_7b")
    box(page, "self_attn").click()
    page.get_by_role("combobox", name="Member").select_option(index=8)
    assert "model.layers.7.self_attn" in page.text_content(".mg-details .mg-name")
    assert "LlamaAttention" in details(page) and "67,108,864 parameters" in details(page)
    press_button(page, "Open")
    assert trail(page).endswith("model.layers.7.self_attn") and "q_proj" in words(page)
    page.keyboard.press("Escape")
    page.locator(".mg-open[data-frame]").first.click()
    press_button(page, "Previous member")
    assert trail(page).endswith("LlamaDecoderLayer model.layers.31")


def test_a_click_selects_and_a_double_click_opens_one_level(visit):
    page = visit("llama_7b")
    box(page, "self_attn").click()
    assert trail(page) == "" and page.locator(".mg-rings rect").count() == 1
    box(page, "self_attn").dblclick()
    assert trail(page).count("›") == 1
    page.keyboard.press("Escape")
    page.locator(".mg-open[data-frame]").first.dblclick()
    assert trail(page).count("›") == 1 and details(page) == ""


def test_a_double_click_opens_a_box_that_its_own_details_cover(visit):
    page = visit()
    rect = box(page, "layer4").bounding_box()
    page.set_viewport_size({"width": 800, "height": int(rect["y"] + rect["height"])})
    page.mouse.dblclick(rect["x"] + 100, rect["y"] + rect["height"] - 8)
    assert trail(page).endswith("layer4.0")


@pytest.mark.parametrize("typed", ["layer3.2.conv2", " Layer3[2].conv2 ", "layer3.2 3x3"])
def test_the_search_opens_the_way_to_a_layer_and_selects_it(visit, typed):
    page = visit()
    search(page, typed)
    assert trail(page) == "ResNet › Bottleneck layer3.2"
    assert all(text in details(page) for text in ("3×3", "B×256×14×14", "589,824 parameters"))
    assert is_in_window(page, ".mg-rings rect") and is_in_window(page, ".mg-details")


def test_the_search_finds_classes_and_mechanisms_and_says_when_nothing_matches(visit):
    page = visit("llama_7b")
    search(page, "LlamaMLP")
    assert "model.layers.0.mlp" in details(page)
    search(page, "rotary")
    assert page.text_content(".mg-details .mg-name b") == "Rotary"
    page.get_by_role("combobox", name="Find a layer").fill("k_proj")
    page.get_by_role("option", name="layers.2.self_attn").click()
    assert "model.layers.2.self_attn.k_proj" in details(page)
    search(page, "layers.4.k_proj")
    assert page.text_content(".mg-details .mg-path") == "model.layers.4.self_attn.k_proj"
    search(page, "no such layer")
    assert page.inner_text(".mg-results") == "Nothing matches"


@pytest.mark.parametrize("name", ["resnet50", "llama_7b", "fasterrcnn"])
def test_the_search_reaches_every_module_that_ran_with_the_traces_own_numbers(visit, name):
    graph = stored(name).graph
    nodes, types = {n.id: n for n in graph.nodes}, {m.path: m.type for m in graph.modules}
    shapes = {}
    for call in graph.calls[1:]:
        results = [nodes[port.node].outputs[port.output] for port in call.outputs[:1]]
        own = (n for n in graph.nodes if n.kind == "op" and n.call_id == call.id)
        results = results or [n.outputs[0] for n in own if n.outputs]
        texts = ("×".join(r.axes or map(str, r.shape or ())) for r in results)
        shapes.setdefault(call.module, set()).update(texts)
    found = visit(name).evaluate(SEARCH_EACH, list(shapes))
    assert len(found) > 140
    for path, (place, heading, numbers, outputs) in zip(shapes, found, strict=True):
        assert place == path and types[path] in heading
        held = (m for m in graph.modules if f"{m.path}.".startswith(f"{path}."))
        count = sum({w.name: w.size for module in held for w in module.weights}.values())
        assert f" {count:,} parameters" in numbers if count else "parameters" not in numbers, path
        assert any(f" {shape} " in outputs for shape in shapes[path]), path


def test_the_details_give_each_layer_of_a_fused_box_apart(visit):
    page = visit()
    box(page, "conv1").click()
    assert all(text in details(page) for text in ("B×3×224×224", "9,536 parameters", "236 M"))
    press_button(page, "Select bn1")
    assert "BatchNorm2d(64, eps=1e-05" in details(page) and "128 parameters" in details(page)


def test_a_panels_heading_tells_what_is_hidden_there(visit):
    page = visit()
    page.locator(".mg-view text", has_text="25.6M").click()
    assert "25,557,032 parameters" in details(page) and "Hidden: reshapes" in details(page)


def test_the_search_works_in_a_complete_graph(visit):
    page = visit("complete")
    search(page, "layer3.2.conv2")
    assert "589,824 parameters" in details(page) and is_in_window(page, ".mg-rings rect")
    search(page, "layer4.1")
    assert "4,462,592 parameters" in details(page) and is_in_window(page, ".mg-bar")


def test_hover_shows_the_main_numbers_inside_the_window_and_lights_the_arrows(visit):
    page = visit(width=400, height=300)
    for text in ("layer4", "conv1"):
        box(page, text).hover()
        assert is_in_window(page, ".mg-tooltip")
    assert all(t in page.inner_text(".mg-tooltip") for t in ("kernel_size=(7, 7)", "9,536"))
    assert page.locator(".edge.mg-lit").count() == 2


def test_a_selected_boxs_arrows_stay_lit_while_its_frame_is_hovered(visit):
    page = visit("llama_7b")
    box(page, "self_attn").click()
    lit = page.locator(".edge.mg-lit").count()
    page.locator(".mg-open[data-frame]").first.hover()
    assert page.locator(".edge.mg-lit").count() == lit > 0


def test_markup_in_a_models_names_stays_text_everywhere(visit):
    page = visit("hostile")
    search(page, "list.0.a")
    assert "L<i>&" in details(page) and "L<i>&" in words(page)
    page.locator(".mg-open").first.click()
    assert 'B"<x>' in trail(page) and "L<i>&" in words(page)
    assert page.locator(".modelgraph :is(i, x, script, img)").count() == 0
    page.reload()
    assert 'B"<x>' in trail(page)


@pytest.mark.parametrize(
    ("name", "most"), [("resnet152", 150_000), ("llama_405b", 175_000), ("fasterrcnn", 420_000)]
)
def test_the_page_of_a_large_model_is_small(page_file, name, most):
    assert page_file(name).stat().st_size < most
