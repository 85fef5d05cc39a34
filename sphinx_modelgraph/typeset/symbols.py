r"""The symbol for a name in a model's code, such as `\alpha_{t}` for alpha_t."""

import re
import unicodedata
from functools import lru_cache

from sphinx_modelgraph.typeset.runs import Typeset
from sphinx_modelgraph.typeset.signs import FUNCTIONS, GREEK
from sphinx_modelgraph.typeset.tex import read_math

_LETTERS = {letter: command for command, letter in reversed(GREEK.items())}
_SPELT = {command[1:]: command for command in GREEK} | {
    "eps": r"\varepsilon",
    "epsilon": r"\varepsilon",
    **dict.fromkeys(("lam", "lamb", "lambd", "lmbda"), r"\lambda"),
}
# A word with more after it than this is written as in the code.
_LONGEST_SUBSCRIPT = 4
_ACCENTS = ("hat", "bar", "tilde")
_WORD = r"(?:\\[A-Za-z]+|[^\W_]+)"
_STYLED = rf"(?:\\(?:hat|bar|tilde|mathcal|mathbf|mathrm)\s*\{{?\s*){{0,2}}{_WORD}\s*\}}{{0,2}}"
_SCRIPT = rf"(?:{_WORD}|\*|\{{[^_^]+\}})"
_SYMBOL = re.compile(rf"(?P<base>{_STYLED})(?P<scripts>(?:[_^]{_SCRIPT}|['′]){{0,3}})")


@lru_cache(maxsize=4096)
def symbol_of(name: str) -> str:
    r"""The LaTeX for a variable's name, or "" if LaTeX has no letters for it.

    `x_hat` is `\hat{x}`, `beta1` is `\beta_{1}` and `shift_msa` is `\mathit{shift}_{\mathrm{msa}}`.
    """
    words = re.findall(r"[A-Za-z]+|[0-9]+|[^\W_]", _unaccented(name))
    if not words or not all(word.isascii() or word in _LETTERS for word in words):
        return ""
    if words[0] == "log" and words[1:] and words[1].isascii():
        words[:2] = ["log" + words[1]]  # A lowered "var" would look like the base of a logarithm.
    if words[0].isdigit():
        words.insert(0, "x")
    accents = [word for word in words[1:] if word in _ACCENTS][:1]
    head, *rest = [words[0], *(word for word in words[1:] if word not in accents)]
    is_word = _word(head, "mathit").startswith(r"\mathit")
    if is_word and len("".join(rest)) > _LONGEST_SUBSCRIPT and "".join(rest).isascii():
        head, rest = re.sub(r"_(?=\d)", "", "_".join([head, *rest])).replace("_", r"\_"), []
    latex = _word(head, "mathit")
    if accents:
        latex = rf"\{accents[0]}{{{latex}}}"
    if rest:
        subscript = r"\,".join(_word(word, "mathrm") for word in rest)
        latex += f"_{{{subscript}}}"
    return latex


@lru_cache(maxsize=1024)
def function_name(name: str) -> str:
    """The LaTeX for the name of a function or a layer, which is upright."""
    if isinstance(name, Typeset):
        return r"\,".join(function_name(p) if isinstance(p, str) else p.latex for p in name.pieces)
    if name in FUNCTIONS:
        return f"\\{name}"
    words = re.sub(r"[^A-Za-z0-9_]+", " ", _unaccented(name)).strip(" _")
    escaped = words.replace("_", r"\_").replace(" ", r"\,")
    return rf"\operatorname{{{escaped}}}" if words else "f"


@lru_cache(maxsize=1024)
def upright(words: str) -> str:
    """The LaTeX that sets some words, or a dotted path, just as they are written."""

    def piece(found: re.Match[str]) -> str:
        if found["plain"]:
            return rf"\text{{{found[0]}}}"
        return r"\_" if found[0] == "_" else r"\dots "

    return re.sub(r"(?P<plain>(?:[^\W_]|[ .,:()+/-])+)|.", piece, words)


@lru_cache(maxsize=4096)
def with_script(latex: str, mark: str, script: str = "") -> str:
    """A symbol with one more subscript ("_"), superscript ("^") or prime ("'").

    TeX takes one of each, so `x_{a}` with the subscript t is `x_{a,t}`, and a second superscript
    goes outside brackets.
    """
    base, raised = _without_script(latex, "^")
    if raised and mark == "^":
        return f"({latex})^{{{script}}}"
    unprimed = base.rstrip("'")
    primes = base[len(unprimed) :] + "'" * (mark == "'")
    base, lowered = _without_script(unprimed, "_")
    if mark == "_":
        lowered = f"{lowered},{script}" if lowered else script
    elif mark == "^":
        raised = script
    return base + (lowered and f"_{{{lowered}}}") + primes + (raised and f"^{{{raised}}}")


def _without_script(latex: str, mark: str) -> tuple[str, str]:
    """`latex` up to the script in braces with which it ends, and that script or ""."""
    depth = 0
    for at in reversed(range(len(latex)) if latex.endswith("}") else ()):
        depth += {"}": 1, "{": -1}.get(latex[at], 0)
        if not depth:
            if latex[at - 1 : at] == mark:
                return latex[: at - 1], latex[at + 1 : -1]
            break
    return latex, ""


def _unaccented(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))


def _word(word: str, font: str) -> str:
    if greek := _SPELT.get(word) or _LETTERS.get(word):
        return greek
    return word if len(word) == 1 or word.isdigit() else rf"\{font}{{{word}}}"


def read_symbol(text: str) -> str:
    r"""The LaTeX of a symbol that an author typed, such as `h`, `\beta_1` or `\hat{x}^2`.

    Raises ValueError for anything else.
    """
    match = _SYMBOL.fullmatch(text[1:-1] if text[0] == text[-1] == "$" else text)
    commands = set(re.findall(r"\\[A-Za-z]+", match["base"])) if match else set()
    styles = {r"\hat", r"\bar", r"\tilde", r"\mathcal", r"\mathbf", r"\mathrm"}
    if not match or commands - styles - GREEK.keys():
        raise ValueError(
            rf"{text} is no symbol. Write a word or a Greek letter, perhaps with \hat or "
            r"\mathcal, a subscript and a superscript, as in h, \beta_1 or \hat{x}_t."
        )

    def as_word(found: re.Match[str]) -> str:
        word = _word(found[0], "mathrm")
        return f"{{{word}}}" if found.string[found.start() - 1] in "_^" else word

    words = r"(?<![\\A-Za-z])(?<!mathrm\{)(?<!text\{)[A-Za-z0-9]+"
    base = match["base"]
    if not commands:
        base = symbol_of(base) if not base[-1].isdigit() else rf"\mathit{{{base}}}"
    scripts = re.sub(words, as_word, match["scripts"])
    return read_math((base or match["base"]) + scripts).latex
