"""What real values show and shapes cannot. It is stored in `Node.facts`."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from sphinx_modelgraph.graph.model import ATTENDING, Fact
from sphinx_modelgraph.tracing.recording.large_constants import holds_waves
from sphinx_modelgraph.tracing.recording.windows import declared_window

_SUMS = ("add", "add_", "iadd")


def observed_facts(
    name: str, operands: list[Tensor], module: nn.Module, is_hollow: Callable[[Tensor], bool]
) -> dict[str, Fact]:
    """The facts for the operation `name`, which has just run in `module`. Most have none."""
    facts: dict[str, Fact] = {}
    is_attending = name in ATTENDING and operands and operands[0].dim() > 2
    if is_attending and (window := declared_window(module)) is not None:
        facts["window"] = window
    if name in _SUMS and any(_is_sinusoidal(each, is_hollow) for each in operands):
        facts["table"] = "sinusoidal"
    return facts


def stored_facts(tensor: Tensor, is_hollow: Callable[[Tensor], bool]) -> dict[str, Fact]:
    """The facts for a buffer or a constant: the `value` of one that is a single real number."""
    is_number = type(tensor) is Tensor and tensor.numel() == 1 and tensor.is_floating_point()
    if not is_number or tensor.requires_grad or tensor.is_meta or is_hollow(tensor):
        return {}
    # The last digits of a computed number may differ between machines.
    value = float(f"{tensor.item():.6g}")
    return {"value": value} if math.isfinite(value) else {}


def _is_sinusoidal(table: Tensor, is_hollow: Callable[[Tensor], bool]) -> bool:
    """Whether the rows of a table differ, and each holds the sines and cosines of some angles."""
    if table.requires_grad or table.is_nested or table.layout is not torch.strided:
        return False
    if table.dim() not in (2, 3) or not table.is_floating_point():
        return False
    if is_hollow(table):
        return table.is_meta and holds_waves(table)
    width = table.shape[-1]
    if width < 4 or width % 2 or table.numel() < 2 * width:
        return False
    rows = table.reshape(-1, width)[:4].float()
    squares, half = rows.square(), width // 2
    pairings = (squares[:, ::2] + squares[:, 1::2], squares[:, :half] + squares[:, half:])
    try:
        is_on_circle = any(bool((sums - 1).abs().max() < 0.02) for sums in pairings)
        return is_on_circle and not bool((rows == rows[0]).all())
    except RuntimeError:  # Its values are out of reach, as under vmap.
        return False
