"""Traces as drawings, pictures and tables. This needs no torch."""

from collections.abc import Sequence

from sphinx_modelgraph.draw import draw_figure, make_figure, picture
from sphinx_modelgraph.errors import ModelGraphError
from sphinx_modelgraph.graph import from_json
from sphinx_modelgraph.layout.table import layer_table, variants_table
from sphinx_modelgraph.runner.jobs import Failed, Problem, Rendered, RenderJob

_MOST_LINES = 6


def render(job: RenderJob, dot: str) -> Rendered | Failed:
    try:
        return _render(job, dot)
    except ModelGraphError as error:
        return Failed(Problem.of(error))
    except Exception as error:
        return Failed(Problem("view", f"Drawing {job} failed: {type(error).__name__}: {error}"))


def _render(job: RenderJob, dot: str) -> Rendered:
    graphs = [(name, from_json(text)) for name, text in job.traces]
    if job.form == "variants":
        table = variants_table(graphs)
        return Rendered(table=table, problems=_problems("view", table.warnings))
    graph = graphs[0][1]
    flow = _problems("flow", [note.message for note in graph.notes if note.warns])
    if job.form == "layers":
        table = layer_table(graph, job.view)
        return Rendered(table=table, problems=flow + _problems("view", table.warnings))
    figure = make_figure(graph, job.view, insides=job.form == "drawing", dot=dot)
    drawing = draw_figure(figure, dot)
    problems = flow + _problems("view", drawing.warnings)
    if job.form == "drawing":
        return Rendered(drawing=drawing, problems=problems)
    data = picture(figure, job.form, dot)
    return Rendered(picture=data, description=drawing.description, problems=problems)


def _problems(subtype: str, messages: Sequence[str]) -> tuple[Problem, ...]:
    """One warning for them all, since they often share a cause."""
    lines = list(dict.fromkeys(messages))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"There are {len(lines) - _MOST_LINES + 1} more like these."]
    return (Problem(subtype, "\n".join(lines)),) if lines else ()
