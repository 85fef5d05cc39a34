"""Checks the labels of named axes against real runs at other sizes, on seeded random models.

    python -m benchmarks.axis_labels [--models 300] [--real-weights]

Each model is a chain of layers that change a length. A label must give the real size exactly where
all its divisions are exact, and elsewhere for some way of rounding them. A number must never
change. "?" claims nothing, and is counted apart.

Some layers are irregular: they cut a length off, pad it to a block or take its root. These can act
beyond the sizes that tracing tries, so what follows them has a row of its own. The exit status is
1 if any other label is wrong.
"""

import argparse
import ast
import math
import operator
import random
import re
import sys
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sphinx_modelgraph import trace

Step = Callable[[Tensor], Tensor]
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_IRREGULAR = re.compile(r"%|isqrt|:\d+0\]")
_TRIALS = 12
#: A multiple of most of the strides, so that some trials ask for an exact size.
_ROUND = 5040


def random_step(rng: random.Random) -> tuple[str, Step]:
    """The text and the function of one layer on a B×2×T tensor."""
    k, s, p = rng.randint(1, 9), rng.choice([1, 2, 2, 3, 4, 5, 7, 10, 30]), rng.randint(0, 4)
    text = rng.choice(
        [
            f"F.conv1d(x, x.new_ones(2, 2, {k}), stride={s}, padding={p})",
            f"F.conv1d(x, x.new_ones(2, 2, {k}), padding={p}, dilation=2)",
            f"F.conv_transpose1d(x, x.new_ones(2, 2, {k}), stride={min(s, 4)})",
            f"F.max_pool1d(x, {s}, ceil_mode={k > 4})",
            f"F.interpolate(x, scale_factor={rng.choice([0.5, 1.5, 2, 3])})",
            f"F.pad(x, ({p}, {k}))",
            f"F.pad(x, (0, -x.shape[2] % {rng.choice([4, 7, 64, 256])}))",
            f"x[..., {p}::{s}]",
            f"x[..., : x.shape[2] // {s}]",
            f"x[..., :{20 * k}]",
            f"x.unfold(2, {k}, {s}).sum(3)",
            f"torch.cat([x, x[..., ::{s}]], 2)",
            "torch.fft.rfft(x).real",
            "x[..., : math.isqrt(x.shape[2])]",
            "x.transpose(0, 1).flatten(1)[None]",
        ]
    )
    return text, eval(f"lambda x: {text}", {"F": F, "torch": torch, "math": math})


class Chain(nn.Module):
    """Returns the result of each step."""

    def __init__(self, steps: list[Step], needs_weights: bool) -> None:
        super().__init__()
        self.steps, self.needs_weights = steps, needs_weights
        self.weight = nn.Parameter(torch.ones(2, 1))

    def forward(self, x: Tensor) -> list[Tensor]:
        if self.needs_weights:
            self.weight.tolist()
        results = [x * self.weight]
        for step in self.steps:
            results.append(step(results[-1]))
        return results[1:]


def bounds(label: str, sizes: dict[str, int]) -> tuple[int, int]:
    """The least and the most that a label allows, as its quotients are rounded down or up."""

    def value(node: ast.expr) -> list[int]:
        match node:
            case ast.Constant(number):
                return [number]
            case ast.Name(name):
                return [sizes[name]]
            case ast.BinOp(_, ast.Div()) if "B *" in (text := ast.unparse(node)):
                # B·T/8 stands for B times a rounded T/8.
                rest = ast.parse(text.replace("B *", "", 1).strip(), mode="eval").body
                return [sizes["B"] * each for each in value(rest)]
            case ast.BinOp(left, ast.Div(), right):
                exact = [Fraction(a, b) for a in value(left) for b in value(right)]
                return [math.floor(min(exact)), math.ceil(max(exact))]
        return [
            _OPERATORS[type(node.op)](a, b) for a in value(node.left) for b in value(node.right)
        ]

    values = value(ast.parse(label.replace("·", "*"), mode="eval").body)
    return min(values), max(values)


class Finding(NamedTuple):
    verdict: Literal["right", "unknown", "wrong"]
    text: str

    @property
    def is_irregular(self) -> bool:
        return bool(_IRREGULAR.search(self.text))


def verdicts(seed: int, needs_weights: bool = False) -> list[Finding]:
    """A finding for each length in one random model."""
    rng = random.Random(seed)
    texts, steps = zip(*(random_step(rng) for _ in range(rng.randint(1, 4))), strict=True)
    base = rng.choice([16, 16, 50, 224, 1000])

    def lengths(batch: int, length: int) -> list[int]:
        with torch.device("meta"):
            results = Chain(steps, False)(torch.empty(batch, 2, length))
        return [result.shape[2] for result in results]

    try:
        if not all(lengths(2, base)):
            return []
    except RuntimeError:  # The input is shorter than a kernel.
        return []
    graph = trace(Chain(steps, needs_weights), input="B,2,T", dims={"T": base}).graph
    results = [node.outputs[0] for node in graph.nodes if node.kind == "output"]
    trials = [{"B": rng.randint(2, 9), "T": rng.randint(base, 8000)} for _ in range(_TRIALS)]
    trials += [{"B": 6, "T": _ROUND * n} for n in (1, 20)]
    real = [lengths(sizes["B"], sizes["T"]) for sizes in trials]
    found = []
    for number, result in enumerate(results):
        label = result.axes[2] if result.axes else str(result.shape[2])
        verdict, text = "right", f"{label} for {'; '.join(texts[: number + 1])} from T={base}"
        for sizes, truth in zip(trials, real, strict=True):
            if label == "?":
                verdict = "unknown"
            elif not (allowed := bounds(label, sizes))[0] <= truth[number] <= allowed[1]:
                verdict, text = "wrong", f"{text}: {truth[number]} at {sizes}"
                break
        found.append(Finding(verdict, text))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first model")
    parser.add_argument("--real-weights", action="store_true", help="allow only small probes")
    parser.add_argument("--verbose", action="store_true", help="list the unknown sizes too")
    arguments = parser.parse_args()
    counts: dict[str, Counter[str]] = {"Regular": Counter(), "Irregular": Counter()}
    for seed in range(arguments.first, arguments.first + arguments.models):
        for each in verdicts(seed, arguments.real_weights):
            counts["Irregular" if each.is_irregular else "Regular"][each.verdict] += 1
            if each.verdict == "wrong" or (each.verdict == "unknown" and arguments.verbose):
                print(f"{each.verdict} (seed {seed}): {each.text}")
    for kind, count in counts.items():
        print(f"{kind}: {count['right']} right, {count['unknown']} unknown, {count['wrong']} wrong")
    return int(counts["Regular"]["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
