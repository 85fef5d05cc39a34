"""A weightless result lies in memory as the CPU's does, or a valid `view` of it would fail."""

import random

import pytest
import torch
from torch.nn import functional as F

from sphinx_modelgraph.tracing.running.execution import Executor
from sphinx_modelgraph.tracing.running.operations import operation


def arranged(generator, shape):
    """Zeros with their axes in some order, often channels last, and perhaps cropped or expanded."""
    order = [0, *range(2, len(shape)), 1]
    if generator.random() < 0.4:
        order = generator.choice([sorted(order), generator.sample(order, len(order))])
    margin = [generator.choice([0, 0, 2]) for _ in shape]
    stored = [
        1 if generator.random() < 0.05 else size + m for size, m in zip(shape, margin, strict=True)
    ]
    whole = torch.empty_permuted(stored, order).zero_()
    return whole[tuple(slice(size) for size in shape)].expand(shape)


def calls(x, other):
    rank, channels = x.dim() - 2, x.shape[1]
    ones, filters = (1,) * rank, torch.zeros(4, channels, *(2,) * rank)
    statistics = torch.zeros(channels), torch.ones(channels)
    return {
        "conv": (getattr(F, f"conv{rank}d"), x, filters, None, ones, ones, ones, 1),
        "conv_transpose": (
            getattr(F, f"conv_transpose{rank}d"),
            x,
            filters.transpose(0, 1).contiguous(),
        ),
        "max_pool": (getattr(F, f"max_pool{rank}d"), x, 2, 1, 1),
        "avg_pool": (getattr(F, f"avg_pool{rank}d"), x, 1),
        "adaptive_pool": (getattr(F, f"adaptive_avg_pool{rank}d"), x, 2),
        "interpolate": (F.interpolate, x, None, 2.0),
        "pad": (F.pad, x, (1, 1)),
        "batch_norm": (F.batch_norm, x, *statistics),
        "group_norm": (F.group_norm, x, 1),
        "layer_norm": (F.layer_norm, x, x.shape[-1:]),
        "softmax": (torch.softmax, x, 1),
        "cat": (torch.cat, [x, other], 1),
        "mean": (torch.mean, x, [-1], True),
        "relu": (F.relu, x),
        "gelu": (F.gelu, x),
        "add": (torch.add, x, other),
        "scale": (torch.mul, x, other[:1, :, :1, :1]),
    }


def steps(tensor):
    """The stride of an axis of one element says nothing."""
    return [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


@pytest.mark.parametrize("name", calls(*[torch.zeros(1, 1, 1, 1)] * 2))
def test_a_weightless_result_has_the_strides_of_the_real_one(name):
    if name == "group_norm" and torch.__version__ < "2.14":
        pytest.skip("Older releases may copy its input before any kernel sees it.")
    generator = random.Random(name)
    for _ in range(40):
        shape = [2, *(generator.choice([1, 3, 4, 5]) for _ in range(generator.choice([3, 3, 4])))]
        x, other = arranged(generator, shape), arranged(generator, shape)
        function, *args = calls(x, other)[name]
        real, executor = function(*args), Executor(weightless=True)
        executor.discard(x)
        found = executor.run(operation(function), tuple(args), {}).result
        assert found.is_meta
        assert (found.shape, steps(found)) == (real.shape, steps(real)), (
            shape,
            x.stride(),
            other.stride(),
        )
