r"""Reads the part of TeX's mathematics that a figure can set in one line of text.

`\hat{x}_t` becomes an italic "x̂" and a lowered "t". The LaTeX of the result is written anew from
what was understood, so no other command of a user's can reach a document.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from sphinx_modelgraph.typeset.runs import Math, Run, Typeset
from sphinx_modelgraph.typeset.signs import ACCENTS, ALPHABETS, FUNCTIONS, SIGNS, Spacing

_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|.", re.DOTALL)
# The first dollar has no space after it, and the second none before it and no digit after it.
_DOLLARS = re.compile(r"(?<!\\)\$(?=[^\s$])([^$]*[^\s$\\])\$(?!\d)")
_WORDS: dict[str, Literal["italic", "upright", "bold"]] = {
    r"\mathit": "italic",
    r"\mathbf": "bold",
    r"\mathrm": "upright",
    r"\operatorname": "upright",
}
_SPACES = (r"\,", r"\;", r"\:", "\\ ", r"\quad", "~")
_RAISED = {"2": "²", "3": "³", "⊤": "ᵀ"}
_DEEPEST = 40


class _Atom(NamedTuple):
    math: Math
    spacing: Spacing = "ordinary"


def read_text(text: str) -> str:
    """`text` with all that stands between `$` signs typeset. Raises ValueError if it cannot be."""
    parts = _DOLLARS.split(text)
    if len(parts) == 1:
        return text
    return Typeset(*(read_math(part) if at % 2 else part for at, part in enumerate(parts)))


def math_text(latex: str) -> Typeset:
    """A text that is all mathematics."""
    return Typeset(read_math(latex))


@lru_cache(maxsize=4096)
def read_math(latex: str) -> Math:
    """Typeset `latex`, which has no `$` around it. Raises ValueError, which names the obstacle."""
    try:
        math = _Reader(latex).sequence("")
    except ValueError as error:
        raise ValueError(f"The mathematics ${latex}$ cannot be typeset: {error}") from None
    styles = groupby(math.runs, lambda run: (run.font, run.level))
    runs = (Run("".join(run.text for run in same), *style) for style, same in styles)
    return math._replace(runs=tuple(runs))


class _Reader:
    def __init__(self, latex: str) -> None:
        # The compatibility form makes one letter of the two mus, and of the two epsilons.
        letters = (unicodedata.normalize("NFKC", c) if c in "µϵϕϑ" else c for c in latex)
        self._tokens = _TOKEN.findall("".join(letters))[::-1]
        self._level, self._depth = "", 0
        self._font: Literal["italic", "upright", "bold"] = "italic"

    def _peek(self) -> str:
        while self._tokens and self._tokens[-1].isspace():
            self._tokens.pop()
        return self._tokens[-1] if self._tokens else ""

    def _next(self) -> str:
        if not self._peek():
            raise ValueError("it ends too early. Close each { and put something after _ and ^.")
        return self._tokens.pop()

    def sequence(self, end: str) -> Math:
        """All up to the token `end`, with TeX's spaces around operators and after functions."""
        parts: list[Math] = []
        before: Spacing = "opening"
        while self._peek() != end:
            math, spacing = self._scripted()
            if spacing == "binary" and before != "ordinary":
                spacing = "opening"  # A sign, as in −x.
            is_apart = {before, spacing} & {"binary", "relation"} or before == "punctuation"
            is_named = before == "function" and not math.text.startswith(("(", "[", " "))
            follows = before == "ordinary" and spacing == "function"
            if parts and not parts[-1].text.endswith(" ") and (is_apart or is_named or follows):
                parts.append(self._space("" if self._level and is_apart else " ", " "))
            parts.append(math)
            before = spacing
        return _together(*parts)

    def _scripted(self) -> _Atom:
        """An atom with its primes, subscript and superscript."""
        has_no_base = self._peek() in ("_", "^")
        math, spacing = _Atom(Math((), "{}", "")) if has_no_base else self._atom()
        marks = ""
        while (mark := self._peek()) in ("_", "^", "'", "′"):
            self._next()
            is_prime = mark not in "_^"
            if (is_prime and ("^" in marks or "'" in marks)) or mark in marks:
                raise ValueError(f"{mark} comes twice on one symbol. Put the first in braces.")
            if marks == "'_":
                # TeX takes primes for a superscript, which may not be parted by a subscript.
                math = math._replace(latex=f"{{{math.latex}}}")
            if is_prime:
                while self._peek() in ("'", "′"):
                    math = _together(math, self._sign("′", "'"))
                    self._next()
                math = _together(math, self._sign("′", "'"))
            else:
                math = _together(math, self._script(mark))
            marks += "'" if is_prime else mark
        return _Atom(math, spacing)

    def _script(self, mark: str) -> Math:
        outer = self._level
        self._level += mark
        runs, latex, text = self._argument()
        self._level = outer
        is_bare = text.isalnum() or re.fullmatch(r"\([^()]*\)", text)
        plain = mark + (text if is_bare else f"({text})")
        return Math(runs, f"{mark}{{{latex}}}", _RAISED.get(text, plain) if mark == "^" else plain)

    def _argument(self) -> Math:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise ValueError(f"it is nested more than {_DEEPEST} deep.")
        if self._peek() == "{":
            self._next()
            math = self.sequence("}")
            self._next()
        else:
            math = self._atom().math
        self._depth -= 1
        return math

    def _atom(self) -> _Atom:
        if self._peek() == "{":
            math = self._argument()
            return _Atom(math._replace(latex=f"{{{math.latex}}}"))
        token = self._next()
        if token in (r"\left", r"\right"):
            token = self._next()
        if token in (r"\prime", "'", "′"):
            return _Atom(self._sign("′", r"\prime"))
        if token.isascii() and token.isalpha():
            return _Atom(Math((Run(token, self._font, self._level),), token, token))
        if sign := SIGNS.get(token):
            math = self._sign(sign.character, sign.latex)
            return _Atom(math, sign.spacing)
        if token in _SPACES:
            return _Atom(self._space(" ", token))
        if token[1:] in FUNCTIONS:
            return _Atom(self._sign(token[1:], token), "function")
        return _Atom(self._command(token), "function" if token == r"\operatorname" else "ordinary")

    def _command(self, token: str) -> Math:
        if token == r"\text":
            return self._words()
        if token == r"\_":
            return self._sign("_", token)
        if token == r"\frac":
            above, below = self._argument(), self._argument()
            line = _together(self._bracketed(above), self._sign("/", ""), self._bracketed(below))
            if self._peek().isalnum() or self._peek()[1:].isalpha():
                line = self._bracketed(line)
            return line._replace(latex=rf"\frac{{{above.latex}}}{{{below.latex}}}")
        if token in _WORDS:
            outer, self._font = self._font, _WORDS[token]
            math = inner = self._argument()
            self._font = outer
        elif token == r"\sqrt":
            inner = self._argument()
            math = _together(self._sign("√", ""), self._bracketed(inner))
        elif token in ACCENTS or token in ALPHABETS:
            inner = self._argument()
            math = _restyled(token, inner)
        else:
            raise ValueError(
                f"{token} is not supported. Use letters, Greek, operators, _ and ^, "
                r"\hat, \bar, \tilde, \mathcal, \mathbb, \mathbf, \mathrm, \text, \frac or \sqrt."
            )
        return math._replace(latex=f"{token}{{{inner.latex}}}")

    def _words(self) -> Math:
        r"""The argument of `\text`, in which spaces count and no command does."""
        words = ""
        if self._next() == "{":
            while self._tokens and self._tokens[-1] != "}":
                words += self._tokens.pop()
            self._next()
        if not re.fullmatch(r"(?:[^\W_]|[ .,:;()'+/=-])+", words):
            raise ValueError(r"\text takes plain words in braces.")
        return self._sign(words, rf"\text{{{words}}}")

    def _sign(self, text: str, latex: str) -> Math:
        is_letter = len(text) == 1 and text.islower() and not text.isascii()
        font: Literal["italic", "upright"] = "italic" if is_letter else "upright"
        # Text fonts have no "top", and a transpose is as often set with a T.
        return Math((Run(text.replace("⊤", "T"), font, self._level),), latex, text)

    def _space(self, shown: str, latex: str) -> Math:
        return Math((Run(shown, "upright", self._level),) if shown else (), latex, shown)

    def _bracketed(self, math: Math) -> Math:
        if re.fullmatch(r"√?[\w.′²]+", math.text):
            return math
        return _together(self._sign("(", ""), math, self._sign(")", ""))


def _together(*parts: Math) -> Math:
    latex = ""
    for part in parts:
        ends_in_command = part.latex[:1].isalpha() and re.search(r"\\[A-Za-z]+$", latex[-16:])
        latex += f" {part.latex}" if ends_in_command else part.latex
    runs = tuple(run for part in parts for run in part.runs)
    return Math(runs, latex, "".join(part.text for part in parts))


def _restyled(command: str, math: Math) -> Math:
    """`math` with an accent on its middle letter, or in another alphabet."""
    if command in ALPHABETS:
        if not re.fullmatch("[A-Z]+", math.text):
            raise ValueError(f"{command} takes capital letters.")
        text = "".join(ALPHABETS[command][ord(letter) - ord("A")] for letter in math.text)
        return Math((math.runs[0]._replace(text=text, font="upright"),), "", text)
    if not math.runs:
        raise ValueError(f"{command} needs a letter.")
    level = math.runs[0].level
    at = (sum(run.level == level for run in math.runs) - 1) // 2
    runs = list(math.runs)
    runs[at] = runs[at]._replace(text=runs[at].text + ACCENTS[command])
    return Math(
        tuple(runs), "", math.text.replace(math.runs[at].text, runs[at].text, 1) or math.text
    )
