"""`.. example::` holds one directive in rst, shows it in rst and MyST, and then runs it."""

import re
from textwrap import dedent

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective


def to_myst(rst: str) -> str:
    """The same directive as a MyST fence."""
    first, *rest = rst.splitlines()
    opening = re.sub(r"\.\. ([\w-]+)::", r"```{\1}", first, count=1)
    return "\n".join([opening, *dedent("\n".join(rest)).splitlines(), "```"])


class Example(SphinxDirective):
    has_content = True

    def run(self) -> list[nodes.Node]:
        rst = "\n".join(self.content)
        sources = nodes.container(classes=["example"])
        for label, language, text in (("rst", "rst", rst), ("MyST", "text", to_myst(rst))):
            code = nodes.literal_block(text, text, language=language)
            sources += nodes.container("", nodes.paragraph(text=label), code)
        return [sources, *self.parse_content_to_nodes()]


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("example", Example)
    return {"parallel_read_safe": True}
