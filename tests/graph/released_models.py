"""Models whose traces by each release are in `released/`. Later revisions correct most."""

import abc
import pathlib

import numpy as np
import torch
from torch import nn


class Plain(nn.Module):
    def __init__(self, width=8, activation=torch.relu, gain=False, both=False):
        super().__init__()
        self.body, self.activation, self.both = nn.Linear(4, width), activation, both
        self.gain = nn.Parameter(torch.ones(1)) if gain else 2

    def forward(self, x):
        y = self.activation(self.body(x))
        spectrum = torch.fft.rfft(y).abs() * self.gain
        return (spectrum, y) if self.both else spectrum

    def extra_repr(self):
        return f"vocab={pathlib.PurePosixPath('/srv/checkout/data/v.txt')}, size=3"


class Listed(Plain):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.rest, self.gains = [nn.Linear(4, 4)], [nn.Parameter(torch.ones(4))]

    def forward(self, x):
        return super().forward(self.rest[0](x) * self.gains[0])


class Arrays(Plain):
    def forward(self, x, sensors, prompts):
        codes = torch.tensor([list(text.encode()) for text in prompts])
        y = self.body(x + torch.from_numpy(sensors) + codes)
        return y, y.detach().numpy()


class Stored:
    def __init__(self, **fields):
        self.__dict__["_store"] = fields

    def __getattr__(self, name):
        try:
            return self.__dict__["_store"][name]
        except KeyError:
            raise AttributeError(name) from None


class Graphs(Plain):
    def forward(self, data, batch):
        y = self.body(data.x + batch.x)
        return Stored(x=y, same=y)


class Policy(Plain):
    def forward(self, x):
        return torch.distributions.Categorical(logits=self.body(x))


class Lazy(torch.distributions.Distribution):
    def __init__(self, body, x):
        self.body, self.x = body, x
        super().__init__(validate_args=False)

    def rsample(self, sample_shape=()):
        return self.body(self.x)


class Flow(Plain):
    def forward(self, x):
        return Lazy(self.body, x)


class Stacked(Plain):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.members = {"weight": torch.ones(2, 4, 4, requires_grad=True)}

    def forward(self, x):
        return super().forward(x @ self.members["weight"])


def case(name, rows=3, **settings):
    """A model and its arguments."""
    x = torch.ones(rows, 4)
    if name == "quantized":
        return torch.ao.quantization.quantize_dynamic(Plain(**settings)), (x,)
    batch = abc.ABCMeta("Batch", (Stored,), {})(x=x + 1)
    kind, args = {
        "plain": (Plain, (x,)),
        "listed": (Listed, (x,)),
        "arrays": (Arrays, (x, np.ones(4, np.float32), ["abcd"])),
        "graphs": (Graphs, (Stored(x=x, again=x), batch)),
        "policy": (Policy, (x,)),
        "flow": (Flow, (x,)),
        "stacked": (Stacked, (x,)),
    }[name]
    return kind(**settings), args
