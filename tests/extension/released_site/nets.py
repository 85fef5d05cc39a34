from torch import nn


class Block(nn.Module):
    """Causal attention with a residual connection."""

    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(8)
        self.qkv = nn.Linear(8, 24)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unsqueeze(1).chunk(3, -1)
        return x + nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).squeeze(1)


class Encoder(nn.Module):
    """A stack of blocks."""

    def __init__(self, layers=2):
        super().__init__()
        self.blocks = nn.Sequential(*(Block() for _ in range(layers)))
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        return self.head(self.blocks(x).mean(1))


class Settings:
    """Not a model."""
