"""Fixtures for tests that need a real Sphinx site, a system program or a browser."""

import os
import shutil

import pytest

from tests.sites import Site


def _require_program(name):
    path = shutil.which(name)
    if path is None:
        if os.environ.get("CI") == "true":
            pytest.fail(f"{name} is not on PATH; .ci/run should have installed it")
        pytest.skip(f"{name} is not on PATH")
    return path


@pytest.fixture(scope="session")
def require_program():
    """`require_program(name)` gives its path. Without it the test skips, or in CI fails."""
    return _require_program


@pytest.fixture(scope="session")
def make_site(tmp_path_factory):
    """`make_site({"index.rst": ..., "mypkg.py": ...}, html_theme="furo")` writes a project."""

    def make(files, **settings):
        return Site(tmp_path_factory.mktemp("site") / "project").write(files).configure(**settings)

    return make


@pytest.fixture(scope="session")
def build_site(make_site):
    """Like `make_site`, then runs `sphinx-build` and gives the `Build`, which must be clean."""

    def build(files, builder="html", **settings):
        return make_site(files, **settings).build(builder=builder).clean()

    return build


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium from PATH, as a Playwright `Browser`."""
    # The shell has no window to build for each page, so it opens one in a third of the time.
    preferred = shutil.which("chromium-headless-shell") or shutil.which("chromium-browser")
    chromium = preferred or _require_program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield running
        running.close()
