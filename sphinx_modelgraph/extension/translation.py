"""Sends a figure's own words to translators: `alt`, and the texts of an author's edits.

Each text waits in the figure's slot as a node that Sphinx's gettext machinery knows. Once Sphinx
has translated the document, the translations go into the slot's order and the nodes are dropped.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec
from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

from sphinx_modelgraph.extension.directive_uses import DirectiveUse, modelgraph_slot
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.request.titles import split_titles
from sphinx_modelgraph.runner import Order


class modelgraph_text(nodes.Element, addnodes.translatable):
    """One text. Sphinx marks a whole node as translated, so texts cannot share one."""

    def preserve_original_messages(self) -> None:
        """The attribute "original" is never changed."""

    def apply_translated_message(self, original_message: str, translated_message: str) -> None:
        self["translation"] = " ".join(translated_message.split())

    def extract_original_messages(self) -> Sequence[str]:
        return [self["original"]]


def offer_for_translation(slot: modelgraph_slot) -> None:
    """Give `slot`, which is in its figure or table, a node for each of its texts."""
    use: DirectiveUse = slot["use"]
    texts = [use.alt]
    if isinstance(use.order, Order):
        view = use.order.view
        texts += [text for _, text in (*view.labels, *view.notes)]
        texts += [title for title, _ in view.groups]
    for text in dict.fromkeys(filter(None, map(_as_message, texts))):
        node = modelgraph_text(original=text)
        node.source, node.line = slot.parent.source, slot.parent.line
        slot += node


def _as_message(text: str) -> str:
    return " ".join(text.split())


def _take_translations(app: Sphinx, doctree: nodes.document) -> None:
    for slot in list(doctree.findall(modelgraph_slot)):
        texts = list(slot.findall(modelgraph_text))
        slot.clear()
        if app.builder.name == "gettext":
            # That builder reads the page after its slots are gone.
            slot.parent.extend(texts)
        elif found := {t["original"]: t["translation"] for t in texts if t.get("translation")}:
            slot["use"] = _translated(slot["use"], found)


def _translated(use: DirectiveUse, translations: Mapping[str, str]) -> DirectiveUse:
    use = replace(use, alt=translations.get(_as_message(use.alt), use.alt))
    if not isinstance(use.order, Order):
        return use
    view = _translated_view(use.order.view, translations)
    return replace(use, order=msgspec.structs.replace(use.order, view=view))


def _translated_view(view: ViewOptions, translations: Mapping[str, str]) -> ViewOptions:
    """Other options may name a group by its title, so they get its translation too."""
    titles = [title for title, _ in view.groups]

    def text(original: str) -> str:
        return translations.get(original, original)

    def globs(words: tuple[str, ...]) -> tuple[str, ...]:
        named, others = split_titles(words, titles)
        spelt = (word for title in sorted(named) for word in text(title).replace(",", " ").split())
        return (*others, *spelt) if named else words

    return msgspec.structs.replace(
        view,
        labels=tuple((glob, text(title)) for glob, title in view.labels),
        notes=tuple((text(key) if key in titles else key, text(note)) for key, note in view.notes),
        groups=tuple((text(title), members) for title, members in view.groups),
        colors=tuple((text(key) if key in titles else key, colour) for key, colour in view.colors),
        expand=globs(view.expand),
        collapse=globs(view.collapse),
        highlight=globs(view.highlight),
    )


def setup_translation(app: Sphinx) -> None:
    app.add_node(modelgraph_text)
    # Before the uses are collected.
    app.connect("doctree-read", _take_translations, priority=800)
