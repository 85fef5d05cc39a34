"""Random programs: the traced flow must be what perturbing a tensor really changes."""

import random

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tests.tracing.graphs import OnCpu, downstream, nodes_at, traced

SIZE = 4
#: The rows or columns that a step may read or write.
PARTS = (slice(0, 2), slice(2, 4), slice(0, 4, 2), slice(1, 4, 2))


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1.5

    @staticmethod
    def backward(ctx, grad):
        return grad * 1.5


def assign(x, y, part):
    x[part] = y[:2]
    return x


def assign_columns(x, y, part):
    x[:, part] = y[:, 2:]
    return x


def add_to_view(x, y, part):
    x.t()[part].add_(y[2:])
    return x


def without_gradients(x, y, part):
    with torch.no_grad():
        return x - 0.3 * y


def in_containers(x, y, part):
    held = {"pair": (x, [y])}
    return torch.cat(tensors=[held["pair"][0][part], held["pair"][1][0][part]])


def through_out(x, y, part):
    torch.mul(y[:2], 0.7, out=x[part])
    return x


#: Steps whose result may be the memory of `x`.
SHARING = (
    assign,
    assign_columns,
    through_out,
    lambda x, y, part: x.t(),
    lambda x, y, part: x.detach(),
    lambda x, y, part: x.data,
    lambda x, y, part: x.type_as(y),
    lambda x, y, part: x.copy_(y),
    lambda x, y, part: (x[part].zero_(), x)[1],
    lambda x, y, part: (x.t()[part].copy_(y[part]), x)[1],
)
ACCUMULATING = (add_to_view, lambda x, y, part: x.add_(y))
STEPS = (
    *SHARING,
    without_gradients,
    in_containers,
    lambda x, y, part: x + 0.9 * y,
    lambda x, y, part: x.contiguous(),
    lambda x, y, part: x.reshape(-1).reshape(SIZE, SIZE),
    lambda x, y, part: x[part].repeat(2, 1),
    lambda x, y, part: x[:, part].repeat(1, 2),
    lambda x, y, part: x.narrow(0, 1, 2).repeat(2, 1),
    lambda x, y, part: torch.zeros_like(x),
    lambda x, y, part: x.new_ones(x.shape) * y,
    lambda x, y, part: x.view_as(y) / y.size(0),
    lambda x, y, part: Scaled.apply(x),
    lambda x, y, part: checkpoint(torch.sin, x, use_reentrant=False),
)


class Mixer(nn.Module):
    """Every element of its result depends on every element of its input."""

    def __init__(self):
        super().__init__()
        self.left = nn.Parameter(torch.rand(SIZE, SIZE, dtype=torch.float64) / 3)
        self.right = nn.Parameter(torch.rand(SIZE, SIZE, dtype=torch.float64) / 3)

    def forward(self, x):
        return self.left @ x @ self.right + self.left


class Program(nn.Module):
    """Random steps on a pool of tensors.

    An edge stands for a whole tensor: the graph cannot tell which rows of a sum came from where.
    So an `exact` program mixes every computed tensor before it is sliced or written anywhere.
    """

    def __init__(self, seed, exact):
        super().__init__()
        choose, self.exact = random.Random(seed), exact
        steps = STEPS if exact else STEPS + ACCUMULATING
        self.steps = [
            (choose.choice(steps), choose.randrange(99), choose.randrange(99), choose.choice(PARTS))
            for _ in range(10)
        ]
        self.sources = nn.ModuleList(Mixer() for _ in range(4))
        self.before = nn.ModuleList(Mixer() for _ in self.steps)
        self.after = nn.ModuleList(Mixer() for _ in self.steps)

    def forward(self, x):
        pool = [source(x).detach() for source in self.sources]
        for index, (step, first, second, part) in enumerate(self.steps):
            x, y = pool[first % len(pool)], pool[second % len(pool)]
            made = step(x, self.before[index](y).detach(), part)
            if step in SHARING or not self.exact:
                pool.append(made)
            pool.append(self.after[index](made).detach())
        return pool


def changed_by(model, x, path):
    """The mixers and outputs that differ when the result of the mixer at `path` does."""

    def run(shift):
        seen = {}

        def hook(name):
            def note(module, args, result):
                seen[name] = args[0].clone()
                return result + shift if name == path else result

            return note

        mixers = [(n, m) for n, m in model.named_modules() if isinstance(m, Mixer)]
        handles = [mixer.register_forward_hook(hook(name)) for name, mixer in mixers]
        seen |= {f"output:{index}": tensor for index, tensor in enumerate(model(x))}
        for handle in handles:
            handle.remove()
        return seen

    plain, shifted = run(0), run(torch.rand(SIZE, SIZE, dtype=torch.float64))
    return {name for name in plain if not torch.equal(plain[name], shifted[name])}, set(plain)


@pytest.mark.parametrize("seed", range(120))
def test_traced_flow_is_what_a_perturbation_changes(seed):
    torch.manual_seed(seed)
    exact = seed % 4 > 0
    model, x = Program(seed, exact), torch.rand(SIZE, SIZE, dtype=torch.float64)
    with_weights = seed % 3 == 0
    graph = traced(OnCpu(model) if with_weights else model, x)
    prefix = "model." * with_weights
    assert graph.device == ("cpu" if with_weights else "meta")
    for path, module in model.named_modules():
        if isinstance(module, Mixer):
            changed, places = changed_by(model, x, path)
            reached = downstream(graph, nodes_at(graph, prefix + path))
            drawn = {
                place
                for place in places - {path}
                if place in reached or reached & nodes_at(graph, prefix + place)
            }
            assert drawn == changed if exact else drawn >= changed, path
