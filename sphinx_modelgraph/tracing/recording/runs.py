"""A model with its arguments, which is what a tracer is given."""

from dataclasses import dataclass
from itertools import islice
from types import GeneratorType
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.distributions import Distribution, TransformedDistribution

from sphinx_modelgraph.errors import RequestError, TraceError, suggest
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import (
    CallStack,
    ModuleCall,
    WrappedForward,
    named_arguments,
    named_leaves,
)
from sphinx_modelgraph.tracing.recording.containers import Leaf, leaves
from sphinx_modelgraph.tracing.recording.foreign import ForeignValue, foreign_values
from sphinx_modelgraph.tracing.recording.inventory import Inventory, type_name
from sphinx_modelgraph.tracing.recording.sources import SourceLine
from sphinx_modelgraph.tracing.running.execution import Executor

_MAX_YIELDED = 1000


class FxStep(NamedTuple):
    """The node of an fx program that is running, which no traceback tells."""

    name: str
    call: ModuleCall
    given: list[Leaf]
    lines: list[SourceLine]


@dataclass
class ModelRun:
    """A model and its arguments, ready to be run once."""

    inventory: Inventory
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    executor: Executor
    #: Paths of the tensors that modules keep as plain attributes, by `id`.
    attribute_names: dict[int, str]
    #: The tracer leaves these here, for the message if the run fails.
    stack: CallStack | None = None
    step: FxStep | None = None

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the model. A generator or a lazy distribution does its work only when asked."""
        model = self.inventory.model
        result = (getattr(model, self.method) if self.method else model)(*args, **kwargs)
        if _is_lazy_distribution(result):
            return {"sample": _sample_of(result)}
        if not isinstance(result, GeneratorType | map | zip):
            return result
        items = list(islice(result, _MAX_YIELDED + 1))
        if len(items) > _MAX_YIELDED:
            raise TraceError(
                f"{type_name(model)} yields more than {_MAX_YIELDED:,} results. "
                "Name a method that makes one of them in the option 'method'."
            )
        return items

    def inputs(self) -> list[Leaf]:
        """The tensors among the arguments. One that several objects hold is listed once."""
        function = signed_method(self.inventory.model, self.method)
        found = named_leaves(function, self.args, self.kwargs)
        seen = {id(leaf.tensor) for leaf in found if not leaf.internal}
        firsts = {id(leaf.tensor): leaf for leaf in reversed(found) if id(leaf.tensor) not in seen}
        return [leaf for leaf in found if not leaf.internal or firsts.get(id(leaf.tensor)) is leaf]

    def foreign_inputs(self) -> list[ForeignValue]:
        """The arrays, images and texts among the arguments."""
        function = signed_method(self.inventory.model, self.method)
        named = named_arguments(function, self.args, self.kwargs)
        return [item for name, value in named for item in foreign_values(value, name)]

    def owner_of(self, tensor: Tensor) -> str:
        """The path of the module that holds `tensor` or what it is a view of, if one does."""
        held = self.inventory.holdings.get(id(internals.view_base(tensor)))
        return held.module if held else ""


def _is_lazy_distribution(result: Any) -> bool:
    """Whether a result is a distribution that can draw samples, and that no layer has fed yet."""
    if not isinstance(result, Distribution):
        return False
    kind = type(result)
    is_plain = kind.__module__.startswith("torch.") and kind is not TransformedDistribution
    can_sample = kind.rsample is not Distribution.rsample or kind.sample is not Distribution.sample
    is_fed = any(leaf.tensor.requires_grad and not leaf.tensor.is_leaf for leaf in leaves(result))
    return can_sample and not (is_plain or is_fed)


def _sample_of(distribution: Distribution) -> Tensor:
    """A sample through which gradients flow, if the distribution has such."""
    is_own = "rsample" in vars(type(distribution))
    return distribution.rsample() if distribution.has_rsample or is_own else distribution.sample()


def unwrapped_model(model: nn.Module) -> nn.Module:
    """The module inside `DataParallel` and `torch.compile`, which pass their arguments on."""
    children = internals.own_modules(model)
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped_model(model.module)
    return unwrapped_model(children["_orig_mod"]) if "_orig_mod" in children else model


def signed_method(model: nn.Module, method: str) -> Any:
    """The function whose signature says what the model takes."""
    if not method:
        forward = unwrapped_model(model).forward
        return forward.__wrapped__ if isinstance(forward, WrappedForward) else forward
    if not callable(found := getattr(model, method, None)):
        own = [name for name in dir(model) if not (name[0] == "_" or hasattr(nn.Module, name))]
        hint = suggest(method, [*own, "forward"])
        raise RequestError(f"{type_name(model)} has no method {method!r}.{hint}")
    return found
