"""A model's equations as LaTeX, Markdown or plain text."""

import re
from collections.abc import Callable, Iterator, Sequence

from sphinx_modelgraph.draw.latex_text import latex_text
from sphinx_modelgraph.view.equation_list import Equation, Equations, Meaning

EQUATION_FORMATS = ("latex", "markdown", "text")


def aligned(lines: Sequence[Equation]) -> str:
    """The equations as the rows of one of amsmath's environments, lined up at their signs."""
    rows = []
    for line in lines:
        sign = " = " if " = " in line.latex else r" \sim "
        # After the end of a row, an opening square bracket would start an argument.
        rows.append(
            ("{}" if line.latex[0] == "[" else "") + line.latex.replace(sign, f" &{sign[1:]}", 1)
        )
    return " \\\\\n".join(rows)


def meaning_parts(meaning: Meaning) -> Iterator[str | Equation]:
    """One line of the list of symbols, such as "Inputs: x (B×32); h, c (B×64)."."""
    yield f"{meaning.role}: "
    for number, (symbols, words) in enumerate(meaning.entries, 1):
        for at, symbol in enumerate(symbols):
            yield from (", ", symbol) if at else (symbol,)
        yield f" ({words})" + ("; " if number < len(meaning.entries) else ".")


def format_equations(equations: Equations, format: str) -> str:
    """The equations and the list of their symbols in one of `EQUATION_FORMATS`."""

    def meanings(words: Callable[[str], str], symbol: Callable[[Equation], str]) -> list[str]:
        return [
            "".join(words(p) if isinstance(p, str) else symbol(p) for p in meaning_parts(meaning))
            for meaning in equations.meanings
        ]

    def inline(symbol: Equation) -> str:
        return f"${symbol.latex}$"

    rows, notes = aligned(equations.lines), equations.notes
    if format == "latex":
        items = "".join(f"\\item {line}\n" for line in meanings(latex_text, inline))
        blocks = [f"\\begin{{align*}}\n{rows}\n\\end{{align*}}"]
        blocks += [f"\\begin{{itemize}}\n{items}\\end{{itemize}}", *map(latex_text, notes)]
    elif format == "markdown":
        blocks = [f"$$\n\\begin{{aligned}}\n{rows}\n\\end{{aligned}}\n$$"]
        blocks += ["\n".join(f"- {line}" for line in meanings(str, inline))]
        blocks += (re.sub(r"([\\`*_<>$\[\]])", r"\\\1", note) for note in notes)
    else:
        blocks = ["\n".join(line.text for line in equations.lines)]
        blocks += ["\n".join(meanings(str, lambda symbol: symbol.text)), *notes]
    return "\n\n".join(blocks) + "\n"
