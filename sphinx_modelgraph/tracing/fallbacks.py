"""Building and tracing one model: without weights first, then with them if it needs them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice, product

from sphinx_modelgraph.errors import ModelGraphError, TraceError
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import Inputs, TraceRequest, format_bytes
from sphinx_modelgraph.tracing.attempts import Attempt, RunFailed, RunKind
from sphinx_modelgraph.tracing.recording.failures import explain, user_line
from sphinx_modelgraph.tracing.recording.inventory import Inventory
from sphinx_modelgraph.tracing.running.execution import NeedsValues
from sphinx_modelgraph.tracing.subjects.building import Build, TooLarge
from sphinx_modelgraph.tracing.subjects.recipes import Recipe
from sphinx_modelgraph.tracing.subjects.state import cycles_collected, isolated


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

    def build(self) -> Attempt:
        """The model, with weights only if it cannot be built without. The next trace uses it."""
        with self.errors_explained():
            self._first = self._first or self._built_any_way()
        return self._first

    def forget(self) -> None:
        """Drop the model that `build` made."""
        self._first = None

    def trace(self, inputs: Inputs | None, sizes: Mapping[str, int]) -> Graph:
        """Trace on `inputs`, whose axes take `sizes`, or else on the model's own example."""
        self.build()
        self._inputs, self._sizes = inputs, inputs.axis_sizes(sizes) if inputs else {}
        with self.errors_explained():
            return self._by_any_way()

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
            return self._built(RunKind.WEIGHTLESS)
        except RunFailed as failure:
            if failure.certain or not self._fits():
                raise
            setback: BaseException = failure
        except NeedsValues as need:
            setback = need
        if self._fits():
            with suppress(TooLarge), cycles_collected(True):
                return self._built(RunKind.CPU)
        raise self._refusal(setback)

    def _by_any_way(self) -> Graph:
        attempt, self._first = self._first, None
        assert attempt is not None
        if attempt.way is RunKind.CPU:
            with cycles_collected(True):
                return self._traced(attempt)
        try:
            # Autograd's nodes differ by device, and users know those of the CPU.
            if self._request.tracer != "autograd" or not self._fits():
                return self._traced(attempt)
            setback: BaseException = NeedsValues("the autograd tracer runs on the CPU")
        except RunFailed as failure:
            if failure.certain or not self._fits():
                raise
            setback = failure
        except NeedsValues as need:
            setback = need
        if self._fits():
            del attempt
            with suppress(TooLarge), cycles_collected(True):
                return self._traced(self._built(RunKind.CPU))
        else:
            try:
                return self._traced(replace(attempt, way=RunKind.IMPROVISED))
            except NeedsValues as need:
                setback = need
        raise self._refusal(setback)

    def _fits(self) -> bool:
        return self._size <= self._max_memory

    def _refusal(self, setback: BaseException) -> TraceError:
        reason = str(setback) if isinstance(setback, NeedsValues) else "it fails without them"
        return TraceError(
            f"{self._recipe.label} can only be traced with real weights, because {reason}. They "
            f"would take at least {format_bytes(self._size)}, and the memory limit is "
            f"{format_bytes(self._max_memory)}. Raise the limit (modelgraph_max_memory, or "
            "--max-memory), or build a smaller model, from a config and not from a checkpoint."
            + user_line(setback.__cause__ or setback)
        )

    def _built(self, way: RunKind) -> Attempt:
        build = Build(way is not RunKind.CPU, self._max_memory)
        try:
            with isolated():
                subject = build.run(self._recipe.make)
        except (ModelGraphError, KeyboardInterrupt, NeedsValues, TooLarge):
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
        request, limit = self._request, self._max_memory
        return Attempt(subject, inventory, request, None, way, limit, build.executor)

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
