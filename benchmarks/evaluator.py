"""Replay the operations of stored traces with torch and with the evaluator, and compare.

Each distinct call is replayed once, at its true shapes, on seeded numbers. Of the calls of one
operation that differ only in their shapes and numbers, the few smallest are taken.
"""

import argparse
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from sphinx_modelgraph.graph import Node, Result, read_graph
from sphinx_modelgraph.graph.arguments import UNKNOWN, Operand, decoded
from sphinx_modelgraph.program import Program
from sphinx_modelgraph.program.kernels import Unevaluable, apply
from sphinx_modelgraph.program.steps import Create, Gather, Normalize, Scatter, Step

_MAX_ELEMENTS = 2**21
_CALLS_OF_A_FORM = 3
_DTYPES = {"bool": torch.bool, "int": torch.int64, "uint": torch.int64, "complex": torch.complex128}


class Replay(NamedTuple):
    """One call, with the size of its largest tensor."""

    size: int
    node: Node
    step: Step
    operands: list[Result]


def replays(paths: list[Path]) -> Iterator[Replay]:
    """The calls to replay."""
    forms: dict[str, dict[object, Replay]] = defaultdict(dict)
    for path in paths:
        program = Program(read_graph(path))
        for op, node in enumerate(program.nodes):
            if node.kind == "op":
                operands = [program.result(operand) for operand in program.operands[op]]
                shapes = tuple(each.shape or () for each in (*operands, *node.outputs))
                form = re.sub(r"[-\d.e]*\d", "0", f"{node.op} {node.args} {node.kwargs}")
                replay = Replay(max(map(prod, shapes)), node, program.steps[op], operands)
                forms[form].setdefault((replay.step, shapes), replay)
    for calls in forms.values():
        yield from sorted(calls.values(), key=lambda call: call.size)[:_CALLS_OF_A_FORM]


def seeded(call: Replay) -> list[torch.Tensor]:
    """Operands in double precision. Indices are all valid, and a variance is positive."""
    random, tensors = torch.Generator().manual_seed(0), []
    picks = isinstance(call.step, Gather | Scatter) or call.node.op == "one_hot"
    for number, result in enumerate(call.operands):
        dtype = _DTYPES.get((result.dtype or "").rstrip("0123456789"), torch.float64)
        values = torch.randn(result.shape or (), generator=random, dtype=torch.float64)
        if dtype is torch.int64 and call.step.name == "sort":
            # torch may put equal elements in any order, so there are none.
            values = torch.randperm(values.numel(), generator=random).view_as(values)
        elif dtype is torch.int64:
            values = values.abs() * 3 + 1
        elif isinstance(call.step, Normalize) and number in call.step.statistics:
            values = values.abs()
        tensors.append(values > 0 if dtype is torch.bool else values.to(dtype))
    if picks:
        limit = min((*call.operands[getattr(call.step, "table", 0)].shape, 2))
        tensors = [each % limit if each.dtype is torch.int64 else each for each in tensors]
    return tensors


def by_torch(node: Node, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """What torch makes of the recorded call."""

    def real(value: Any) -> Any:
        if value is UNKNOWN:
            raise Unevaluable("an argument that the trace does not hold")
        if isinstance(value, tuple):
            return tuple(map(real, value))
        if isinstance(value, str) and value.startswith("torch."):
            dtype = getattr(torch, value.removeprefix("torch."))
            return torch.float64 if dtype.is_floating_point else dtype
        return tensors[value.number].clone() if isinstance(value, Operand) else value

    kwargs = {name: real(decoded(value)) for name, value in node.kwargs.items()}
    if kwargs.get("sorted") is False:
        kwargs["sorted"] = True  # Otherwise torch may give the results in any order.
    is_plain = not node.args and not any(torch.is_tensor(each) for each in kwargs.values())
    args = [each.clone() for each in tensors] if is_plain else list(real(decoded(node.args)))
    if node.form == "attribute":
        return [getattr(args[0], node.op)]
    if node.op == "setitem":
        args[0][args[1]] = args[2]
        return args[:1]
    if node.op == "getitem":
        return [args[0][args[1]]]
    if node.form == "method" and torch.is_tensor(args[0]):
        made = getattr(args[0], node.op)(*args[1:], **kwargs)
    else:
        home, _, name = node.op.partition("_")
        homes = [(torch.nn.functional, node.op), (torch, node.op), (getattr(torch, home, 0), name)]
        made = next(getattr(*each) for each in homes if hasattr(*each))(*args, **kwargs)
    return list(made) if isinstance(made, tuple | list) else [made]


def verdict(call: Replay) -> str:
    """One of "agrees", "DIFFERS", "not claimed", "too large" and "torch refuses the numbers"."""
    step = call.step
    is_random = step.kind == "noise" or (step.kind == "dropout" and not call.node.inert)
    if is_random or (isinstance(step, Create) and step.function == "empty"):
        return "not claimed"
    if call.size > _MAX_ELEMENTS:
        return "too large"
    tensors, shapes = seeded(call), [result.shape or () for result in call.node.outputs]
    try:
        expected = by_torch(call.node, tensors)
    except Unevaluable:
        return "not claimed"
    except (RuntimeError, IndexError, TypeError, ValueError, AttributeError, StopIteration):
        expected = []
    if [tuple(getattr(each, "shape", "?")) for each in expected] != shapes:
        return "torch refuses the numbers"
    try:
        with np.errstate(all="ignore"):
            found = apply(step, [each.numpy() for each in tensors], shapes)
    except Unevaluable:
        return "not claimed"
    pairs = zip(found, expected, strict=True)
    same = all(np.allclose(a, b.to(_wide(b)).numpy(), 1e-3, 1e-4, True) for a, b in pairs)
    return "agrees" if same else "DIFFERS"


def _wide(tensor: torch.Tensor) -> torch.dtype:
    return torch.complex128 if tensor.is_complex() else torch.float64


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evaluator", description=__doc__)
    parser.add_argument("folder", type=Path, help="traces, as `benchmarks.zoo --save` writes them")
    options = parser.parse_args()
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    for call in replays(sorted(options.folder.glob("*.json"))):
        verdicts[found := verdict(call)][call.step.name] += 1
        if found == "DIFFERS":
            print(f"DIFFERS {call.node.op}({call.node.args}, {call.node.kwargs}) as {call.step}")
    for found, names in list(verdicts.items()):
        print(f"{found}: {names.total()} calls of {len(names)} operations")
        if found != "agrees":
            print("   never compared:", *sorted(names.keys() - verdicts["agrees"].keys()))
    return int(bool(verdicts["DIFFERS"]) or not verdicts["agrees"])


if __name__ == "__main__":
    sys.exit(main())
