"""Small models that are written as their papers write them."""

import math

import torch
from torch import nn
from torch.nn import functional as F


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.gates = nn.Linear(96, 256)

    def forward(self, x, h, c):
        i, f, g, o = self.gates(torch.cat([x, h], -1)).chunk(4, -1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        h = torch.sigmoid(o) * torch.tanh(c)
        return h, c


class Unrolled(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = Cell()

    def forward(self, x):
        h = c = x.new_zeros(len(x), 64)
        states = []
        for t in range(x.shape[1]):
            h, c = self.cell(x[:, t], h, c)
            states.append(h)
        return torch.stack(states, 1)


class Attention(nn.Module):
    def __init__(self, width=64, heads=4):
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (q @ k.transpose(-2, -1) * q.shape[-1] ** -0.5).softmax(-1)
        return self.proj((weights @ v).transpose(1, 2).flatten(2))


def modulate(x, shift, scale):
    return x * (1 + scale.unsqueeze(1)) + shift.unsqueeze(1)


class DiTBlock(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, elementwise_affine=False) for _ in "12")
        self.attn = Attention(width)
        self.mlp = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, width))
        self.ada = nn.Sequential(nn.SiLU(), nn.Linear(width, 6 * width))

    def forward(self, x, c):
        beta1, gamma1, alpha1, beta2, gamma2, alpha2 = self.ada(c).chunk(6, dim=1)
        x = x + alpha1.unsqueeze(1) * self.attn(modulate(self.norm1(x), beta1, gamma1))
        x = x + alpha2.unsqueeze(1) * self.mlp(modulate(self.norm2(x), beta2, gamma2))
        return x  # noqa: RET504


class DiT(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(8, 64), nn.Linear(64, 8)
        self.blocks = nn.ModuleList(DiTBlock() for _ in range(4))

    def forward(self, x, c):
        x = self.embed(x)
        for block in self.blocks:
            x = block(x, c)
        return self.head(x)


class MambaStep(nn.Module):
    def __init__(self, width=32, state=8):
        super().__init__()
        self.x_proj, self.dt_proj = nn.Linear(width, 4 + 2 * state, False), nn.Linear(4, width)
        self.A_log, self.D = nn.Parameter(torch.rand(width, state)), nn.Parameter(torch.ones(width))

    def forward(self, x, h):
        dt, B, C = self.x_proj(x).split([4, 8, 8], -1)
        Delta = F.softplus(self.dt_proj(dt))
        A = -self.A_log.exp()
        A_bar = torch.exp(Delta[..., None] * A)
        B_bar = Delta[..., None] * B[:, None]
        h = A_bar * h + B_bar * x[..., None]
        y = (h @ C[..., None]).squeeze(-1) + self.D * x
        return y, h


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(16, 8), nn.Linear(4, 16)

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, -1)
        sigma = torch.exp(0.5 * logvar)
        z = mu + sigma * torch.randn_like(sigma)
        x_hat = self.decoder(z)
        kl = -0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp(), -1)
        loss = ((x - x_hat) ** 2).sum(-1) + kl
        return loss.mean()


class Coupling(nn.Module):
    def __init__(self):
        super().__init__()
        self.s = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 4), nn.Tanh())
        self.t = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 4))

    def forward(self, x):
        x1, x2 = x.chunk(2, -1)
        s, t = self.s(x1), self.t(x1)
        y2 = x2 * torch.exp(s) + t
        log_det = s.sum(-1)
        return torch.cat([x1, y2], -1), log_det


class Neighbours(nn.Module):
    def __init__(self):
        super().__init__()
        self.lin = nn.Linear(8, 8, bias=False)

    def forward(self, x, edges):
        source, target = edges
        h = self.lin(x) / math.sqrt(2)
        return torch.zeros_like(h).index_add(0, target, h[source] - h[target])


#: Each model with its input.
PAPERS = {
    Cell: "float32[B,32], float32[B,64], float32[B,64]",
    Unrolled: "B,6,32",
    DiTBlock: "float32[B,T,64], float32[B,64]",
    DiT: "float32[B,T,8], float32[B,64]",
    MambaStep: "float32[B,32], float32[B,32,8]",
    VAE: "B,16",
    Coupling: "B,8",
    Neighbours: "float32[N,8], int64[2,E]",
}
