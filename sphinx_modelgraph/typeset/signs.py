"""The commands of TeX that stand for one sign, and how each is spaced."""

from typing import Literal, NamedTuple

Spacing = Literal["ordinary", "binary", "relation", "punctuation", "opening", "function"]


class Sign(NamedTuple):
    character: str
    latex: str
    spacing: Spacing = "ordinary"


def _commands(table: str) -> dict[str, str]:
    return {f"\\{entry[1:]}": entry[0] for entry in table.split()}


#: Where two commands give one letter, the first is the one that a typed letter becomes.
GREEK = _commands(
    "αalpha βbeta γgamma δdelta εvarepsilon εepsilon ζzeta ηeta θtheta θvartheta ιiota κkappa "
    "λlambda μmu νnu ξxi πpi ρrho σsigma τtau υupsilon φphi φvarphi χchi ψpsi ωomega ℓell "
    "ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega"
)
FUNCTIONS = frozenset(
    "arccos arcsin arctan arg cos cosh det dim exp inf lim ln log max min Pr sin sinh sup "  # noqa: SIM905
    "tan tanh".split()
)
_SPACED: dict[Spacing, tuple[str, str]] = {
    "ordinary": (
        "0123456789.)]|/!?",
        "∞infty ∂partial ∇nabla ⊤top …dots …ldots …cdots ‖| ‖rVert }} ⌋rfloor ⌉rceil ⟩rangle %% ##",
    ),
    "binary": ("+", "·cdot ×times ⊙odot ⊗otimes ⊕oplus ∘circ ∗ast ±pm ∧land ∨lor"),
    "relation": (
        "=<>:",
        "≤le ≤leq ≥ge ≥geq ≠ne ≠neq ≈approx ∼sim ∈in →to →rightarrow ←leftarrow ←gets |mid",
    ),
    "punctuation": (",;", ""),
    "opening": ("([", "‖lVert {{ ⌊lfloor ⌈lceil ⟨langle ¬lnot"),
    "function": ("", "∑sum ∏prod"),
}


def _signs() -> dict[str, Sign]:
    signs = {command: Sign(letter, command) for command, letter in GREEK.items()}
    for spacing, (characters, commands) in _SPACED.items():
        signs |= {c: Sign(c, c, spacing) for c in characters}
        signs |= {name: Sign(c, name, spacing) for name, c in _commands(commands).items()}
    signs["-"], signs["*"] = Sign("−", "-", "binary"), Sign("∗", "*", "binary")
    signs[r"\lvert"], signs[r"\rvert"] = Sign("|", r"\lvert", "opening"), Sign("|", r"\rvert")
    typed = {sign.character: sign for sign in reversed(signs.values())}
    return {c: sign for c, sign in typed.items() if not c.isascii()} | signs


#: By command, and by the character itself.
SIGNS = _signs()
#: Each as a combining character.
ACCENTS = {r"\hat": "\u0302", r"\tilde": "\u0303", r"\bar": "\u0304", r"\dot": "\u0307"}
#: The capitals of each alphabet, from A to Z.
ALPHABETS = {
    r"\mathcal": "𝒜ℬ𝒞𝒟ℰℱ𝒢ℋℐ𝒥𝒦ℒℳ𝒩𝒪𝒫𝒬ℛ𝒮𝒯𝒰𝒱𝒲𝒳𝒴𝒵",
    r"\mathbb": "𝔸𝔹ℂ𝔻𝔼𝔽𝔾ℍ𝕀𝕁𝕂𝕃𝕄ℕ𝕆ℙℚℝ𝕊𝕋𝕌𝕍𝕎𝕏𝕐ℤ",
}
