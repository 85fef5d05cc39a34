"""An author's words go to translators, from rst and from MyST."""

import re

import pytest

from tests.sites import with_index

NET = """
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.model, self.a, self.b = nn.Conv1d(2, 3, 1), nn.Linear(4, 5), nn.Conv1d(3, 6, 1)

        def forward(self, x):
            return self.b(self.a(self.model(x)))
"""
PAGES = {
    "plain.rst": """
        .. modelgraph:: net.Net
           :input: 1,2,4
           :labels: model = Stem
           :groups: Block 1 = a .. b
           :collapse: Block 1
           :notes: model = "Reads; <then> mixes"
           :alt: A small
              network
    """,
    "marked.md": """
        ```{modelgraph} net.Net
        ---
        input: 1,2,4
        labels:
          model: Stem
        groups: {Block 1: a .. b}
        collapse: Block 1
        notes:
          model: Reads; <then> mixes
        alt: A small network
        ---
        ```
    """,
}
# A text that stays the same must not keep the others of its figure from being translated.
GERMAN = {
    "A small network": "Ein kleines Netz",
    "Stem": "Stem",
    "Reads; <then> mixes": "Liest & mischt",
    "Block 1": "Erster Teil",
}


@pytest.fixture(scope="module")
def site(make_site):
    catalogue = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\n'
    catalogue += "".join(
        f'msgid "{text}"\nmsgstr "{german}"\n\n' for text, german in GERMAN.items()
    )
    files = with_index(PAGES) | {"net.py": NET, "locales/de/LC_MESSAGES/all.po": catalogue}
    return make_site(files, gettext_compact="all", language="de")


def test_the_catalogue_holds_each_text_with_both_its_places(site):
    template = site.build(builder="gettext").clean().text("all.pot")
    for text in GERMAN:
        assert re.search(rf'marked.md:\d+\n#: \S*plain.rst:\d+\nmsgid "{text}"', template)


def test_a_translated_site_shows_the_translations(site):
    build = site.build().clean()
    for page in ("plain.html", "marked.html"):
        [words] = build.labels(page)
        assert all(text in words for text in ("Stem", "Liest & mischt", "Erster Teil"))
        assert "Linear" not in words, "The group should still be shut under its new title."
        assert "Ein kleines Netz" in build.text(page)
