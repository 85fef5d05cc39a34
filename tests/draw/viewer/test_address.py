"""The place in the URL. The page of two figures also has a strict content security policy."""

from tests.reader import box, details, is_in_window, open_box, search, trail


def test_reload_and_a_shared_link_return_to_the_place(visit):
    page = visit()
    search(page, "layer3.2.bn2")
    assert page.url.endswith("resnet50.html?mg-model=layer3.2/bn2#model")
    page.reload()
    for each in (page, visit(place="?mg-model=layer3.2/bn2#model")):
        assert trail(each) == "ResNet › Bottleneck layer3.2" and "layer3.2.bn2" in details(each)


def test_back_and_forward_retrace_the_blocks_that_were_opened_and_not_each_member(visit):
    page = visit()
    open_box(page, "layer2")
    page.keyboard.press("]")
    page.keyboard.press("ArrowDown")
    page.go_back()
    assert trail(page) == "" and page.url.endswith(".html")
    page.go_forward()
    assert trail(page).endswith("layer2.1")


def test_each_figure_keeps_its_own_place_and_the_pages_anchors_still_work(visit):
    page = visit("two", height=400)
    one, two = page.locator(".modelgraph").all()
    search(one, "layer1.0.conv3")
    search(two, "layer4.2.conv1")
    page.get_by_role("link", name="To the end").click()
    assert page.url.endswith("?mg-one=layer1.0/conv3&mg-named=layer4.2/conv1#end")
    assert is_in_window(page, "#end")
    page.reload()
    assert trail(one).endswith("layer1.0") and trail(two).endswith("layer4.2")


def test_a_link_needs_only_a_modules_path_and_scrolls_to_its_box(visit):
    page = visit("two", "?mg-named=layer3.4.conv3#named", height=500)
    assert "layer3.4.conv3" in details(page.locator("#two"))
    page.wait_for_function("scrollY > 0 && document.readyState === 'complete'")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert is_in_window(page, "#two .mg-rings rect") and details(page.locator("#one")) == ""


def test_a_link_to_a_place_that_is_gone_says_so_and_leads_as_far_as_it_can(visit):
    page = visit(place="?mg-model=layer3.2/conv9")
    assert trail(page).endswith("layer3.2")
    assert page.get_by_role("alert").inner_text() == "This figure has no “layer3.2.conv9”."
    box(page, "conv2").click()
    assert page.inner_text(".mg-notice") == ""
    assert trail(visit(place="?mg-model=%3Cb%3E//nothing/")) == ""


def test_one_trace_twice_in_a_notebook_shares_no_id_and_leaves_the_url_alone(visit):
    page = visit("notebook")
    first, second = page.locator(".modelgraph").all()
    search(second, "layer3.2")
    open_box(second, "layer2")
    assert trail(second).endswith("layer2.0") and trail(first) == ""
    ids = page.locator("[id]").evaluate_all("all => all.map((each) => each.id)")
    assert len(ids) == len(set(ids)) and page.url.endswith(".html")
    assert page.locator(".mg-bar").count() == 2
