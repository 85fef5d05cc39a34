"""Links to source code through linkcode or viewcode, for the project's own classes."""

from collections.abc import Iterator
from html import escape
from typing import Any

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.errors import PycodeError
from sphinx.pycode import ModuleAnalyzer

from sphinx_modelgraph.extension.build import build_of, figure_form
from sphinx_modelgraph.runner import Sources, is_library

Page = tuple[str, dict[str, Any], str]


def source_url(app: Sphinx, sources: Sources, docname: str, key: str) -> str:
    """Where to read the source of the symbol `key`, or ""."""
    module, _, name = key.partition(":")
    has_linkcode = "sphinx.ext.linkcode" in app.extensions and app.builder.format == "html"
    if not (has_linkcode or _has_viewcode(app)) or not _is_the_projects(app, sources, module):
        return ""
    if _has_viewcode(app) and name in _definitions(sources, module):
        return f"{app.builder.get_relative_uri(docname, _page_name(module))}#{name}"
    if has_linkcode and app.config.linkcode_resolve:
        try:
            return app.config.linkcode_resolve("py", {"module": module, "fullname": name}) or ""
        except Exception:
            # It was written for documented objects, and often looks in sys.modules for them.
            return ""
    return ""


def _is_the_projects(app: Sphinx, sources: Sources, module: str) -> bool:
    file = sources.module_file(module)
    if file and not is_library(file):
        return True
    package = module.partition(".")[0] + "."
    return any(name.startswith(package) for name in app.env.domaindata["py"]["objects"])


def _has_viewcode(app: Sphinx) -> bool:
    viewer = app.builder.format == "html" and figure_form(app.builder) == "drawing"
    return viewer and "sphinx.ext.viewcode" in app.extensions and app.builder.name != "singlehtml"


def _page_name(module: str) -> str:
    return "_modules/" + module.replace(".", "/")


def _analyzer(sources: Sources, module: str) -> ModuleAnalyzer | None:
    # From the file: for a name, Sphinx would import the module, and torch with it.
    if file := sources.module_file(module):
        try:
            analyzer = ModuleAnalyzer.for_file(str(file), module)
            analyzer.analyze()
            return analyzer
        except PycodeError:
            pass
    return None


def _definitions(sources: Sources, module: str) -> dict[str, tuple[str, int, int]]:
    analyzer = _analyzer(sources, module)
    return analyzer.tags if analyzer else {}


def _linked_sources(app: Sphinx) -> dict[str, dict[str, str]]:
    """For each module, the names whose source a page may link to, each with such a page."""
    build = build_of(app)
    linked: dict[str, dict[str, str]] = {}
    if build is None or not _has_viewcode(app):
        return linked
    for use, result in build.results.items():
        shown = result.rendered and (result.rendered.drawing or result.rendered.table)
        for key in shown.symbols if shown else ():
            module, _, name = key.partition(":")
            linked.setdefault(module, {}).setdefault(name, use.docname)
    return {m: names for m, names in linked.items() if _is_the_projects(app, build.sources, m)}


def _viewcode_entry(env: BuildEnvironment, module: str) -> Any:
    """viewcode's (code, tags, used, refname) for a module that it writes a page of."""
    return getattr(env, "_viewcode_modules", {}).get(module)


def _source_pages(app: Sphinx) -> Iterator[Page]:
    """viewcode covers only documented objects: add our anchors, and the pages that it lacks."""
    build = build_of(app)
    for module, names in sorted(_linked_sources(app).items()):
        if entry := _viewcode_entry(app.env, module):
            _, tags, used, _ = entry
            for name in sorted(names.keys() & tags.keys()):
                used.setdefault(name, names[name])
        elif build and (analyzer := _analyzer(build.sources, module)):
            context = {"title": module, "body": _listing(app, analyzer)}
            yield _page_name(module), context, "page.html"


def _listing(app: Sphinx, analyzer: ModuleAnalyzer) -> str:
    highlighter = app.builder.highlighter  # type: ignore[attr-defined]
    opening, _, code = highlighter.highlight_block(analyzer.code, "python").partition("<pre>")
    lines = code.split("\n")
    for name, (_, start, _) in analyzer.tags.items():
        lines[start - 1] = f'<span id="{escape(name)}"></span>{lines[start - 1]}'
    heading = f"<h1>Source code for {escape(analyzer.modname)}</h1>"
    return heading + opening + "<pre>" + "\n".join(lines)


def setup_source_links(app: Sphinx) -> None:
    # Before viewcode collects its own pages.
    app.connect("html-collect-pages", _source_pages, priority=400)
