"""Plain models of the kind that people write by hand."""

import torch
from torch import nn


class DoubleConv(nn.Sequential):
    def __init__(self, in_channels, out_channels):
        super().__init__(
            nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
        )


class UNet(nn.Module):
    def __init__(self, classes=2, widths=(64, 128, 256, 512)):
        super().__init__()
        self.down = nn.ModuleList(map(DoubleConv, (3, *widths), widths))
        self.pool = nn.MaxPool2d(2)
        self.bottom = DoubleConv(widths[-1], 2 * widths[-1])
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, stride=2) for w in widths[::-1])
        self.merge = nn.ModuleList(DoubleConv(2 * w, w) for w in widths[::-1])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, image):
        skips, h = [], image
        for down in self.down:
            skips.append(down(h))
            h = self.pool(skips[-1])
        h = self.bottom(h)
        for up, merge in zip(self.up, self.merge, strict=True):
            h = merge(torch.cat([skips.pop(), up(h)], dim=1))
        return self.head(h)


class LSTMTagger(nn.Module):
    def __init__(self, words=10_000, tags=17):
        super().__init__()
        self.embed = nn.Embedding(words, 128)
        self.lstm = nn.LSTM(128, 256, num_layers=2, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(0.2)
        self.tags = nn.Linear(512, tags)

    def forward(self, tokens):
        states, _ = self.lstm(self.embed(tokens))
        return self.tags(self.dropout(states)).log_softmax(-1)


class LoopedCell(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(32, 64)
        self.head = nn.Linear(64, 10)

    def forward(self, sequence):
        state = sequence.new_zeros(sequence.size(0), 64)
        for step in range(sequence.size(1)):
            state = self.cell(sequence[:, step], state)
        return self.head(state)
