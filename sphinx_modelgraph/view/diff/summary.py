"""Changes in words: for one model, and in Markdown for all the models of a site."""

import re
from collections import Counter
from collections.abc import Mapping

from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.view.diff.comparison import Comparison
from sphinx_modelgraph.view.diff.merged import parameter_summary
from sphinx_modelgraph.view.wording.text import parameters_text, plural, printable

#: The old and the new graph of a model, either of which may be missing.
Versions = tuple[Graph | None, Graph | None]
_MARKDOWN = re.compile(r"[\\`*_{}\[\]<>|#&~!$@]")


def diff_text(old: Graph, new: Graph) -> str:
    """The changes, one to a line, led by those to mechanisms; "" if there are none."""
    return "" if old == new else "\n".join(Comparison(old, new).lines())


def models_summary(models: Mapping[str, Versions], format: str) -> tuple[str, bool]:
    """A "text" or "markdown" report on the changed, new and removed models; and if any are."""
    rows, details = [], {}
    for name, (old, new) in models.items():
        if old and new and (text := diff_text(old, new)):
            rows.append((name, "changed", parameter_summary(old.parameters, new.parameters)))
            details[name] = text
        elif not (old and new) and (graph := old or new):
            rows.append((name, "removed" if old else "new", parameters_text(graph.parameters)))
    counts = Counter(state for _, state, _ in rows) + Counter(unchanged=len(models) - len(rows))
    states = ", ".join(f"{count} {state}" for state, count in counts.items())
    opening = f"{plural(len(models), 'model')}: {states}." if rows else "No changes."
    if format == "text":
        blocks = [f"{n}: {state}, {size}\n{details.get(n, '')}".strip() for n, state, size in rows]
        return "\n\n".join([*blocks, opening]), bool(rows)
    table = ["| Model | State | Size |", "|---|---|---|"] * bool(rows)
    table += (f"| {_escaped(name)} | {state} | {size} |" for name, state, size in rows)
    blocks = ["## Model changes", opening, "\n".join(table)]
    for name, text in details.items():
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
        blocks += [f"### {_escaped(name)}", f"{fence}diff\n{text}\n{fence}"]
    return "\n\n".join(filter(None, blocks)), bool(rows)


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))
