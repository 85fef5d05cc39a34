"""What a reader does and sees in a figure. `page` is a Playwright page, or one figure in it."""

PHONE = {"width": 375, "is_mobile": True, "has_touch": True}


def box(page, text):
    return page.locator(".node", has_text=text).first


def open_box(page, text):
    """Click the open marker of the first box with `text`."""
    panel = page.locator(".mg-panel", has_text=text).first
    number = box(panel, text).get_attribute("data-box")
    panel.locator(f'.mg-open[data-box="{number}"]').click()


def press_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def search(page, text):
    field = page.get_by_role("combobox", name="Find a layer")
    field.fill(text)
    field.press("Enter")


def words(page):
    """All the text of the picture on show."""
    return " ".join(page.locator(".mg-view text").all_text_contents())


def details(page):
    return page.locator(".mg-details").text_content()


def trail(page):
    return "".join(page.locator(".mg-crumbs").all_text_contents())


def picture(page):
    """Where the picture is in the window."""
    return page.locator(".mg-view > svg").bounding_box()


def is_in_window(page, selector):
    rect, window = page.locator(selector).first.bounding_box(), page.viewport_size
    across = rect["x"] >= -1 and rect["x"] + rect["width"] <= window["width"] + 1
    return across and rect["y"] >= -1 and rect["y"] + rect["height"] <= window["height"] + 1
