"""Every private part of torch that tracing relies on, so that an upgrade has one place to look."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _functorch
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from sphinx_modelgraph.errors import OldTorchError
from sphinx_modelgraph.tracing.running.patching import patched

__all__ = ["HigherOrderOperator", "OpOverload", "OpOverloadPacket", "flop_registry"]

#: The frame of this code spans a module's call together with its hooks.
MODULE_CALL = nn.Module._call_impl.__code__
_SAVED = "_raw_saved_"
#: Older releases show a saved tensor only by unpacking it.
_HAS_RAW = hasattr(torch._C._autograd.SavedTensor, "data")
#: Lifts `unobserved` for function modes.
FunctionModesEnabled = torch._C._EnableTorchFunction
_FLAT_FORMULAS = {
    flop_registry[kernel].__wrapped__
    for kernel in (torch.ops.aten.convolution, torch.ops.aten.addmm, torch.ops.aten.bmm)
}
_top_saved_tensor_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
is_wrapped = _functorch.is_functorch_wrapped_tensor


class DispatchMode(TorchDispatchMode):
    """Sees the kernels that Python-level functions, TorchScript and extensions run."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # The default imports the compiler at the first operation, which takes seconds.
        return False

    def suspend(self) -> bool:
        """Leave the mode stack, if on top of it. Whether that happened."""
        if not torch._C._len_torch_dispatch_stack():
            return False
        top = torch._C._pop_torch_dispatch_stack(None)
        if top is not self:
            torch._C._push_on_torch_dispatch_stack(top)
        return top is self

    def resume(self) -> None:
        """Undo `suspend`."""
        torch._C._push_on_torch_dispatch_stack(self)


def unobserved() -> AbstractContextManager[None]:
    """Hides our own tensor work from tensor subclasses, function modes and `torch.func`."""
    if torch._C._are_functorch_transforms_active():
        return _unobserved_by_transforms()
    return torch._C.DisableTorchFunction()


@contextmanager
def _unobserved_by_transforms() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), torch._C._DisableFuncTorch():
        yield


def is_meta(tensor: Tensor) -> bool:
    """Whether `tensor` is on the meta device, asked without telling any function mode."""
    with torch._C.DisableTorchFunction():
        return tensor.is_meta


def unwrapped(tensor: Tensor) -> Tensor:
    """The tensor with storage inside the wrappers of `vmap`, `grad` and `jvp`."""
    while is_wrapped(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def is_in_custom_function() -> bool:
    """Whether the `forward` of an `autograd.Function` is running, whose `backward` is its own.

    That turns forward-mode gradients off as well, which `no_grad` does not.
    """
    return not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


def save_nothing(tensor: Tensor) -> None:
    """The hook of our own real runs. It says nothing of what the model would keep."""


def has_saved_tensor_hooks() -> bool:
    """Whether a checkpoint or the like decides what autograd keeps. Older releases do not tell."""
    hooks = _top_saved_tensor_hooks and _top_saved_tensor_hooks(True)
    return hooks is not None and hooks[0] is not save_nothing


def has_own_kernels(tensor: Tensor) -> bool:
    """Whether `tensor` is of a subclass that runs its kernels in Python, but is not ragged."""
    own = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return own and not tensor.is_nested


def in_transform() -> bool:
    """Whether a `torch.func` transform is running."""
    return _functorch.peek_interpreter_stack() is not None


def apply_formula(formula: Any, args: Any, kwargs: dict[str, Any], result: Any) -> int:
    """Call a formula of `flop_registry`, without its slow search for tensors if possible."""
    plain: Any = getattr(formula, "__wrapped__", None)
    if plain in _FLAT_FORMULAS and not kwargs:
        shapes = [arg.shape if isinstance(arg, Tensor) else arg for arg in args]
        return int(plain(*shapes, out_shape=result.shape))
    return int(formula(*args, **kwargs, out_val=result))


def stored_elements(tensor: Tensor) -> int:
    """How many values a sparse or nested tensor holds. A COO tensor may hold a position twice."""
    values = tensor._values() if tensor.layout is torch.sparse_coo else tensor.values()
    return values.numel()


def written_arguments(kernel: OpOverload) -> tuple[tuple[int, str, bool], ...]:
    """Position, name and whether it is an `out=`, of each argument that `kernel` writes."""
    return tuple(
        (index, argument.name, argument.is_out)
        for index, argument in enumerate(kernel._schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    )


def qualified_name(operator: Any) -> tuple[str, str]:
    """Namespace and name of a registered operator: ("aten", "add_")."""
    packet = getattr(operator, "overloadpacket", operator)
    namespace, _, name = packet._qualified_op_name.partition("::")
    return namespace, name


def schema_arguments(operator: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """The arguments of a registered operator by name, with their defaults. Others have none."""
    declared = operator._schema.arguments if isinstance(operator, OpOverload) else []
    defaults = {each.name: each.default_value for each in declared if each.has_default_value()}
    return defaults | dict(zip((each.name for each in declared), args, strict=False)) | dict(kwargs)


def exported_input_spec(module: nn.Module) -> Any:
    """How the module of an exported program nests its inputs, or None for any other module."""
    return getattr(module, "_in_spec", None) if hasattr(module, "range_constraints") else None


def example_size(size: Any) -> Any:
    """The number that a symbolic size had when it was exported."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


flattened, unflattened = _pytree.tree_leaves, _pytree.tree_unflatten


def own_parameters(module: nn.Module) -> Any:
    """The live mapping of the parameters that `module` holds itself; a value may be None."""
    return module._parameters


def own_buffers(module: nn.Module) -> Any:
    """The same for buffers."""
    return module._buffers


def own_modules(module: nn.Module) -> Any:
    """The same for children."""
    return module._modules


def version(tensor: Tensor) -> int:
    """How often `tensor` was written in place. Inference tensors do not count."""
    return 0 if tensor.is_inference() else tensor._version


def set_version(tensor: Tensor, count: int) -> None:
    """Reset the count, so that a backward pass that the caller has pending still runs."""
    reset: Any = torch._C._autograd._unsafe_set_version_counter
    try:
        reset((tensor,), (count,))
    except TypeError:  # Older releases take one tensor.
        reset(tensor, count)


def view_base(tensor: Tensor) -> Tensor:
    """The tensor of which this is a view, or itself."""
    return tensor if tensor._base is None else tensor._base


def next_sequence_number() -> int:
    """The number that the next autograd node of this thread will get."""
    return int(torch.autograd._get_sequence_nr())


def sequence_number(function: Any) -> int:
    """When an autograd node was made."""
    return int(function._sequence_nr())


def forward_results(function: Any) -> list[tuple[tuple[int, ...], torch.dtype] | None]:
    """Shape and dtype of each forward result of an autograd node, where it has them."""
    if not hasattr(function, "_input_metadata"):
        raise OldTorchError(
            f"Drawing the autograd graph needs PyTorch 2.5 or later, and {torch.__version__} is "
            "installed. Upgrade it, or use the default tracer."
        )
    results: list[tuple[tuple[int, ...], torch.dtype] | None] = []
    for metadata in function._input_metadata:
        try:
            results.append((tuple(metadata.shape), metadata.dtype))
        except RuntimeError:
            results.append(None)
    return results


def saved_tensors(function: Any) -> Iterator[tuple[str, list[Any]]]:
    """What an autograd node keeps, by name. Unpacking it would run a checkpoint's model again."""
    kind: type = type(function)
    for attribute in _saved_attributes(kind):
        try:
            raw = getattr(function, attribute if _HAS_RAW else _unpacked(attribute))
        except RuntimeError:  # A backward pass has freed them.
            continue
        slots = raw if isinstance(raw, tuple) else (raw,)
        yield attribute.removeprefix(_SAVED), [getattr(slot, "data", None) for slot in slots]


def _unpacked(attribute: str) -> str:
    return "saved_tensors" if attribute == f"{_SAVED}tensors" else attribute.removeprefix("_raw")


@cache
def _saved_attributes(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith(_SAVED)]


def import_compiler() -> None:
    """Load torch's compiler, which takes as long as torch, and which most libraries import."""
    import_module("torch._dynamo")


def compiler_off() -> AbstractContextManager[Any]:
    """Run what `torch.compile` has wrapped as plain Python. Only call it once that is imported."""
    if hasattr(torch.compiler, "set_stance"):
        return torch.compiler.set_stance("force_eager")
    return torch._dynamo.config.patch(disable=True)


@contextmanager
def distributions_unchecked() -> Iterator[None]:
    """Stop `torch.distributions` from checking arguments and samples, which reads their values."""
    kind = torch.distributions.Distribution
    plain_init: Any = kind.__init__

    def init(self: Any, *args: Any, validate_args: bool | None = None, **kwargs: Any) -> None:
        asked = validate_args or (len(args) > 2 and args[2])
        plain_init(self, *args[:2], validate_args=False if asked else None, **kwargs)

    with (
        patched(kind, "_validate_args", False),
        patched(kind, "_validate_sample", lambda self, value: None),
        patched(kind, "__init__", init),
    ):
        yield


@contextmanager
def function_modes_kept() -> Iterator[None]:
    """Remove any function mode that the block leaves active, as `set_default_device` does."""
    before = torch.overrides._get_current_function_mode_stack()
    device = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    try:
        yield
    finally:
        if getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None) is not device:
            torch.set_default_device(device and device.device)
        else:
            while torch._C._len_torch_function_stack() > len(before):
                torch._C._pop_torch_function_stack()
