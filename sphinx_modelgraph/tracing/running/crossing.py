"""Autograd functions that link real tensors with meta ones. The tracer leaves their nodes out."""

from typing import Any

import torch
from torch import Tensor


class _ToMeta(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.to("meta")


class _WriteBack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, target: Tensor, written: Tensor) -> Tensor:
        ctx.mark_dirty(target)
        return target


def to_meta(tensor: Tensor) -> Tensor:
    """`tensor` on the meta device, with its history."""
    return tensor if tensor.is_meta else _ToMeta.apply(tensor)


def write_back(target: Tensor, written: Tensor) -> None:
    """Give `target` the history of its stand-in, which an operation has written."""
    if written is not target and written.requires_grad and torch.is_grad_enabled():
        _WriteBack.apply(target, written)


def is_crossing(function: Any) -> bool:
    """Whether an autograd node is one of these. Its last operand then stands for its result."""
    return type(function).__name__ in ("_ToMetaBackward", "_WriteBackBackward")
