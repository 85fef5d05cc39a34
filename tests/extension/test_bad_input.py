"""Each mistake gives one warning at its line and a placeholder, and the rest of the site builds."""

import pytest

from tests.extension.models import NETS
from tests.sites import with_index

BROKEN = """
    import sys
    from torch import nn

    class Raises(nn.Module):
        def forward(self, x):
            raise ValueError("no <b>luck</b> at 100%s")

    def exits():
        sys.exit(2)

    class Escapes(nn.Module):
        def forward(self, x):
            return x.new_tensor(x.detach().numpy() * 2)
"""
#: What follows the directive's name, the warning's subtype, and what the warning must say.
MISTAKES = {
    "misspelt": ("nets.Nett :input: 1,3,8,8", "request", "Did you mean 'Net'"),
    "no_package": ("netts.Net :input: 1,3,8,8", "request", "'nets'"),
    "arguments": ("nets.Block :input: 1,3,8,8", "request", "nets.Block(width=...)"),
    "not_a_model": ("os.sep :input: 1,3", "request", "not a torch.nn.Module"),
    "malformed": ("nets.Net :input: 1,,3", "request", "1,,3"),
    "no_input": ("torch.nn.Fold(4, 9)", "request", ":input:"),
    "unknown": ("nets.Net :input: 1,3,8,8 :deepth: 2", "request", "Did you mean 'depth'"),
    "twice": ("nets.Net :input: 1,3,8,8 :input: 1,3,9,9", "request", "given twice"),
    "bad_value": ("nets.Net :input: 1,3,8,8 :tracer: jit", "request", "eager, fx, autograd"),
    "nothing": ("", "request", "needs a target"),
    "pattern": ("nets.N* :input: 1,3,8,8", "request", "modelgraph-table"),
    "wrong_shape": ("nets.Net :input: 1,4,8,8", "trace", "stem", "[1,4,8,8]", "nets.py:25"),
    "raises": ("broken.Raises :input: 1,4", "trace", "no <b>luck</b> at 100%s", "broken.py:6"),
    "exits": ("broken.exits :input: 1,4", "trace", "sys.exit(2)"),
    "no_focus": ("nets.Net :input: 1,3,8,8 :focus: stemm", "view", "'stem'"),
}
FORMS = {"rst": ".. modelgraph:: {}", "md": "```{{modelgraph}} {}\n```"}
PAGES = {
    f"{name}_{suffix}.{suffix}": form.format(mistake[0])
    for name, mistake in MISTAKES.items()
    for suffix, form in FORMS.items()
} | {
    "fine.rst": ".. modelgraph:: nets.Net :input: 1,3,8,8",
    "repeated.md": "```{modelgraph} nets.Net\n:input: 1,3,8,8\n:input: 1,3,9,9\n```",
    "labelled.rst": """
        .. modelgraph:: nets.Net
           :colour: red
           :caption: Kept
           :name: kept

        See :ref:`kept`.
    """,
    "table.rst": ".. modelgraph-table:: nets.Nett :input: 1,3,8,8",
    "lost.rst": ".. modelgraph:: broken.Escapes :input: 1,4",
    "unmatched.rst": ".. modelgraph:: nets.Net :input: 1,3,8,8 :expand: blokcs",
    "including.rst": "Text.\n\n.. include:: part.txt",
    "part.txt": "One line.\n\n.. modelgraph:: nets.Nett :input: 1,3,8,8\n",
}


@pytest.fixture(scope="module")
def site(make_site):
    return make_site(with_index(PAGES) | {"nets.py": NETS, "broken.py": BROKEN})


@pytest.fixture(scope="module")
def build(site):
    return site.build()


def warning_in(build, name):
    (warning,) = [text for text in build.warnings if f"{name}:" in text.partition(" WARNING")[0]]
    return warning


@pytest.mark.parametrize("suffix", FORMS)
@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gives_one_warning_and_a_placeholder(build, name, suffix):
    _, subtype, *words = MISTAKES[name]
    warning = warning_in(build, f"/{name}_{suffix}.{suffix}")
    assert f".{suffix}:4: WARNING" in warning and warning.endswith(f"[modelgraph.{subtype}]")
    (placeholder,) = build.page(f"{name}_{suffix}.html").select(".modelgraph-error")
    assert [word for word in words if word not in warning] == []
    assert not placeholder.b and "could not be shown" in placeholder.text


def test_the_rest_of_the_site_builds(build):
    assert build.returncode == 0 and "Traceback" not in build.stderr
    assert build.figures("fine.html")


def test_an_option_repeated_in_myst_is_an_error(build):
    assert "given twice" in warning_in(build, "repeated.md")


def test_a_placeholder_keeps_its_caption_and_its_label(build):
    assert "colour" in warning_in(build, "labelled.rst")
    assert build.page("labelled.html").select_one("a[href='#kept'] .std-ref").text == "Kept"


def test_a_table_gets_a_placeholder_too(build):
    assert "Nett" in warning_in(build, "table.rst")
    assert build.page("table.html").select("table .modelgraph-error")


@pytest.mark.parametrize(("name", "subtype"), [("lost", "flow"), ("unmatched", "view")])
def test_a_doubt_is_a_warning_beside_a_figure(build, name, subtype):
    assert warning_in(build, f"{name}.rst").endswith(f"[modelgraph.{subtype}]")
    assert build.figures(f"{name}.html")


def test_a_warning_names_the_included_file(build):
    assert "part.txt:3: WARNING" in warning_in(build, "part.txt")


def test_no_page_shows_a_path_of_the_build_machine(site, build):
    assert not [p.name for p in build.out.glob("*.html") if str(site.root) in build.text(p.name)]


def test_the_next_build_warns_again_and_fails_with_w(site, build):
    again = site.build("-W", "--keep-going")
    assert again.returncode != 0 and again.warnings == build.warnings


def test_warnings_can_be_suppressed_by_subtype(make_site):
    pages = {"index.rst": ".. modelgraph:: nets.Net :deepth: 2"}
    build = make_site(pages, suppress_warnings=["modelgraph.request"]).build("-W").clean()
    assert build.page().select(".modelgraph-error")
