"""The tensors worth a slab, each with the layers that made it and the slabs that fed those."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.program.steps import Reduce
from sphinx_modelgraph.view.figure import Name
from sphinx_modelgraph.view.maps.sizes import MapSize, size_of
from sphinx_modelgraph.view.maps.steps import MapStep, StepFinder
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import wire
from sphinx_modelgraph.view.wording.settings import settings_of
from sphinx_modelgraph.view.wording.titles import title_of

# A block has the colour of the first of these that it holds.
_FAMILIES = ("experts", "attention", "recurrent", "conv", "linear", "embedding", "resample")
# Of a layer's settings, the kernel and the stride. Its other sizes are those of the slabs.
_KERNEL = re.compile(r"(kernel \d+|\d+(×\d+)+)( /\S+?(?=,|\s|$))?")


@dataclass(eq=False)
class Slab:
    """One tensor. The norms and activations that follow its layer belong to it."""

    size: MapSize
    family: str
    title: tuple[Name, ...]
    settings: str = ""
    path: str = ""
    #: Its operations, or the node of an input.
    ops: list[int] = field(default_factory=list)
    sources: list["Slab"] = field(default_factory=list)
    is_block: bool = False
    #: The model returns it.
    is_result: bool = False
    #: An author's edits.
    label: str = ""
    note: str = ""
    is_highlighted: bool = False
    group: Scope | None = None


def slabs_of(finder: StepFinder, steps: Sequence[MapStep]) -> list[Slab]:
    """The slabs in running order. Flow passes straight through a step that gets none."""
    return _SlabMaker(finder, steps).slabs


class _SlabMaker:
    def __init__(self, finder: StepFinder, steps: Sequence[MapStep]) -> None:
        self._finder, self._context, self._flow = finder, finder.context, finder.flow
        outline, content = self._context.outline, self._context.plumbing.content
        self.slabs: list[Slab] = []
        self._noted: set[Scope] = set()
        pills, outputs = outline.border(outline.root)
        inputs = [Item("input", [], [], [o]) for pill in pills for o in pill.results]
        inputs.sort(key=lambda item: self._flow.users[item.results[0][0]][:1])
        level = wire(self._flow, [*inputs, *(s.item for s in steps), *outputs], outline.root.ops)
        #: The items whose results reach a layer with weights. All, if there is no such layer.
        self._leads = set(filter(finder.layers, level.inner)) or set(level.inner)
        for item in reversed(level.inner):
            self._leads.update(level.sources[item] if item in self._leads else ())
        # For each item, the slabs that its result comes from.
        origins = {
            i: self._input(i.results[0]) for i in inputs if content[i.results[0][0]] > Content.MASK
        }
        for step in steps:
            feeding = (slab for item in level.sources[step.item] for slab in origins.get(item, ()))
            origins[step.item] = self._add(step, list(dict.fromkeys(feeding)))
        for item in (item for pill in outputs if pill.ops for item in level.sources[pill]):
            for slab in origins.get(item, ()):
                slab.is_result = True
        used = {source for slab in self.slabs for source in slab.sources}
        self.slabs = [s for s in self.slabs if s.family != "input" or s in used] or self.slabs

    def _input(self, outlet: Outlet) -> list[Slab]:
        node, size = self._flow.nodes[outlet[0]], size_of(self._context.labeller.axes, outlet)
        name, ops = (node.name, [outlet[0]]) if node.kind == "input" else ("", [])
        self.slabs.append(Slab(size, "input", (Name(name or "input"),), ops=ops))
        return self.slabs[-1:]

    def _add(self, step: MapStep, sources: list[Slab]) -> list[Slab]:
        """Give a step a slab, or else make it a part of that which it follows."""
        item = step.item
        if family := self._family(item, sources):
            self.slabs.append(self._slab(step, family, sources))
            return self.slabs[-1:]
        if len(sources) == 1 and (slab := sources[0]).family != "input":
            slab.ops += item.ops
            is_next = slab is self.slabs[-1] and not slab.is_block and len(slab.title) < 3
            if item.family in ("norm", "activation") and is_next and slab.family != "junction":
                slab.title += title_of(item, self._context.plumbing)
        return sources

    def _family(self, item: Item, sources: Sequence[Slab]) -> str:
        """The colour of a step's slab, or "" if it gets none."""
        finder, parts = self._finder, list(item.walk())
        found = {part.family for part in parts if not part.parts}
        found.update(part.mechanism.kind for part in parts if part.mechanism)
        family = next((each for each in _FAMILIES if each in found), "")
        if finder.layers(item):
            # A table of positions is no stage of the data.
            return (family or "linear") if sources or not self.slabs else ""
        if item.is_named:
            return item.family or family or "op"
        if not sources or not self._flow.result(item.results[0]).shape:
            return ""
        size, step = finder.size(item), self._flow.program.steps[item.results[0][0]]
        is_resized = all(size.space != source.size.space for source in sources)
        if family == "resample" and (is_resized or len(item.ops) == 1):
            return family if is_resized or not size.is_vector else ""
        if is_resized and isinstance(step, Reduce) and size.is_vector and item in self._leads:
            return "resample"
        is_join = item.family == "junction" or step.kind == "product" or item.scope
        are_vectors = all(source.size.is_vector for source in sources)
        is_known = size.channels_text and (are_vectors if size.is_vector else not is_resized)
        is_needed = item in self._leads or len(sources) == 2
        if len(sources) > 1 and is_needed and is_known and (is_join or family == "attention"):
            return "attention" if family == "attention" else "junction"
        return "" if finder.layers(self._context.outline.root) else item.family or "op"

    def _slab(self, step: MapStep, family: str, sources: list[Slab]) -> Slab:
        item, context = step.item, self._context
        (name, *others) = title_of(item, context.plumbing)
        name = Name(item.path) if others and item.path else name
        if item.is_op and junction_sign(self._flow.program.steps[item.ops[0]]) == "concat":
            name = name._replace(text="concat")
        slab = Slab(self._finder.size(item), family, (name,), path=item.path, sources=sources)
        slab.ops, slab.is_block = list(item.ops), self._finder.is_block(item)
        if kernel := _KERNEL.match(settings_of(item, context.labeller.operands).beside):
            slab.settings = kernel[0]
        scopes = [*step.outer, *filter(None, [item.scope])]
        slab.label = item.scope.label if item.scope else ""
        slab.is_highlighted = any(scope.is_highlighted for scope in scopes)
        slab.group = next((scope for scope in step.outer if scope.label), None)
        # A note on an opened module goes with its first slab.
        notes = [s for s in scopes if s.note and s not in self._noted and s is not slab.group]
        self._noted.update(notes)
        if "notes" not in context.view.hide:
            slab.note = " ".join(scope.note for scope in notes)
        return slab
