"""Check the formulas and equations of stored traces against torch, and compile their LaTeX.

Each distinct line is evaluated from the tree that it is printed from, at its true shapes. Torch
runs the recorded calls behind it on the same seeded numbers. A layer that goes by its name is
an input.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace

from benchmarks.evaluator import by_torch
from sphinx_modelgraph.analysis.formulas.expressions import Definition, Expression, Named, Variable
from sphinx_modelgraph.analysis.formulas.printing import Printer
from sphinx_modelgraph.draw import format_equations
from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import Graph, read_graph
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.program import Outlet, Program
from sphinx_modelgraph.program.kernels import Unevaluable
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.typeset import Typeset
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.equations import equations_of
from sphinx_modelgraph.view.equations.selection import selected
from sphinx_modelgraph.view.wording.formula_boxes import formula_of
from tests.formula_values import value_of

_PAGE = "\\documentclass{article}\\usepackage{amsmath}\\begin{document}\n%s\n\\end{document}\n"


class TooLarge(Exception):
    """A tensor has more elements than the run allows."""


def lines_of(context: ViewContext) -> Iterator[Definition]:
    """The lines of every box that a reader can open, and those of the equations."""
    root, alike = context.outline.root, set()
    for item in root.walk():
        if item.exact not in alike and (formula := formula_of(item, context.labeller.formulas)):
            yield from formula.definitions
        alike.add(item.exact)
    yield from selected(context, root).lines


def leaves_of(expression: Expression) -> list[Outlet]:
    """The tensors that an expression is given."""
    if isinstance(expression, Variable | Named):
        return [expression.outlet]
    return [leaf for each in getattr(expression, "arguments", ()) for leaf in leaves_of(each)]


def replayed(program: Program, op: int, given: list[torch.Tensor]) -> list[torch.Tensor]:
    """Torch's results. Where torch leaves their order open, it is asked for the sorted one."""
    node = program.nodes[op]
    if node.inert:  # An old trace does not say that its dropout was off.
        return given[:1]
    if node.kwargs.get("sorted") is False:
        node = replace(node, kwargs=node.kwargs | {"sorted": True})
    if node.op in ("sort", "argsort") and len(node.args) <= 1:
        node = replace(node, kwargs=node.kwargs | {"stable": True})
    return by_torch(node, given)


def verdict(program: Program, line: Definition, most: int, is_positive: bool = False) -> str:
    """One of "agrees", "DIFFERS", or the reason why the line could not be compared."""
    random, known = torch.Generator().manual_seed(0), {}

    def seeded(outlet: Outlet) -> torch.Tensor:
        dtype = program.result(outlet).dtype or ""
        kind = torch.complex128 if "complex" in dtype else torch.float64
        values = torch.randn(program.shape(outlet), generator=random, dtype=kind)
        if dtype == "bool" or "int" in dtype:
            return (values > 0).to(torch.bool if dtype == "bool" else torch.int64)
        if program.steps[outlet[0]].name == "histc":
            return values.abs().round()  # Counts, though their dtype is real.
        return values.abs() if is_positive and kind is torch.float64 else values

    def tensor(outlet: Outlet, is_leaf: bool = False) -> torch.Tensor:
        op = outlet[0]
        if program.size(outlet) > most:
            raise TooLarge
        if outlet not in known and (is_leaf or program.nodes[op].kind != "op"):
            known[outlet] = seeded(outlet)
        elif outlet not in known:
            operands = enumerate(program.operands[op])
            given = [
                tensor(each) if program.makers(op, n) else torch.zeros_like(seeded(each))
                for n, each in operands
            ]
            known[outlet] = replayed(program, op, given)[outlet[1]]
        return known[outlet]

    result = program.operands[line.results[0][0]][0] if line.is_split else line.results[0]
    try:
        for leaf in leaves_of(line.expression):
            tensor(leaf, is_leaf=True)
        try:
            expected = tensor(result).resolve_conj().numpy()
        except (RuntimeError, IndexError, TypeError, ValueError, StopIteration):
            return "torch refuses the seeded numbers"
        with np.errstate(all="ignore"):
            found = value_of(line.expression, lambda outlet: tensor(outlet, True).numpy())
    except TooLarge:
        return "too large"
    except Unevaluable:
        return "holds a step or a number that cannot be evaluated"
    if not is_positive and expected.size and np.isnan(expected * 1.0).mean() > 0.4:
        return verdict(program, line, most, is_positive=True)
    # The lowest float is printed as −∞.
    found, expected = (np.clip(each, -1e30, 1e30) for each in (found * 1.0, expected * 1.0))
    return "agrees" if np.allclose(found, expected, 1e-3, 1e-4, equal_nan=True) else "DIFFERS"


def lists_of_operations(graph: Graph) -> list[str]:
    """The default figure's boxes that count operations, some arithmetic, and show no formula."""
    figure, program = build_figure(graph, ViewOptions()), Program(graph)
    found = []
    for box in (box for panel in figure.panels[: figure.shown] for box in panel.boxes):
        kinds = {program.steps[program.position[node]].kind for node in box.nodes}
        has_formula = any(isinstance(text, Typeset) for text in (box.title[0].text, *box.lines))
        is_counted = re.fullmatch(r"[\d,]+ operations", box.path)
        if is_counted and not has_formula and kinds & {"arithmetic", "product", "reduction"}:
            found.append(f"{box.heading} ({box.path})")
    return found


def compiles(body: str) -> bool:
    """Whether pdflatex takes a document with only amsmath."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "all.tex").write_text(_PAGE % body, encoding="utf-8")
        command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "all"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        print(done.stdout[-800:])
    return not done.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.formulas", description=__doc__)
    parser.add_argument(
        "traces", type=Path, nargs="+", help="as `benchmarks.zoo --save` writes them"
    )
    parser.add_argument("--most", type=int, default=2**24, help="elements in the largest tensor")
    parser.add_argument("--figures", action="store_true", help="also count lists of operations")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    seen: set[object] = set()
    latex = []
    for path in options.traces:
        graph = read_graph(path)
        context = ViewContext(graph, ViewOptions())
        program = context.flow.program
        for line in lines_of(context):
            leaves = list(dict.fromkeys(leaves_of(line.expression)))
            text = Printer(
                lambda outlet, leaves=leaves: f"x_{{{[*leaves, outlet].index(outlet)}}}"
            ).latex(line.expression)
            key = (text, *map(program.shape, leaves))
            if key not in seen and not isinstance(line.expression, Named | Variable):
                seen.add(key)
                latex.append(f"${text}$")
                counts[found := verdict(program, line, options.most)] += 1
                if found == "DIFFERS":
                    print(f"DIFFERS {path.stem}: {text}", flush=True)
        try:
            latex.append(format_equations(equations_of(graph, ViewOptions()), "latex"))
        except ViewError as error:
            print(f"{path.stem}: {error}")
        for box in lists_of_operations(graph) if options.figures else ():
            is_function = "() (" in box
            counts["long functions by name" if is_function else "lists of operations"] += 1
            print(f"LIST {path.stem}: {box}", flush=True)
    is_compiled = compiles("\n\n".join(latex))
    print(*(f"{what}: {count}" for what, count in counts.most_common()), sep="\n")
    print(f"The LaTeX of {len(options.traces)} models {'compiles' if is_compiled else 'FAILS'}.")
    return int(bool(counts["DIFFERS"]) or not counts["agrees"] or not is_compiled)


if __name__ == "__main__":
    sys.exit(main())
