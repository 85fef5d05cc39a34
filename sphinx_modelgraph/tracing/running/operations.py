"""What a function that torch hands to a mode is called, and how to treat it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct
from torch import Tensor

from sphinx_modelgraph.tracing import internals


class Role:
    """How an operation relates to the data of its operands.

    It is no Enum, whose members are slow to look up: every operation is tested for a dozen roles.
    """

    COMPUTE = "compute"
    #: Reads or sets facts about a tensor, never its data.
    QUERY = "query"
    #: Asks where a tensor lives.
    PLACE = "place"
    #: Returns its first operand's memory, seen another way.
    VIEW = "view"
    #: A view where strides allow it, else a copy.
    RESHAPE = "reshape"
    #: Makes a tensor from sizes alone.
    FACTORY = "factory"
    #: Makes a tensor from Python or NumPy data.
    IMPORT = "import"
    #: Hands data to code outside torch.
    EXPORT = "export"
    #: Makes its first operand stand for the memory of its second.
    REBIND = "rebind"
    #: Runs a backward pass.
    GRADIENT = "gradient"


_NAMES = {
    Role.QUERY: """size dim ndimension numel nelement len stride storage_offset element_size
        is_contiguous is_floating_point is_complex is_signed is_inference is_conj is_neg is_shared
        is_pinned is_same_size is_set_to is_coalesced sparse_dim dense_dim dim_order get_device
        has_names result_type requires_grad_ retain_grad register_hook detach_ share_memory_
        register_post_accumulate_grad_hook record_stream repr format hash dir setstate _is_view
        dlpack_device _has_compatible_shallow_copy_type
        _set_grad_enabled device _record_function_enter_new _record_function_exit""",
    Role.VIEW: """view permute transpose t unsqueeze squeeze expand unflatten movedim moveaxis
        swapaxes swapdims as_strided detach alias view_as_real view_as_complex conj real imag
        diagonal unbind chunk""",
    Role.RESHAPE: "reshape flatten contiguous ravel",
    Role.FACTORY: """empty empty_strided zeros ones full rand randn randint randperm eye arange
        linspace logspace normal tril_indices triu_indices""",
    Role.IMPORT: "tensor as_tensor asarray from_numpy frombuffer scalar_tensor lift_fresh",
    Role.EXPORT: """item tolist numpy array dlpack to_dlpack data_ptr reduce_ex untyped_storage
        storage to_bool to_int to_float to_complex to_index is_nonzero equal allclose contains
        _local_scalar_dense""",
    Role.REBIND: "set_",
    Role.GRADIENT: "grad backward",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_ATTRIBUTE_ROLES = {
    **dict.fromkeys(("T", "mT", "H", "mH", "data", "real", "imag"), Role.VIEW),
    **dict.fromkeys(("device", "is_meta", "is_cpu"), Role.PLACE),
}
_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "div", "pow", "matmul", "lshift", "rshift")},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
}
_DUNDERS = {
    **_OPERATORS,
    **{f"r{dunder}": name for dunder, name in _OPERATORS.items()},
    **{f"i{dunder}": f"{name}_" for dunder, name in _OPERATORS.items()},
    # Apart from the casts `.float()`, `.int()` and `.bool()`.
    **{name: f"to_{name}" for name in ("bool", "int", "float", "complex", "index")},
    "nonzero": "to_bool",
    "long": "to_int",
    "invert": "bitwise_not",
}
_REFLECTED = frozenset(
    {"rsub", "__rsub__", "__rdiv__", "__rtruediv__", "__rfloordiv__", "__rmod__", "__rpow__"}
    | {"__rmatmul__"}
)


class Operation(Struct, frozen=True):
    """A function with its plain name: "add" for `__radd__`."""

    function: Callable[..., Any]
    name: str
    role: str
    form: Literal["function", "method", "attribute"]
    #: Its name says that it writes its first operand.
    in_place: bool = False
    #: Its first argument is the right operand, as in `__rsub__`.
    reflected: bool = False

    @property
    def imports(self) -> bool:
        """Whether it makes a tensor from the data among its arguments."""
        return self.role == Role.IMPORT or self.name in ("new_tensor", "new")


@lru_cache(maxsize=4096)
def operation(function: Any) -> Operation:
    """Describe `function`."""
    if isinstance(function, internals.OpOverload | internals.OpOverloadPacket):
        namespace, name = internals.qualified_name(function)
        role = _ROLES.get(name, Role.COMPUTE) if namespace in ("aten", "profiler") else Role.COMPUTE
        return Operation(function, name, role, "function", name.endswith("_"), name == "rsub")
    name = getattr(function, "__name__", type(function).__name__)
    if name in ("__get__", "__set__", "__delete__"):
        return _attribute(function, name)
    is_method = getattr(function, "__qualname__", "").startswith(("Tensor", "_TensorBase"))
    form: Any = "method" if is_method or getattr(Tensor, name, None) is function else "function"
    reflected = name in _REFLECTED
    name = plain_name(name)
    in_place = name.endswith("_") or name == "setitem"
    return Operation(function, name, _ROLES.get(name, Role.COMPUTE), form, in_place, reflected)


def plain_name(name: str) -> str:
    """`name` without dunders or reflection."""
    if name.startswith("__") and name.endswith("__"):
        return _DUNDERS.get(name[2:-2], name[2:-2])
    return name


def _attribute(accessor: Any, access: str) -> Operation:
    descriptor = accessor.__self__
    name = getattr(descriptor, "__name__", None) or descriptor.fget.__name__
    if access == "__get__":
        role = _ATTRIBUTE_ROLES.get(name, Role.QUERY)
    else:
        role = Role.REBIND if name == "data" else Role.QUERY
    return Operation(accessor, name, role, "attribute")
