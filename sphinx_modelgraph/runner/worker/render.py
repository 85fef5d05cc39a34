"""Traces as drawings, pictures, tables and equations. This needs no torch."""

from collections.abc import Sequence

from sphinx_modelgraph.draw import make_drawing, make_file
from sphinx_modelgraph.errors import ModelGraphError
from sphinx_modelgraph.graph import from_json
from sphinx_modelgraph.runner.jobs import Failed, Problem, Rendered, RenderJob
from sphinx_modelgraph.view.equations import equations_of
from sphinx_modelgraph.view.tables import layer_table, zoo_table

_MOST_LINES = 6


def render(job: RenderJob, dot: str) -> Rendered | Failed:
    try:
        return _render(job, dot)
    except ModelGraphError as error:
        return Failed(Problem.of(error))
    except Exception as error:
        return Failed(Problem("view", f"Drawing {job} failed: {type(error).__name__}: {error}"))


def _render(job: RenderJob, dot: str) -> Rendered:
    if job.form == "variants":
        models = [(name, from_json(text) if text else None) for name, text in job.traces]
        table = zoo_table(models, job.view.columns, job.view.sort)
        return Rendered(table=table, problems=_problems("view", table.warnings))
    # A figure of two traces is their diff.
    *earlier, graph = (from_json(text) for _, text in job.traces)
    old = earlier[0] if earlier else None
    flow = _problems("flow", [note.message for note in graph.notes if note.warns])
    if job.form == "layers":
        table = layer_table(graph, job.view)
        return Rendered(table=table, problems=flow + _problems("view", table.warnings))
    if job.form == "equations":
        equations = equations_of(graph, job.view)
        return Rendered(equations=equations, problems=flow + _problems("view", equations.warnings))
    if job.form == "drawing":
        drawing = make_drawing(graph, job.view, old=old, dot=dot)
        return Rendered(drawing=drawing, problems=flow + _problems("view", drawing.warnings))
    file = make_file(graph, job.view, job.form, old=old, dot=dot)
    problems = flow + _problems("view", file.warnings)
    return Rendered(picture=file.data, description=file.description, problems=problems)


def _problems(subtype: str, messages: Sequence[str]) -> tuple[Problem, ...]:
    """One warning for them all, since they often share a cause."""
    lines = list(dict.fromkeys(messages))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"There are {len(lines) - _MOST_LINES + 1} more like these."]
    return (Problem(subtype, "\n".join(lines)),) if lines else ()
