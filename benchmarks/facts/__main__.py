"""Compare the facts of traced models with their configs, and print each that is not right."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from benchmarks.facts import oracles
from benchmarks.facts.differences import DIFFERENCES
from benchmarks.zoo.catalogue import Entry, entries
from sphinx_modelgraph import ModelGraphError, Trace
from sphinx_modelgraph.graph import Graph

KINDS = {
    "heads": "attention",
    "kv_heads": "attention",
    "window": "attention",
    "experts": "experts",
    "active": "experts",
}
VERDICTS = ("right", "unsaid", "wrong", "differs")


def graph_of(entry: Entry, stored: Path | None) -> Graph | None:
    """The model's trace, or None if the model does not run."""
    if stored:
        path = stored / f"{entry.name}.json"
        return Trace.load(path).graph if path.exists() else None
    from sphinx_modelgraph.tracing import trace_request

    try:
        return trace_request(entry.request)
    except ModelGraphError:
        return None


def place_of(module: str, expected: oracles.Expected) -> str | int | None:
    """The key under which the facts of a module are expected."""
    parts = module.split(".")
    paths = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
    numbers = (int(part) for part in parts if part.isdigit())
    return next((key for key in (*paths, *numbers) if key in expected), None)


def judge(fact: str, found: list[dict[str, Any]], expected: oracles.Expected) -> tuple[str, str]:
    """The verdict on one fact of one model, and an example. It is right only if every layer is."""
    placed = [(place_of(each["module"], expected), each) for each in found]
    pairs = [
        (each, expected[key]) for key, each in placed if key is not None and fact in expected[key]
    ]
    for said, wanted in pairs:
        allowed = wanted[fact] if isinstance(wanted[fact], oracles.OneOf) else [wanted[fact]]
        if fact in said and said[fact] not in allowed:
            return "wrong", f"{said['module']} has {said[fact]}, expected {wanted[fact]}"
    needed = {key for key, wanted in expected.items() if fact in wanted and wanted.get("attends")}
    missing = needed - {key for key, _ in placed} if KINDS[fact] == "attention" else set()
    silent = [said["module"] for said, _ in pairs if fact not in said]
    if missing or silent or not pairs:
        return "unsaid", f"at {next(iter(silent or sorted(missing, key=str)), 'every layer')}"
    return "right", ""


def verdicts(entry: Entry, graph: Graph) -> dict[str, tuple[str, str]]:
    """A verdict on each fact that the model's config has, or that its trace states."""
    group, _, name = entry.name.partition(".")
    if group == "causal":
        expected = oracles.language_model(name)
    else:
        expected = oracles.vision_transformer(entry.request.target, graph)
    mechanisms = Trace(graph).facts()["mechanisms"]
    judged = {}
    for fact, kind in KINDS.items():
        found = [each for each in mechanisms if each["kind"] == kind]
        if any(fact in wanted for wanted in expected.values()):
            judged[fact] = judge(fact, found, expected)
        elif found and kind == "experts":
            judged[fact] = "wrong", f"{found[0]['module']} has experts, expected none"
    facts, reason = DIFFERENCES.get(entry.name, ((), ""))
    return judged | {
        fact: ("differs", f"{judged[fact][1]}: {reason}")
        for fact in facts
        if fact in judged and judged[fact][0] != "right"
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.facts", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["causal", "timm"], help="globs on the zoo")
    parser.add_argument("--stored", type=Path, metavar="DIR", help="read the traces from there")
    options = parser.parse_args()
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for entry in entries(*options.patterns):
        if (graph := graph_of(entry, options.stored)) is None:
            continue
        for fact, (verdict, example) in verdicts(entry, graph).items():
            counts[entry.name.partition(".")[0], fact][verdict] += 1
            if verdict != "right":
                print(f"{verdict:8}{entry.name}: {fact} {example}", flush=True)
    if not counts:
        parser.error("no model matches")
    print(f"\n{'':18}" + "".join(f"{verdict:>9}" for verdict in VERDICTS))
    for (group, fact), count in counts.items():
        share = count["right"] / max(count.total() - count["differs"], 1)
        cells = "".join(f"{count[verdict]:9}" for verdict in VERDICTS)
        print(f"{group:8}{fact:10}{cells}{share:8.1%}")
    return int(any(count["wrong"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
