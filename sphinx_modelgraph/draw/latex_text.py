"""Plain text as LaTeX that prints exactly that text, with no package and in any font encoding."""

import re
import unicodedata

_GREEK = {
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa",
    "lambda", "mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi",
    "omega", "Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi",
    "Omega",
}  # fmt: skip
_SIGNS = {
    "×": r"\times",
    "·": r"\cdot",
    "−": "-",
    "÷": r"\div",
    "±": r"\pm",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "≠": r"\neq",
    "∞": r"\infty",
    "√": r"\surd",
    "∑": r"\Sigma",
    "⊙": r"\odot",
    "⊕": r"\oplus",
    "⊗": r"\otimes",
    "⊤": r"\top",
    "ᵀ": r"^\top",
    "→": r"\rightarrow",
    "←": r"\leftarrow",
    "↔": r"\leftrightarrow",
    "↑": r"\uparrow",
    "↓": r"\downarrow",
    "⌈": r"\lceil",
    "⌉": r"\rceil",
    "⌊": r"\lfloor",
    "⌋": r"\rfloor",
}
_TEXT = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    # After the end of a table's row, these would be read as its arguments.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # Of the default fonts, only the typewriter has these, and babel may make them commands.
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "\N{NO-BREAK SPACE}": "~",
    "\N{THIN SPACE}": r"\,",
    "\N{NARROW NO-BREAK SPACE}": r"\,",
}


def latex_text(text: str) -> str:
    r"""LaTeX for one line of `text`: "50% of a_b×2" gives ``50\% of a\_b$\times$2``.

    Letters of other scripts are left as they are, for a document that is set up for them.
    """
    escaped = "".join(map(_character, unicodedata.normalize("NFC", text)))
    # TeX would join each of these pairs into a dash or a quotation mark.
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)


def _character(character: str) -> str:
    if character in _TEXT:
        return _TEXT[character]
    if character.isspace() or not character.isprintable():
        return " "
    if command := _SIGNS.get(character) or _greek(character):
        return f"${command}$"
    match unicodedata.decomposition(character).split():
        case ["<super>" | "<sub>" as place, code]:
            return rf"\text{place.strip('<>')}script{{{_character(chr(int(code, 16)))}}}"
    return character


def _greek(character: str) -> str:
    """The command for a Greek letter, or "" if it is none that TeX has."""
    match unicodedata.name(character, "").replace("LAMDA", "LAMBDA").split():
        case ["GREEK", case, "LETTER", letter]:
            name = letter.lower() if case == "SMALL" else letter.title()
            return f"\\{name}" if name in _GREEK else ""
    return ""
