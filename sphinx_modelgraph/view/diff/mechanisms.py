"""How the mechanisms of two runs differ, in words such as "32 → 8 KV heads"."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from sphinx_modelgraph.analysis.facts import facts_of
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.graph.diff import Comparison
from sphinx_modelgraph.graph.pairing import Pairing
from sphinx_modelgraph.view.wording.text import listed

_Facts = Mapping[str, Any]
_PHRASES = {
    "heads": "{} heads",
    "kv_heads": "{} KV heads",
    "experts": "{} experts",
    "active": "{} active experts",
    "width": "{} wide",
}
_TRAITS = {"rotary": "rotary positions", "cross": "cross-attention"}
_KINDS = {
    "experts": "mixture of experts",
    "gated_mlp": "gated MLP",
    "mlp": "MLP",
    "squeeze_excite": "squeeze and excite",
}


def mechanism_changes(comparison: Comparison) -> dict[Pairing, tuple[str, ...]]:
    """The words for each module that is in both runs and computes something else now."""
    before, after = _by_module(comparison.old), _by_module(comparison.new)
    changes = {}
    for pairing in comparison.root.walk():
        old, new = pairing.old, pairing.new
        # Equal parts compute the same, whatever a later tracer could establish about them.
        differs = old and new and new.is_module and old.content != new.content
        if old and new and differs and (words := list(_words(before[old.path], after[new.path]))):
            changes[pairing] = tuple(dict.fromkeys(words))
    return changes


def _by_module(graph: Graph) -> dict[str, dict[str, _Facts]]:
    """The first mechanism of each kind in each module."""
    found: dict[str, dict[str, _Facts]] = defaultdict(dict)
    for facts in facts_of(graph)["mechanisms"]:
        found[facts["module"]].setdefault(facts["kind"], facts)
    return found


def _words(before: Mapping[str, _Facts], after: Mapping[str, _Facts]) -> Iterator[str]:
    gone, come = (
        [k for k in one if k not in other] for one, other in ((before, after), (after, before))
    )
    # That a mechanism was not found does not show that it is absent, so only a swap is told.
    if gone and come:
        yield " → ".join(listed(_KINDS.get(k, _spoken(k)) for k in kinds) for kinds in (gone, come))
    for kind, old in before.items():
        for key, now in after.get(kind, {}).items():
            if key != "module" and (was := old.get(key, now)) != now:
                yield _phrase(key, was, now)


def _phrase(key: str, was: object, now: object) -> str:
    if isinstance(now, bool):
        return f"{'now' if now else 'no longer'} {_TRAITS.get(key, _spoken(key))}"
    values = " → ".join("none" if value is None else str(value) for value in (was, now))
    return _PHRASES[key].format(values) if key in _PHRASES else f"{_spoken(key)} {values}"


def _spoken(name: str) -> str:
    return name.replace("_", " ")
