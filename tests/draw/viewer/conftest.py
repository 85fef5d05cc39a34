"""Self-contained pages, opened from a file in a real browser."""

from functools import cache

import pytest

from sphinx_modelgraph.draw import figure_html, make_drawing
from sphinx_modelgraph.draw.assets import viewer_script, viewer_style
from sphinx_modelgraph.request import ViewOptions
from tests.stored import stored

STRICT = (
    "default-src 'none'; script-src 'self' file:; style-src 'self' file:; "
    "require-trusted-types-for 'script'"
)


def _two_figures(path):
    """Two figures and an anchor, under a policy that forbids all that is inline."""
    path.with_suffix(".css").write_text(viewer_style(), encoding="utf-8")
    path.with_suffix(".js").write_text(viewer_script(), encoding="utf-8")
    drawing = make_drawing(stored("resnet50").graph, ViewOptions())
    path.write_text(
        f'<!DOCTYPE html><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{STRICT}">'
        '<link rel="stylesheet" href="two.css"><script defer src="two.js"></script>'
        f'<a href="#end">To the end</a>{figure_html(drawing, id="one")}'
        f'<figure id="named">{figure_html(drawing, id="two")}</figure><h2 id="end">End</h2>',
        encoding="utf-8",
    )


@pytest.fixture(scope="session")
def page_file(tmp_path_factory):
    """`page_file(name)` gives the page of a stored trace, or one of a few special pages."""
    folder = tmp_path_factory.mktemp("viewer")

    @cache
    def write(name):
        path = folder / f"{name}.html"
        if name == "two":
            _two_figures(path)
        elif name == "notebook":
            path.write_text(
                f'<meta charset="utf-8">{stored("resnet50")._repr_html_() * 2}', "utf-8"
            )
        elif name == "complete":
            stored("resnet50").save(path, depth="all")
        elif name == "maps":
            stored("basicunet").save(path, style="maps")
        elif name == "diff":
            stored("resnet50").save_diff(stored("resnet152"), path)
        elif name in ("hostile", "autograd"):
            from sphinx_modelgraph import trace
            from tests.models import Stages, hostile

            if name == "hostile":
                trace(hostile(), input="2,4").save(path)
            else:
                trace(Stages, input="1,3,16,16", tracer="autograd").save(path)
        else:
            stored(name).save(path)
        return path

    return write


@pytest.fixture
def visit(browser, page_file):
    """`visit(name)` opens a page. Any error, dialog or use of the network fails the test."""
    contexts, errors = [], []

    def visit(name="resnet50", place="", width=800, height=700, **options):
        viewport = {"width": width, "height": height}
        contexts.append(browser.new_context(viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda entry: entry.type == "error" and errors.append(entry.text))
        page.on("dialog", lambda dialog: errors.append(dialog) or dialog.dismiss())
        page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or errors.append(r))
        page.goto(page_file(name).as_uri() + place)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert errors == []
