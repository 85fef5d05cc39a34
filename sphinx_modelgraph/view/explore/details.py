"""The details behind a figure's boxes, as plain data.

A part does not know its own path. Whoever refers to it gives the path, starting from its own. So
the 126 equal layers of a language model are one part, with 126 references to it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct


class PartRef(NamedTuple):
    """An index into `FigureDetails.parts`, and a path as `path_from` gives it."""

    path: str
    part: int


class InputSource(NamedTuple):
    """What gives a block its input `name`: the module at `path`, or else `what` in that module.

    `path` is as `path_from` gives it. A "<" in it stands for the number before the block's own.
    """

    name: str
    what: str
    path: str


class PartDetails(Struct, frozen=True, omit_defaults=True):
    """Something that a reader can select: a box, a frame, or a module that has neither."""

    #: A "module" is one call of a module, and a "repeat" has `members`. Both go by their path.
    #: Any other part has the path of the module that it lies in.
    kind: Literal["module", "repeat", "input", "other"]
    title: str
    #: The key of its class or function.
    symbol: str = ""
    #: A few words beside the title: "3×3 /2".
    settings: str = ""
    #: As the module prints itself or the function was called: "Linear(in_features=8, ...)".
    call: str = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    parameters: int = 0
    frozen: int = 0
    flops: str = ""
    macs: str = ""
    backward_flops: str = ""
    #: The memory that it keeps for the backward pass, for the whole input.
    activations: str = ""
    #: What else its box says, and what is hidden in it, a line each.
    lines: tuple[str, ...] = ()
    #: "package/file.py:12", for an operation.
    source: str = ""
    #: The layers of a fused box, and any other modules that can be reached only here.
    layers: tuple[PartRef, ...] = ()
    members: tuple[PartRef, ...] = ()
    #: Index of the panel that shows its inside.
    inside: int | None = None
    #: What the model's code calls its results, and what it computes, as plain text.
    variables: tuple[str, ...] = ()
    equations: tuple[str, ...] = ()


class PanelDetails(Struct, frozen=True):
    """The parts of one panel. Paths start at the block that it shows, or else at the model."""

    #: The model or block as a whole, with what this panel hides.
    heading: PartRef
    boxes: tuple[PartRef, ...]
    frames: tuple[PartRef, ...] = ()
    #: Modules that ran here and are in no one box, each with the boxes that hold some of it.
    unboxed: tuple[tuple[PartRef, tuple[int, ...]], ...] = ()


class FigureDetails(Struct, frozen=True):
    """`panels` are in the Figure's order. A part refers only to parts before it."""

    parts: tuple[PartDetails, ...]
    panels: tuple[PanelDetails, ...]
    #: Whether FLOPs are those of one sample, and not of the whole input.
    is_per_sample: bool = False
    #: The sizes at which the costs hold: "B=2, T=16".
    sizes: str = ""
    #: The path, receptive field and stride of each module in which these differ from its parent's.
    #: They are not in the parts, as they grow from one block to the next, however equal those are.
    extents: tuple[tuple[str, str, str], ...] = ()
    #: Where the inputs of each block come from, as `input_origins` gives it.
    origins: tuple[tuple[str, tuple[InputSource, ...]], ...] = ()

    def names(self) -> set[str]:
        """What a link may name: the path of a module or a list of them, a title or a variable."""
        names: set[str] = set()
        for path, part in self.walk():
            steps = path.split(".")
            names.update(".".join(steps[: length + 1]) for length in range(len(steps)))
            names.update((part.title, *part.variables))
        return names - {""}

    def walk(self, panel: int = 0, outer: str = "") -> Iterator[tuple[str, PartDetails]]:
        """Every part that can be reached from a panel, with its whole path."""
        here = self.panels[panel]
        for ref in (*here.boxes, *here.frames, *(ref for ref, _ in here.unboxed)):
            yield from self._walk_part(ref, outer)

    def _walk_part(self, ref: PartRef, outer: str) -> Iterator[tuple[str, PartDetails]]:
        path, part = whole_path(ref.path, outer), self.parts[ref.part]
        yield path, part
        for inner in (*part.layers, *part.members):
            yield from self._walk_part(inner, path)
        if part.inside is not None:
            yield from self.walk(part.inside, path)


def path_from(path: str, outer: str) -> str:
    """`path` as seen from `outer`. Each leading dot goes up a level: from "a.b", ".c" is "a.c"."""
    if not outer:
        return path
    if path.startswith(outer) and path[len(outer) : len(outer) + 1] in ".":
        return path[len(outer) + 1 :]
    shared = common_path([path, outer])
    return "." * (len(_steps(outer)) - len(_steps(shared))) + path_from(path, shared)


def whole_path(path: str, outer: str) -> str:
    """The reverse of `path_from`."""
    rest, steps = path.lstrip("."), _steps(outer)
    return ".".join(steps[: len(steps) - (len(path) - len(rest))] + _steps(rest))


def common_path(paths: Iterable[str]) -> str:
    """The path of the innermost module that holds all of `paths`."""
    common, *others = set(paths) or {""}
    for path in others:
        while common and not f"{path}.".startswith(f"{common}."):
            common = common.rpartition(".")[0]
    return common


def _steps(path: str) -> list[str]:
    return path.split(".") if path else []


def typed_path(text: str) -> str:
    """The path for what may be typed as in Python: "self.layer3[2]" is "layer3.2"."""
    return re.sub(r"\[(\d+)\]", r".\1", text).removeprefix("self.")
