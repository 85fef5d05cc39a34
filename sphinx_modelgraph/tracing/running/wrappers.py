"""Tensor subclasses that have no data of their own and wrap other tensors.

Quantization libraries make them: an int8 tensor and its scales pose as one tensor of floats.
"""

from torch import Tensor, nn

from sphinx_modelgraph.tracing import internals


def wrapped_tensors(tensor: Tensor) -> list[Tensor]:
    """The tensors that hold the data of `tensor`. There are none if it is an ordinary one."""
    kind = type(tensor)
    if kind is Tensor or kind is nn.Parameter or not internals.has_own_kernels(tensor):
        return []
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    values = [*vars(tensor).values(), *(getattr(tensor, name, None) for name in slots)]
    items = [
        item for value in values for item in (value if isinstance(value, list | tuple) else [value])
    ]
    return [item for item in items if isinstance(item, Tensor) and item is not tensor]
