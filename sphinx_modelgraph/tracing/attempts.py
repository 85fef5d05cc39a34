"""One run of a built model under one tracer, which leaves the model as it was."""

import enum
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sphinx_modelgraph.errors import ModelGraphError
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import Inputs, TraceRequest
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.axes import AxisSizes, with_axes
from sphinx_modelgraph.tracing.axes.fixed import with_fixed_axes
from sphinx_modelgraph.tracing.protection.global_state import GlobalState
from sphinx_modelgraph.tracing.recording.calls import CallStack
from sphinx_modelgraph.tracing.recording.draft import GraphDraft, Topic
from sphinx_modelgraph.tracing.recording.exports import exports_visible
from sphinx_modelgraph.tracing.recording.failures import FailureSite, explain_run, failure_site
from sphinx_modelgraph.tracing.recording.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.recording.inventory import Inventory
from sphinx_modelgraph.tracing.recording.measurement import Measurement
from sphinx_modelgraph.tracing.recording.runs import ModelRun, signed_method
from sphinx_modelgraph.tracing.running.arguments import substituted, tensors_in
from sphinx_modelgraph.tracing.running.budget import OverBudget
from sphinx_modelgraph.tracing.running.devices import CPU, OnCpu
from sphinx_modelgraph.tracing.running.execution import MAX_REAL_SIZE, Executor, NeedsValues
from sphinx_modelgraph.tracing.running.saved_tensors import NeedsSavedTensors, saved_tensors_dropped
from sphinx_modelgraph.tracing.running.storages import is_freed
from sphinx_modelgraph.tracing.running.varying import varied_input
from sphinx_modelgraph.tracing.subjects.dummies import Arguments, Dummies, example_arguments
from sphinx_modelgraph.tracing.subjects.recipes import Subject
from sphinx_modelgraph.tracing.subjects.state import Snapshot, alias_of, generator_states, isolated
from sphinx_modelgraph.tracing.tracers.autograd import trace_autograd
from sphinx_modelgraph.tracing.tracers.eager import trace_eager
from sphinx_modelgraph.tracing.tracers.feeding import link_foreign_inputs, swap_argument
from sphinx_modelgraph.tracing.tracers.fx import trace_fx
from sphinx_modelgraph.tracing.tracers.sizes import measure_eager

_Recorded = TypeVar("_Recorded")
_Remark = tuple[Topic, str]
#: A tensor up to this size is not worth counting towards the memory limit.
_UNCOUNTED = 2**12
TRACERS: dict[str, Callable[[ModelRun], GraphDraft]] = {
    "eager": trace_eager,
    "fx": trace_fx,
    "autograd": trace_autograd,
}


class RunKind(enum.Enum):
    """Whether a run has real weights."""

    WEIGHTLESS = enum.auto()
    #: Weightless, with made-up choices wherever the model routes by its scores.
    IMPROVISED = enum.auto()
    CPU = enum.auto()


class RunFailed(Exception):
    """The model raised. The user's exception is the cause."""

    def __init__(self, message: str, certain: bool, site: FailureSite | None = None) -> None:
        super().__init__(message)
        #: A run with weights would fail in the same way.
        self.certain = certain
        #: Where the run stopped. It is None if the model could not even be built.
        self.site = site


@dataclass(frozen=True)
class Attempt:
    """A built model and how to run it. Only the sizes of the named axes are left open."""

    subject: Subject
    inventory: Inventory
    request: TraceRequest
    inputs: Inputs | None
    way: RunKind
    state: GlobalState
    #: Knows which of the tensors that the constructor made have no valid data, and has the budget.
    builder: Executor
    gradients: bool = True
    #: Let autograd keep the activations of a real run.
    saves_tensors: bool = False
    #: The value of integer dummy inputs.
    index: int = 1
    #: Change the dummy inputs a little, and the masks that select items.
    vary_inputs: bool = False
    vary_masks: bool = False
    #: The key of an argument that is no tensor, and the value to use in its place.
    swapped: tuple[str, Any] | None = None

    def trace(self, sizes: AxisSizes) -> Graph:
        """The graph with its axes labelled."""
        try:
            return self._trace(sizes)
        except NeedsSavedTensors:
            return replace(self, saves_tensors=True)._trace(sizes)

    def _trace(self, sizes: AxisSizes) -> Graph:
        with self._recorded(TRACERS[self.request.tracer], sizes) as (draft, inventory, remarks):
            for topic, place in remarks:
                draft.remark(topic, place)
            draft.describe(inventory)
        link_foreign_inputs(draft, partial(self._draft_with, sizes))
        device = "cpu" if self.way is RunKind.CPU else "meta"
        graph = draft.finish(mode=self.request.mode, method=self.request.method, device=device)
        if sizes and self.inputs is not None:
            graph = with_axes(graph, sizes, partial(self._probe, draft.has_data_sizes))
            if fixed := sizes.keys() & dict(self.request.values or ()).keys():
                graph = with_fixed_axes(graph, self.inputs, fixed)
        return graph

    def _draft_with(self, sizes: AxisSizes, key: str, value: Any) -> GraphDraft | None:
        """A run with `value` for the foreign argument `key`, or None if the model refuses it."""
        try:
            with replace(self, swapped=(key, value))._recorded(trace_eager, sizes) as (draft, _, _):
                return draft
        except (RunFailed, NeedsValues, OverBudget, ModelGraphError):
            return None

    def measure(self, sizes: AxisSizes) -> Measurement:
        """Only the shapes of a run. Raises RunFailed or NeedsValues, as `trace` does."""
        if self.request.tracer == "eager":
            return self.observe(measure_eager, sizes)
        with self._recorded(TRACERS[self.request.tracer], sizes) as (draft, _, _):
            measurement = Measurement()
            measurement.add_graph(draft.nodes, draft.edges)
            return measurement

    def observe(self, record: Callable[[ModelRun], _Recorded], sizes: AxisSizes) -> _Recorded:
        """What `record` makes of a run. Raises RunFailed or NeedsValues, as `trace` does."""
        try:
            with self._recorded(record, sizes) as (recorded, _, _):
                return recorded
        except NeedsSavedTensors:
            return replace(self, saves_tensors=True).observe(record, sizes)

    def _probe(self, vary: bool, sizes: AxisSizes) -> Measurement | None:
        """The shapes at other sizes, or None if the model refuses those.

        With `vary`, the values differ as well, as far as the model accepts that.
        """
        variations = [(True, True), (True, False), (False, True)] if vary else []
        for inputs, masks in [*variations, (False, False)]:
            with suppress(RunFailed, NeedsValues, OverBudget, ModelGraphError):
                return replace(self, vary_inputs=inputs, vary_masks=masks).measure(sizes)
        return None

    @contextmanager
    def _recorded(
        self, record: Callable[[ModelRun], _Recorded], sizes: AxisSizes
    ) -> Iterator[tuple[_Recorded, Inventory, list[_Remark]]]:
        """What `record` returns, the model after the run, and what may have steered the run."""
        model = self.subject.model
        snapshot = Snapshot(self.inventory.modules, self.subject.arguments)
        with (
            isolated(),
            torch.inference_mode(False),
            torch.set_grad_enabled(self.gradients),
            self.state.running([*self.inventory.classes(), *snapshot.code]),
        ):
            torch.set_autocast_enabled("cpu", False)
            # Fused encoder layers would hide their parts, and look at the mask's values first.
            torch.backends.mha.set_fastpath_enabled(False)
            self.builder.budget.excess = None
            try:
                executor = Executor(
                    weightless=self.way is not RunKind.CPU,
                    improvise=self.way is RunKind.IMPROVISED,
                    keep_history=self.request.tracer == "autograd",
                    budget=self.builder.budget,
                    backups=self.state.backups,
                    vary_masks=self.vary_masks,
                )
                inventory = self._prepared(snapshot, executor)
                lazy = any(is_lazy(held.tensor) for held in inventory.holdings.values())
                # The first run of a model that makes its weights on the way shows them being made.
                generators = generator_states()
                recorded: Any = self._run(
                    measure_eager if lazy else record, inventory, executor, snapshot, sizes
                )
                after = Inventory(model)
                if (
                    lazy
                    or after.modules.keys() != inventory.modules.keys()
                    or (len(after.parameters()) != len(inventory.parameters()))
                ):
                    self._withhold(after, executor)
                    recorded = self._run(record, after, executor, snapshot, sizes)
                    after = Inventory(model)
                states = generator_states()
                drew = [
                    name for name in states if generators.get(name, states[name]) != states[name]
                ]
                chances: list[_Remark] = [("chance", name) for name in drew]
                guarded: list[_Remark] = [("guarded", f"{name}()") for name in executor.guarded]
                yield recorded, after, chances + guarded
            finally:
                snapshot.restore()

    def _prepared(self, snapshot: Snapshot, executor: Executor) -> Inventory:
        """Set the mode, and put the caller's data out of the run's reach."""
        inventory, cpu = self.inventory, self.way is RunKind.CPU
        tensors = snapshot.tensors
        if replacements := _replace_unusable(inventory, cpu):
            inventory, tensors = Inventory(self.subject.model), tensors + replacements
        withheld = self._withhold(inventory, executor)
        copied, room, budget = [], 0, executor.budget
        for tensor in tensors:
            if id(tensor) in withheld or tensor.is_meta or is_lazy(tensor):
                continue
            size = tensor.numel() * tensor.element_size()
            if cpu and isinstance(tensor, nn.Parameter) and budget.holds(tensor):
                # Our own build made it, and a copy of each weight would double the memory.
                executor.backups.watch([tensor])
            elif cpu or (
                self._has_data(tensor) and (size <= _UNCOUNTED or budget.affords(room + size))
            ):
                copied.append(tensor)
                room += size
            else:
                executor.discard(tensor)
        if cpu:
            budget.require(room, "a copy of its weights and buffers")
        snapshot.protect([tensor for tensor in tensors if not tensor.is_meta], copied)
        budget.hold(tensor for tensor in copied if tensor.numel() > _UNCOUNTED)
        # `train` may write weights, as it does to merge an adapter, so the executor runs it.
        interceptor = Interceptor(executor, Observer(), CallStack({"": inventory.model}))
        # An exported program refuses: its mode was fixed when it was made.
        with suppress(NotImplementedError):
            interceptor.call(inventory.model.train, (self.request.mode == "train",), {})
        return inventory

    def _has_data(self, tensor: Tensor) -> bool:
        """Whether a weightless run may use the values of a tensor that is no weight."""
        return not (
            tensor.numel() > MAX_REAL_SIZE or self.builder.is_hollow(tensor) or is_freed(tensor)
        )

    def _withhold(self, inventory: Inventory, executor: Executor) -> set[int]:
        """Make the parameters hollow, but for single numbers, which code likes to read."""
        if not executor.weightless:
            return set()
        weights = [p for p in inventory.parameters() if not is_lazy(p) and p.numel() > 1]
        for weight in weights:
            executor.discard(weight)
        return set(map(id, weights))

    def _run(
        self,
        record: Callable[[ModelRun], _Recorded],
        inventory: Inventory,
        executor: Executor,
        snapshot: Snapshot,
        sizes: dict[str, int],
    ) -> _Recorded:
        args, kwargs = self._arguments(inventory, executor, sizes)
        run = ModelRun(inventory, self.request.method, args, kwargs, executor, snapshot.names)
        if self.swapped is not None:
            swap_argument(run, snapshot, *self.swapped)
        homes = {kind.__module__ for kind in inventory.classes()} | self.state.module_names()
        saves = executor.weightless or self.saves_tensors or self.request.tracer == "autograd"
        try:
            with exports_visible(homes), nullcontext() if saves else saved_tensors_dropped():
                recorded = record(run)
            if executor.budget.excess is not None:
                raise executor.budget.excess
            return recorded
        except (ModelGraphError, KeyboardInterrupt, NeedsValues, OverBudget, NeedsSavedTensors):
            raise
        except BaseException as error:
            if executor.budget.excess is not None:
                raise executor.budget.excess from None
            certain = error is executor.certain_error or not isinstance(error, Exception)
            message = explain_run(error, run, self.inputs)
            raise RunFailed(message, certain, failure_site(error, run)) from error

    def _arguments(self, inventory: Inventory, executor: Executor, sizes: Any) -> Arguments:
        model, method = self.subject.model, self.request.method
        function = signed_method(model, method)
        if self.inputs is not None:
            limit = None if executor.weightless else executor.budget.limit
            dummies = Dummies(sizes, inventory.float_dtype(), limit, self.index)
            made = dummies.make(self.inputs, function)
            executor.budget.hold(tensors_in(list(made)))
            return substituted(made, varied_input) if self.vary_inputs else made
        with OnCpu():
            arguments = self.subject.arguments or example_arguments(model, method)
        # One tensor given twice is two inputs.
        seen: set[int] = set()

        def separate(tensor: Tensor) -> Tensor:
            if tensor.is_meta and not executor.weightless:
                return _made_up(tensor)
            plain = not (id(tensor) in seen or tensor.is_inference() or tensor.grad_fn)
            seen.add(id(tensor))
            if plain and id(tensor) not in inventory.holdings:
                return tensor
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)

        return substituted(arguments, separate)


def _replace_unusable(inventory: Inventory, needs_data: bool) -> list[Tensor]:
    """Swap in new weights for lazy and inference ones, and for meta ones where data is needed."""
    replacements: dict[int, Tensor] = {}
    for key, held in inventory.holdings.items():
        tensor, kind = held.tensor, held.kind
        if is_lazy(tensor):
            lazy: Any = type(tensor)
            replacements[key] = lazy(tensor.requires_grad, CPU, tensor.dtype)
        elif (needs_data and tensor.is_meta) or tensor.is_inference():
            data = _made_up(tensor) if needs_data and tensor.is_meta else alias_of(tensor)
            replacements[key] = (
                nn.Parameter(data, tensor.requires_grad) if kind == "parameter" else data
            )
    for module in inventory.modules.values() if replacements else ():
        for tensors in (internals.own_parameters(module), internals.own_buffers(module)):
            for name, tensor in list(tensors.items()):
                if id(tensor) in replacements:
                    tensors[name] = replacements[id(tensor)]
    return list(replacements.values())


def _made_up(tensor: Tensor) -> Tensor:
    """Values for a tensor that came without any."""
    data = torch.zeros_like(tensor, device=CPU)
    return data.uniform_(0, 0.1) if data.is_floating_point() else data
