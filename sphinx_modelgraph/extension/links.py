"""Where a class or function is documented: in this site, through intersphinx, or in its source."""

from dataclasses import dataclass

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.errors import NoUri

from sphinx_modelgraph.draw.viewer_data import SymbolLinks
from sphinx_modelgraph.extension.source_links import source_url
from sphinx_modelgraph.graph import Symbol
from sphinx_modelgraph.runner import Sources


@dataclass(frozen=True)
class Linker:
    """Links from the page `docname`. A miss is no link, and never a warning."""

    app: Sphinx
    sources: Sources
    docname: str

    def urls(self, key: str, symbol: Symbol) -> SymbolLinks:
        """Where the class or function `key` is documented, and where its source is."""
        entry = self._api_entry(key, symbol)
        api = "" if entry is None else entry.get("refuri") or f"#{entry['refid']}"
        return SymbolLinks(api, source_url(self.app, self.sources, self.docname, key))

    def linked(self, key: str, symbol: Symbol, label: list[nodes.Node]) -> list[nodes.Node]:
        """`label` as a link to the API entry of `key`, or else to its source."""
        reference = self._api_entry(key, symbol)
        if reference is None:
            if not (url := source_url(self.app, self.sources, self.docname, key)):
                return label
            reference = nodes.reference("", "", refuri=url, internal=False)
        reference[:] = label
        return [reference]

    def _api_entry(self, key: str, symbol: Symbol) -> nodes.reference | None:
        names = [*symbol.aliases, key.replace(":", ".")]
        for resolve in (self._in_this_site, self._elsewhere):
            for name in names:
                try:
                    reference = resolve(name)
                except NoUri:
                    continue
                if isinstance(reference, nodes.reference):
                    return self._on_one_page(reference)
        return None

    def _in_this_site(self, name: str) -> nodes.Element | None:
        env, label = self.app.env, nodes.inline("", name)
        return env.get_domain("py").resolve_xref(
            env, self.docname, self.app.builder, "obj", name, self._xref(name), label
        )

    def _elsewhere(self, name: str) -> nodes.Element | None:
        """Ask as Sphinx does after a miss, which is how intersphinx and its like take part."""
        return self.app.emit_firstresult(
            "missing-reference",
            self.app.env,
            self._xref(name),
            nodes.inline("", name),
            allowed_exceptions=(NoUri,),
        )

    def _xref(self, name: str) -> addnodes.pending_xref:
        return addnodes.pending_xref(
            "", refdomain="py", reftype="obj", reftarget=name, refdoc=self.docname
        )

    def _on_one_page(self, reference: nodes.reference) -> nodes.reference:
        """singlehtml gives "#document-api#mypkg.Net", where only the last part is an id."""
        uri = reference.get("refuri", "")
        if uri.count("#") > 1 and self.app.builder.name == "singlehtml":
            reference["refuri"] = uri[uri.rindex("#") :]
        return reference
