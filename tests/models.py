"""Small models whose figures, tables and diffs the tests know by heart."""

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, width, stride=1):
        super().__init__()
        self.conv = nn.Conv2d(width // stride, width, 3, stride, 1)
        self.norm = nn.BatchNorm2d(width)
        self.mix = nn.Conv2d(width, width, 1)
        self.shortcut = (
            nn.Conv2d(width // stride, width, 1, stride) if stride > 1 else nn.Identity()
        )

    def forward(self, x):
        return self.mix(self.norm(self.conv(x)).relu()) + self.shortcut(x)


class Stages(nn.Module):
    def __init__(self, depths=(3, 4), classes=10):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.early = nn.Sequential(*(Residual(8) for _ in range(depths[0])))
        self.late = nn.Sequential(Residual(16, 2), *(Residual(16) for _ in range(depths[1] - 1)))
        self.head = nn.Linear(16, classes)

    def forward(self, image):
        x = self.late(self.early(self.stem(image))).mean((2, 3))
        return {"logits": self.head(x.view(x.size(0), -1))}


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 8)
        self.frozen = nn.Linear(8, 8).requires_grad_(False)
        self.head = nn.Linear(8, 50, bias=False)
        self.head.weight = self.embed.weight
        self.spare = nn.Linear(2, 2)

    def forward(self, tokens):
        return self.head(self.frozen(self.embed(tokens)))


class Function(nn.Module):
    """`function(self, *inputs)` as a model that holds `modules`."""

    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            self.add_module(name, nn.ModuleList(module) if isinstance(module, list) else module)

    def forward(self, *inputs):
        return self.function(self, *inputs)


HOSTILE = '<b>&amp; "q" {a|b} \\N ]]> </TD>\n\x07 模型 <script>alert(1)</script>'


def hostile():
    """A model with markup in every text that a user controls."""
    layer = type("L<i>&", (nn.Linear,), {"extra_repr": lambda self: HOSTILE})
    block = type('B"<x>', (Function,), {})
    inner = block(lambda m, x: m.a(x) + m.b(x), a=layer(4, 4), b=nn.Tanh())
    return Function(
        lambda m, x: {HOSTILE: torch.relu(m.list[2](m.list[1](m.list[0](getattr(m, HOSTILE)(x)))))},
        **{HOSTILE: layer(4, 4), "list": [inner] * 3},
    )
