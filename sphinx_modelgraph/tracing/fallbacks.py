"""Building and tracing one model: without weights first, then with them if it needs them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import islice, product

from sphinx_modelgraph.errors import ModelGraphError, TraceError
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import Inputs, TraceRequest, format_bytes
from sphinx_modelgraph.tracing.attempts import Attempt, RunFailed, RunKind
from sphinx_modelgraph.tracing.recording.failures import explain, user_line
from sphinx_modelgraph.tracing.recording.inventory import Inventory
from sphinx_modelgraph.tracing.running.budget import Budget, OverBudget
from sphinx_modelgraph.tracing.running.execution import NeedsValues
from sphinx_modelgraph.tracing.subjects.building import Build
from sphinx_modelgraph.tracing.subjects.recipes import Recipe, Subject
from sphinx_modelgraph.tracing.subjects.state import cycles_collected, isolated

#: Autograd's nodes differ by device, and users know those of the CPU. So that tracer runs there,
#: unless weights and activations would take more bytes than this.
_MAX_AUTOGRAD_ON_CPU = 5 * 10**8


class FallbackTracer:
    """Traces the model of one recipe, on as many inputs as it is asked to."""

    def __init__(self, recipe: Recipe, request: TraceRequest, max_memory: int) -> None:
        self._recipe, self._request, self._max_memory = recipe, request, max_memory
        self._inputs: Inputs | None = None
        self._sizes: dict[str, int] = {}
        #: Bytes of weights, as far as they are known.
        self._size = 0
        #: The model as `build` left it, until a trace takes it.
        self._first: Attempt | None = None
        #: Entered around each call of the constructor.
        self.while_building: Callable[[], AbstractContextManager[object]] = nullcontext

    def build(self) -> Attempt:
        """The model, with weights only if it cannot be built without. The next trace uses it."""
        with self.errors_explained():
            self._first = self._first or self._built_any_way()
        return self._first

    def forget(self) -> None:
        """Drop the model that `build` made, and the way in which it was made."""
        self._first, self.while_building = None, nullcontext

    def trace(self, inputs: Inputs | None, sizes: Mapping[str, int]) -> Graph:
        """Trace on `inputs`, whose axes take `sizes`, or else on the model's own example."""
        self.build()
        self._inputs, self._sizes = inputs, inputs.axis_sizes(sizes) if inputs else {}
        try:
            with self.errors_explained():
                return self._by_any_way()
        finally:
            self.forget()

    @contextmanager
    def errors_explained(self) -> Iterator[None]:
        """Turn whatever the user's code raises into a TraceError."""
        try:
            yield
        except RunFailed as failure:
            raise TraceError(str(failure)) from failure.__cause__
        except (ModelGraphError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise TraceError(f"Cannot trace {self._recipe.label}: {explain(error)}") from error

    def _built_any_way(self) -> Attempt:
        try:
            return self._built(RunKind.WEIGHTLESS, self._max_memory)
        except RunFailed as failure:
            if failure.certain or not self._fits():
                raise
            setback: BaseException = failure
        except NeedsValues as need:
            setback = need
        try:
            return self._built_on_cpu(self._max_memory)
        except OverBudget as excess:
            raise self._refusal(setback, str(excess)) from None

    def _by_any_way(self) -> Graph:
        if self._request.tracer == "autograd" and self.build().way is not RunKind.CPU:
            with suppress(OverBudget):
                return self._traced_on_cpu(min(self._max_memory, _MAX_AUTOGRAD_ON_CPU))
        setback: BaseException = NeedsValues("it cannot be built without them")
        try:
            if self.build().way is not RunKind.CPU:
                return self._traced(self.build())
        except RunFailed as failure:
            if failure.certain or not self._fits():
                raise
            setback = failure
        except NeedsValues as need:
            setback = need
        try:
            return self._traced_on_cpu(self._max_memory)
        except OverBudget as error:
            excess = str(error)
        if isinstance(setback, NeedsValues):
            try:
                attempt = self._first or self._built(RunKind.WEIGHTLESS, self._max_memory)
                if attempt.way is not RunKind.CPU:
                    return self._traced(replace(attempt, way=RunKind.IMPROVISED))
            except NeedsValues as need:
                setback = need
        raise self._refusal(setback, excess)

    def _traced_on_cpu(self, limit: int) -> Graph:
        if self._first is None or self._first.way is not RunKind.CPU:
            self._first = self._built_on_cpu(limit)
        attempt, self._first = self._first, None
        with cycles_collected(True):
            return self._traced(attempt)

    def _built_on_cpu(self, limit: int) -> Attempt:
        if self._size > limit:
            raise OverBudget(f"They would take at least {format_bytes(self._size)}")
        self.forget()
        with cycles_collected(True):
            return self._built(RunKind.CPU, limit)

    def _fits(self) -> bool:
        return self._size <= self._max_memory

    def _refusal(self, setback: BaseException, excess: str) -> TraceError:
        reason = str(setback) if isinstance(setback, NeedsValues) else "it fails without them"
        return TraceError(
            f"{self._recipe.label} can only be traced with real weights, because {reason}. "
            f"{excess}, and the memory limit is {format_bytes(self._max_memory)}. Raise the limit "
            "(modelgraph_max_memory, or --max-memory), give a smaller input, or build a smaller "
            "model, from a config and not from a checkpoint."
            + user_line(setback.__cause__ or setback)
        )

    def _built(self, way: RunKind, limit: int) -> Attempt:
        build = Build(way is not RunKind.CPU, Budget(limit), self._recipe.state)
        try:
            with isolated():
                subject = build.run(self._make, self._recipe.code())
        except (ModelGraphError, KeyboardInterrupt, NeedsValues, OverBudget):
            raise
        except BaseException as error:
            if build.executor.refusal is not None:
                raise build.executor.refusal from None
            message = f"Building {self._recipe.label} failed: {explain(error)}"
            raise RunFailed(message, certain=not isinstance(error, Exception)) from error
        finally:
            self._size = max(self._size, build.size)
        inventory = Inventory(subject.model)
        self._size = inventory.size()
        request, state = self._request, self._recipe.state
        return Attempt(subject, inventory, request, None, way, state, build.executor)

    def _make(self) -> Subject:
        with self.while_building():
            return self._recipe.make()

    def _traced(self, attempt: Attempt) -> Graph:
        attempt = replace(attempt, inputs=self._inputs)
        try:
            return attempt.trace(self._sizes)
        except RunFailed:
            for other in _gentler(attempt):
                with suppress(RunFailed):
                    return other.trace(self._sizes)
            raise


def _gentler(attempt: Attempt) -> Iterator[Attempt]:
    """The same attempt without each choice of ours that could have made it fail, then without both.

    Gradients are on only for our sake, and an integer dummy of 1 may be past the end of a table.
    """
    specs = attempt.inputs.tensors() if attempt.inputs else []
    has_indices = any("int" in spec.dtype and spec.bounds is None for spec in specs)
    indices = (1, 0) if has_indices else (1,)
    gradients = (True,) if attempt.request.tracer == "autograd" else (True, False)
    for index, has_gradients in islice(product(indices, gradients), 1, None):
        yield replace(attempt, index=index, gradients=has_gradients)
