"""A symbol for each value of some formulas, from the author's name if there is one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, filterfalse

from sphinx_modelgraph.analysis.formulas.names import is_telling
from sphinx_modelgraph.graph import Node
from sphinx_modelgraph.program import Outlet, Program
from sphinx_modelgraph.typeset import symbol_of, with_script

_NEUTRAL = "xzuvsrpqgac"
_MOST_PRIMES = 2
# Words of a name that its place in a formula says anyway.
_FILLER = re.compile(r"(?<=[^\W_])_(states?|outputs?|out|layer|tensor)$")
_LAYER_WORDS = re.compile(
    r"proj(ection)?s?|linears?|lins?|fcs?|dense|layers?|to|net|nn|module|weight"
)
_WORD = r"[^\W\d_]+|\d+"
_ORIGINAL = re.compile(r"parametrizations\.(\w+)\.original")


class Notation:
    """Hands out symbols. `chosen` has the option `symbols`: names, each with its LaTeX."""

    def __init__(self, program: Program, chosen: Iterable[tuple[str, str]] = ()) -> None:
        self._program, self._chosen = program, dict(chosen)
        self.symbols: dict[Outlet, str] = {}
        self._taken: set[str] = set()

    def preferred(self, value: Outlet, name: str) -> str:
        """The symbol that a value's name, or a weight's path, suggests; "" if there is none."""
        node = self._program.nodes[value[0]]
        is_stored = node.kind in ("parameter", "buffer", "constant") and node.name
        if chosen := self.chosen(node.name if is_stored else name):
            return chosen
        if is_stored:
            return _stored_symbol(node)
        if self._program.steps[value[0]].kind == "noise" and len(name) != 1:
            return r"\varepsilon"
        return name_symbol(name)

    def chosen(self, name: str) -> str:
        """The author's symbol for a name. A weight is also known by any end of its path."""
        steps = name.split(".") if self._chosen else []
        ends = (".".join(steps[start:]) for start in range(len(steps)))
        return next((self._chosen[end] for end in ends if end in self._chosen), "")

    def reserve(self, symbols: Iterable[str]) -> None:
        """Keep `symbols` from being handed out."""
        self._taken.update(symbols)

    def assign(self, wishes: Iterable[tuple[Outlet, str]]) -> None:
        """Give each value the symbol that it wishes for, with primes if that is taken.

        Those with no wish come last, so that they take no letter of the author's.
        """
        wishes = sorted(wishes, key=lambda pair: not pair[1])
        longer = self._longer_symbols(wishes) if len(wishes) > 1 else {}
        for value, wish in wishes:
            if value not in self.symbols:
                self.symbols[value] = self.take(longer.get(value, wish))

    def _longer_symbols(self, wishes: Sequence[tuple[Outlet, str]]) -> dict[Outlet, str]:
        """The long forms that tell apart those weights which wish for the same symbol."""
        counts = Counter([wish for _, wish in wishes])
        longer = {
            value: _stored_symbol(node, is_long=True)
            for value, wish in wishes
            if counts[wish] > 1 and (node := self._program.nodes[value[0]]).kind == "parameter"
            if not self.chosen(node.name)
        }
        symbols = list(longer.values())
        return {value: symbol for value, symbol in longer.items() if symbols.count(symbol) == 1}

    def is_free(self, symbol: str) -> bool:
        """Whether nothing has `symbol` yet."""
        return symbol not in self._taken

    def take(self, wish: str) -> str:
        """`wish`, or the nearest to it that is free."""
        symbol = next(filterfalse(self._taken.__contains__, _variants(wish)))
        self._taken.add(symbol)
        return symbol


@lru_cache(maxsize=4096)
def name_symbol(name: str) -> str:
    """The symbol for a variable, or "" for a name that tells nothing and is no letter."""
    if is_telling(name) or re.fullmatch(r"[a-zA-Z]_?\d*", name):
        return symbol_of(_FILLER.sub("", name))
    if "." in name:  # An entry of a list or a dict.
        return symbol_of(name) if is_telling(name.replace(".", "_")) else ""
    return "h" if name.startswith("hidden") else ""


def _variants(wish: str) -> Iterator[str]:
    if not wish:
        yield from _NEUTRAL
    else:
        yield wish
        for _ in range(_MOST_PRIMES - wish.count("'")):
            yield (wish := with_script(wish, "'"))
    for number in count(3 if wish else 1):
        yield with_script(wish.replace("'", "") or "u", "_", str(number))


def _stored_symbol(node: Node, is_long: bool = False) -> str:
    """`q_proj.weight` is W with the subscript q, `fc1.bias` is b₁, and `gamma` is γ.

    The long form tells `attn.c_proj.weight` from `mlp.c_proj.weight`.
    """
    *owners, name = _ORIGINAL.sub(r"\1", node.name).split(".")
    if name.isdigit() and owners:
        name = f"{owners.pop()}_{name}"
    if name not in ("weight", "bias"):
        return symbol_of("_".join([name.removesuffix("_weight"), *owners[-1:]][: 1 + is_long]))
    letter = "b" if name == "bias" else "W" if len(node.outputs[0].shape or ()) > 1 else "w"
    script = qualifier(".".join(owners))
    if is_long:
        outer = qualifier(".".join(owners[:-1])).rpartition(",")[2]
        script = ",".join(filter(None, [outer, script.rpartition(",")[2]]))
    return with_script(letter, "_", script) if script else letter


@lru_cache(maxsize=4096)
def qualifier(path: str, layer: str = "") -> str:
    """The LaTeX of the words that tell a layer from its siblings, but for those of its class."""
    own = re.search(r"[^.]*(\.\d+)*$", path)
    words = re.findall(_WORD, re.sub(r"(?<=[a-z])[123]d\b", "", own[0] if own else ""))
    initials, spelling = re.sub("[^A-Z]", "", layer).lower(), layer.lower()
    said = {
        w for w in words if w[1:] and (w == initials or w in spelling or spelling[-4:] == w[-4:])
    }
    kept = [word for word in words if word not in said and not _LAYER_WORDS.fullmatch(word)]
    return _script(kept[-2:] or [word for word in words if word == "proj"])


def _script(words: list[str]) -> str:
    latex = symbol_of("_".join(["x", *words]))
    return latex[3:-1].replace(r"\,", ",") if latex.startswith("x_") else ""
