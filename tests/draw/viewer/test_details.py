"""The details say only what is true of a box, and stay put while they are used."""

import pytest

from sphinx_modelgraph.draw.viewer_data import plain_summary
from tests.reader import box, details, open_box, press_button, search, trail, words


def rows(page):
    """The numbers in the details, by their names."""
    names, values = (page.locator(f".mg-details {tag}").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def test_a_stage_of_a_map_has_one_input_and_one_output(visit):
    page = visit("maps")
    page.locator(".mg-view").focus()
    page.keyboard.press("Home")
    page.keyboard.press("ArrowDown")
    assert rows(page)["Input"] == "B×1×256×256 float32"
    assert rows(page)["Output"] == "B×32×256×256 float32"


def test_a_block_of_a_map_opens_to_its_usual_panel(visit):
    page = visit("maps")
    search(page, "upcat_2")
    press_button(page, "Open")
    assert trail(page).endswith("upcat_2") and "ConvTranspose2d" in words(page)


def test_a_diffs_details_tell_each_thing_once_and_its_blocks_open(visit):
    page = visit("diff")
    box(page, "×4 → ×8").click()
    assert "~ layer2: Bottleneck ×4 → ×8" in details(page)
    assert details(page).count("2,339,840 parameters") == details(page).count("B×256×56×56") == 1
    assert "conv1" not in details(page)
    page.get_by_role("combobox", name="Member").select_option(index=8)
    press_button(page, "Open")
    assert trail(page).endswith("layer2.7") and "conv2" in words(page)


def test_a_part_of_a_module_does_not_bear_its_docstring(visit):
    page = visit("llama_7b")
    search(page, "layers.0.self_attn")
    assert "Multi-headed attention" in details(page)
    search(page, "rotary")
    assert page.text_content(".mg-details b") == "Rotary" and "Multi-headed" not in details(page)


def test_a_group_gives_all_its_results_with_their_own_dtypes(visit):
    page = visit("fasterrcnn")
    search(page, "postprocess_detections")
    assert {"100×4 float32", "100 float32", "100 int64"} == set(rows(page)["Outputs"].split(", "))


def test_a_description_has_no_markup(visit):
    page = visit()
    search(page, "fc")
    assert page.text_content(".mg-details .mg-summary").endswith("data: y = xA^T + b.")


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("See :class:`~torch.nn.Linear` and ``bias``.", "See Linear and bias."),
        ("From `Swin <https://example.org/a>`_, in `PAN`__.", "From Swin, in PAN."),
        ("A [variant](https://example.org) of [`Layer`].", "A variant of Layer."),
        ("Has *depth* **wide** layers of `A long tit…", "Has depth wide layers of A long tit…"),
        (r"Applies :math:`\frac{1}{x}` to each.", "Applies … to each."),
        ("s * relu(x) ** 2 on [B, C] with 1*1 or 3*3",) * 2,
    ],
)
def test_markup_of_either_kind_is_dropped_and_arithmetic_is_kept(written, shown):
    assert plain_summary(written) == shown


def test_a_block_and_its_inputs_say_where_these_come_from(visit):
    page = visit()
    for block, source in [("layer3.4", "layer3.3"), ("layer3.0", "layer2")]:
        search(page, block)
        assert rows(page)["From"] == source
    page = visit("llama_7b")
    search(page, "layers.10.self_attn")
    assert "model.rotary_emb (position_embeddings" in rows(page)["From"]
    press_button(page, "Open")
    box(page, "hidden_states").click()
    assert rows(page)["From"] == "model.layers.10.input_layernorm"


def test_the_next_arrow_stays_under_the_mouse(visit):
    page = visit(width=420, height=600)
    box(page, "layer3").click()
    arrow = page.get_by_role("button", name="Next member")
    place = arrow.bounding_box()
    for member in range(6):
        page.mouse.click(place["x"] + 9, place["y"] + 9)
        assert page.text_content(".mg-details .mg-path") == f"layer3.{member}"
        assert arrow.bounding_box() == place


def test_the_details_of_another_box_start_at_their_top(visit):
    page = visit(height=300)
    search(page, "conv1")
    card = page.locator(".mg-details")
    assert card.evaluate("card => { card.scrollTop = 99; return card.scrollTop; }") > 0
    search(page, "bn1")
    assert card.evaluate("card => card.scrollTop") == 0


def test_a_panel_inside_a_member_steps_to_the_same_panel_of_the_next(visit):
    page = visit("llama_7b")
    search(page, "layers.4.self_attn")
    press_button(page, "Open")
    open_box(page, "Rotary")
    before = trail(page)
    press_button(page, "Next member")
    assert "Rotary" in before and trail(page) == before.replace("layers.4", "layers.5") != before
    page.keyboard.press("[")
    assert trail(page) == before
