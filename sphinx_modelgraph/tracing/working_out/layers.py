"""What each of torch's layers demands of the tensor that it is given."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from torch import nn

from sphinx_modelgraph.tracing.working_out import conventions as forms

_CONVOLUTIONS = (
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)
_NORMS = {nn.BatchNorm1d: 1, nn.BatchNorm2d: 2, nn.BatchNorm3d: 3}
#: Layers whose `batch_first` says where they expect the batch.
SEQUENCE_LAYERS = (nn.RNNBase, nn.MultiheadAttention)
_SEQUENCE_FIRST = "float[T,B,features]"


class Demand(NamedTuple):
    """The forms of input that suit a layer, and the size that it wants at one axis."""

    forms: tuple[str, ...]
    role: str = ""
    size: int = 0
    axis: int = -1


def demand_of(layer: nn.Module | None) -> Demand | None:
    """None for a layer that takes anything, or of which nothing is known."""
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        return Demand((forms.TOKENS, "int64[B]"))
    if isinstance(layer, _CONVOLUTIONS):
        channels = layer.in_channels
        return Demand(_spatial(len(layer.kernel_size), channels), "channels", channels, 1)
    for norm, rank in _NORMS.items():
        if isinstance(layer, norm):
            channels = getattr(layer, "num_features", 0)
            flat = ("float[B,channels]",) if rank == 1 else ()
            return Demand((*flat, *_spatial(rank, channels)), "channels", channels, 1)
    if isinstance(layer, nn.Linear):
        shapes = (forms.VECTOR, forms.SEQUENCE, "float[B,1,T,features]", "float[B,features,steps]")
        return Demand(shapes, "features", layer.in_features)
    if isinstance(layer, nn.RNNCellBase):
        return Demand((forms.VECTOR, forms.SEQUENCE), "features", layer.input_size)
    if isinstance(layer, SEQUENCE_LAYERS):
        size = layer.input_size if isinstance(layer, nn.RNNBase) else layer.embed_dim
        own = forms.SEQUENCE if layer.batch_first else _SEQUENCE_FIRST
        return Demand((own, forms.SEQUENCE, "float[B,features,steps]"), "features", size)
    if isinstance(layer, nn.LayerNorm) and len(layer.normalized_shape) == 1:
        return Demand((forms.SEQUENCE, forms.VECTOR), "features", layer.normalized_shape[0])
    return None


def _spatial(rank: int, channels: int) -> tuple[str, ...]:
    if rank == 1 and channels == 1:
        return (forms.AUDIO, forms.WAVEFORM, forms.SIGNAL)
    if rank == 1:
        return (forms.SIGNAL, "float[B,steps,channels]", forms.AUDIO)
    if rank == 2:
        return (forms.IMAGE, forms.FRAMES, *["float[B,height,width]"] * (channels == 1))
    # Three channels are nearly always colours, and a coloured volume is a video.
    return (forms.VIDEO, forms.VOLUME, forms.FRAMES) if channels == 3 else (forms.VOLUME,)


def first_demands(model: nn.Module) -> Iterator[Demand]:
    """The demand of the first layer of each kind. The first declared is often the first to run."""
    seen = set()
    for layer in model.modules():
        if type(layer) not in seen and (demand := demand_of(layer)):
            seen.add(type(layer))
            yield demand


def takes_sequences(model: nn.Module) -> bool:
    """Whether any layer looks along a sequence."""
    return any(
        isinstance(layer, SEQUENCE_LAYERS) or "attention" in type(layer).__name__.lower()
        for layer in model.modules()
    )


def state_forms(model: nn.Module) -> list[str]:
    """The state of each kind of recurrent layer. That of an LSTM may come as a pair, or apart."""
    found = []
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):
            rows = layer.num_layers * (2 if layer.bidirectional else 1)
            state = f"float[{rows},B,{layer.proj_size or layer.hidden_size}]"
            cell = f"float[{rows},B,{layer.hidden_size}]"
        elif isinstance(layer, nn.RNNCellBase):
            state = cell = f"float[B,{layer.hidden_size}]"
        else:
            continue
        if isinstance(layer, nn.LSTM | nn.LSTMCell):
            found.append(f"({state}, {cell})")
        found += [state, cell]
    return list(dict.fromkeys(found))


def patch_size(model: nn.Module) -> int | None:
    """How many numbers the first layer reads for each of its outputs."""
    for layer in model.modules():
        if isinstance(layer, _CONVOLUTIONS):
            return layer.in_channels * math.prod(layer.kernel_size)
        if isinstance(layer, nn.Linear):
            return layer.in_features
    return None
