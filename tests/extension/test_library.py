"""One pattern for a whole library, in its API page, its directives and its table."""

import pytest

from tests.sites import with_index

pytestmark = pytest.mark.any_sphinx

LIBRARY = '''
    from torch import nn

    class Shallow(nn.Linear):
        """Takes two of the values."""

        def __init__(self, n_times, n_outputs):
            super().__init__(n_times, n_outputs)

    class Deep(nn.Sequential):
        """Needs one more, which a convention knows."""

        def __init__(self, n_times, n_outputs, hidden_size):
            super().__init__(nn.Linear(n_times, hidden_size), nn.Linear(hidden_size, n_outputs))

    class Tuned(nn.Linear):
        """Has arguments of its own."""

        def __init__(self, n_times, spread=111):
            super().__init__(n_times, spread)

    class Odd(nn.Linear):
        """Needs what nobody can guess."""

        def __init__(self, flavour):
            super().__init__(1, 1)
'''
PATTERNS = {
    "library.*": {"values": "n_times=50, n_outputs=4", "input": "B,n_times"},
    "library.Deep": {"values": {"n_outputs": 9}},
    "library.Tuned": {"arguments": "spread=222"},
    "*.Tuned": None,
    "library.S*": {"caption": "First"},
    "library.*w": {"caption": "Second"},
}
PAGES = {
    "api.rst": ".. automodule:: library\n   :members:",
    "guide.rst": """
        .. modelgraph:: library.Tuned

        .. modelgraph:: library.Tuned(spread=333)

        .. modelgraph-table:: library.*
           :columns: parameters, model
           :sort: -parameters
    """,
}


@pytest.fixture(scope="module")
def site(make_site):
    return make_site(
        with_index(PAGES) | {"library.py": LIBRARY},
        extensions=["sphinx.ext.autodoc"],
        autodoc_mock_imports=["torch"],
        modelgraph_autodoc=PATTERNS,
    )


@pytest.fixture(scope="module")
def build(site):
    return site.build().clean()


def test_values_merge_by_name_and_what_they_lack_is_worked_out_and_stated(build):
    deep, shallow, _ = build.labels("api.html")
    assert "B×9" in deep and "B×4" in shallow and "B×n_times" in shallow
    assert "hidden_size=64" in " ".join(build.figures("api.html")[0].get_text(" ").split())


def test_a_directive_takes_its_patterns_arguments_unless_it_has_a_call(build):
    inherited, own = build.labels("guide.html")
    assert "B×222" in inherited and "B×333" in own


def test_a_table_shows_the_models_of_the_api_page_and_traces_none_again(build):
    rows = build.page("guide.html").select(".modelgraph-table tbody tr")
    cells = [[cell.text for cell in row.select("td")] for row in rows]
    assert cells == [["11,322", "Tuned"], ["3,849", "Deep"], ["204", "Shallow"]]
    assert rows[1].select("td")[1].a["href"] == "api.html#library.Deep"
    assert len(build.traced) == len(set(build.traced))


def test_the_log_names_a_skipped_model_and_an_opt_out_that_lost(build):
    assert "library.Odd needs the argument flavour" in build.stdout
    assert "library.Tuned is built although '*.Tuned' opts out" in build.stdout


def test_reordering_two_equal_patterns_redraws(site, build):
    assert "Second" in build.page("api.html").figcaption.text
    first, second = (f"{glob!r}: {PATTERNS[glob]!r}" for glob in ("library.S*", "library.*w"))
    site.edit("conf.py", f"{first}, {second}", f"{second}, {first}")
    assert "First" in site.build().clean().page("api.html").figcaption.text
