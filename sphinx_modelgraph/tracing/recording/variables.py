"""The variables in which a model's code keeps its results.

Between operations, the locals of the model's frames are searched for tensors that the run has made.
That needs no source file and no bytecode, so `a, b = f(x), g(x)`, a loop's variable and a result
that comes back through helpers are all found in the same way, on every version of Python.
"""

import weakref
from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import FrameType

from msgspec import Struct
from torch import Tensor, nn

from sphinx_modelgraph.graph import Port
from sphinx_modelgraph.tracing.recording.sources import code_of, identity

#: A node, and the number of one of its results.
_Producer = tuple[str, int]


class _Made(Struct, eq=False):
    """One result of the run. Its tensor may be gone, and its identity be another object's."""

    tensor: "weakref.ref[Tensor]"
    producer: _Producer


class Results:
    """The results of one run, by the identity of their tensors, which it does not keep alive."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self.by_identity: dict[int, _Made] = {}
        classes = {base for kind in set(map(type, modules)) for base in kind.__mro__}
        #: The packages that define the model. The variables of others, such as einops, are not
        #: the author's.
        self.authors = {str(kind.__module__).partition(".")[0] for kind in classes} - {""}

    def add(self, tensor: Tensor, producer: _Producer) -> None:
        """Note that a node made `tensor`, or changed it in place."""
        self.by_identity[identity(tensor)] = _Made(weakref.ref(tensor), producer)


class Variables:
    """Finds the names that one call of a module gives to results."""

    def __init__(self, results: Results) -> None:
        self._find = results.by_identity.get
        #: The frames that were running at the last look, innermost first.
        self._frames: Sequence[FrameType] = ()
        #: The line and the instruction at which the innermost one was.
        self._place = (0, 0)
        self._seen: dict[FrameType, set[_Made | None]] = {}
        #: For each result, its name and how many frames deep that was given.
        self._names: dict[_Producer, tuple[str, int]] = {}

    def look(self, frames: Sequence[FrameType]) -> None:
        """Search the author's `frames`, innermost first, and those that have returned since."""
        before = self._place
        now = (code_of(frames[0]).line_at(frames[0]), frames[0].f_lasti) if frames else (0, 0)
        self._place = now
        if frames == self._frames:
            if before[0] == now[0] and before[1] < now[1]:
                return  # The same statement is still running, so nothing has been assigned.
        else:
            for number, frame in enumerate(self._frames):
                if frame not in frames:
                    self._search(frame, len(self._frames) - number)
                    del self._seen[frame]
            for number in range(len(frames) - 1, 0, -1):
                # A frame that still waits for the same call has no new variables.
                if frames[number - 1] not in self._frames:
                    self._search(frames[number], len(frames) - number)
            self._frames = frames
        if frames:
            self._search(frames[0], len(frames))

    def close(self, inputs: Iterable[Port]) -> list[Port]:
        """The names, once the call has returned, without those that its `inputs` have anyway."""
        self.look(())
        for port in inputs:
            self._names.pop((port.node, port.output), None)
        return [Port(name, *producer) for producer, (name, _) in self._names.items()]

    def _search(self, frame: FrameType, depth: int) -> None:
        variables = frame.f_locals
        seen = self._seen.get(frame) or self._seen.setdefault(frame, {None})
        # This runs for every operation, so no loop in Python goes over all the variables.
        found = [*map(self._find, map(identity, variables.values()))]
        if seen.issuperset(found):
            return
        items = [*variables.items()]
        for at in sorted(map(found.index, set(found) - seen)):
            made, (name, value) = found[at], items[at]
            if made and made.tensor() is value and _is_name(name):
                # A caller's name outranks a helper's, and its first name a later one.
                _, known_depth = self._names.get(made.producer, ("", depth + 1))
                if depth < known_depth or depth == known_depth > 1:
                    self._names[made.producer] = (name, depth)
        seen.update(found)


@lru_cache(maxsize=1024)
def _is_name(name: object) -> bool:
    """Whether an author wrote `name` to mean something. `_` and Python's own ".0" are no names."""
    return isinstance(name, str) and name.isidentifier() and bool(name.strip("_"))
