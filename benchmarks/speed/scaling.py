"""What ten times the layers, or ten times the figures, costs."""

import gc
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, median

from torch import Tensor, nn

from benchmarks.speed.builds import build, write_site
from benchmarks.speed.commands import in_imports
from benchmarks.speed.report import Target, print_table
from sphinx_modelgraph import trace

_LIMIT = 12


class Block(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(64)
        self.mlp = nn.Sequential(nn.Linear(64, hidden), nn.GELU(), nn.Linear(hidden, 64))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mlp(self.norm(x))


def equal_blocks(count: int) -> nn.Module:
    return nn.Sequential(*(Block(256) for _ in range(count)))


def growing_blocks(count: int) -> nn.Module:
    """No two have the same shapes, so nothing that was worked out for one serves the next."""
    return nn.Sequential(*(Block(8 + number) for number in range(count)))


def flat_layers(count: int) -> nn.Module:
    return nn.Sequential(*(layer for _ in range(count) for layer in (nn.Linear(64, 64), nn.ReLU())))


def measure_scaling() -> list[Target]:
    cases: dict[str, tuple[Callable[[int], list[tuple[float, float]]], int]] = {
        "equal blocks": (partial(_layers, equal_blocks), 100),
        "growing blocks": (partial(_layers, growing_blocks), 100),
        "flat layers": (partial(_layers, flat_layers), 200),
        "figures": (lambda count: [_figures(count), _figures(10 * count)], 30),
    }
    rows, targets = [], []
    for name, (measure, count) in cases.items():
        few, many = measure(count)
        ratios = [large / small for small, large in zip(few, many, strict=True)]
        changes = (f"{small:.2f} → {large:.2f}" for small, large in zip(few, many, strict=True))
        rows.append((f"{count} → {10 * count} {name}", *changes))
        goal = f"10× the {name} costs at most {_LIMIT}× (time, memory)"
        targets.append(Target(goal, ", ".join(f"{r:.1f}×" for r in ratios), max(ratios) <= _LIMIT))
    print_table("Scaling", [("", "Seconds", "MB"), *rows])
    return targets


def time_equal_blocks() -> list[Target]:
    _page_seconds(equal_blocks, 2)  # The first trace imports what the others need.
    seconds = median(_page_seconds(equal_blocks, 1000) for _ in range(5))
    return [Target("From constructor to page for 1,000 equal blocks", in_imports(seconds))]


def _page_seconds(factory: Callable[[int], nn.Module], count: int) -> float:
    """The processor time from constructor to page."""
    with tempfile.TemporaryDirectory() as folder:
        gc.collect()
        start = time.process_time()
        trace(partial(factory, count), input="1,16,64").save(Path(folder, "model.html"))
        return time.process_time() - start


def _layers(factory: Callable[[int], nn.Module], count: int) -> list[tuple[float, float]]:
    """From constructor to page, at `count` and ten times that: processor time, and the peak of
    Python's own allocations. Ten small runs alternate with one large, to share the noise."""
    seconds = partial(_page_seconds, factory)

    def megabytes(size: int) -> float:
        tracemalloc.start()
        seconds(size)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6

    rounds = [(mean(map(seconds, [count] * 10)), seconds(10 * count)) for _ in range(5)]
    few, many = map(median, zip(*rounds, strict=True))
    return [(few, megabytes(count)), (many, megabytes(10 * count))]


def _figures(count: int) -> tuple[float, float]:
    """A cold build with a different model on each page, and the peak of all its processes."""
    target = "torchvision.models.resnet18(num_classes={}) :input: 1,3,224,224"
    with tempfile.TemporaryDirectory() as folder:
        pages = {f"page{n}": f".. modelgraph:: {target.format(n + 1)}" for n in range(count)}
        write_site(Path(folder), pages)
        return build(Path(folder), watch_memory=True)[:2]
