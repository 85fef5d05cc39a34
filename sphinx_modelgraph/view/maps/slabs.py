"""The tensors worth a slab, each with the layers that made it and the slabs that fed those."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sphinx_modelgraph.analysis.families import JUNCTIONS, plain_name
from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.view.figure import Name
from sphinx_modelgraph.view.maps.sizes import MapSize, size_of
from sphinx_modelgraph.view.maps.steps import LISTS, MapStep, StepFinder, ops_of
from sphinx_modelgraph.view.simplify.borders import entering
from sphinx_modelgraph.view.wording.text import settings_text

# A block has the colour of the first of these that it holds.
_FAMILIES = ("experts", "attention", "recurrent", "conv", "linear", "embedding", "resample")
_REDUCTIONS = ("mean", "sum", "amax", "max")
_PRODUCTS = ("matmul", "bmm", "einsum")
_JUNCTION_NAMES = {"+": "add", "−": "subtract", "×": "multiply", "÷": "divide"}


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
        flow, scope = self._flow, self._context.scope
        self.slabs: list[Slab] = []
        #: For each node, the slabs that its result comes from.
        self._origins: dict[int, list[Slab]] = {}
        self._noted: set[Scope] = set()
        self._mechanisms = {
            op: each.kind
            for each in reversed(self._context.mechanisms)
            if each.kind in ("experts", "attention")
            for op in each.ops
        }
        self._leads_to_layer = self._find_leads()
        inputs = [(index, 0) for index, node in enumerate(flow.nodes) if node.kind == "input"]
        for outlet in entering(flow, scope.ops) or inputs:
            self._add_input(outlet)
        step_at = {ops_of(step.member)[-1]: step for step in steps}
        inside = {op for step in steps for op in ops_of(step.member)}
        for op in scope.ops:
            if op in step_at:
                self._add(step_at[op])
            elif op not in inside:
                self._origins[op] = self._feeding([op])
        for op in scope.ops:
            if any(
                flow.nodes[user].kind == "output" and user not in self._context.plumbing.reasons
                for user, _ in flow.users[op]
            ):
                for slab in self._origins.get(op, ()):
                    slab.is_result = True
        used = {source for slab in self.slabs for source in slab.sources}
        self.slabs = [s for s in self.slabs if s.family != "input" or s in used] or self.slabs

    def _find_leads(self) -> set[int]:
        """The nodes whose results reach a layer with weights. All, if there is no such layer."""
        ops = self._context.scope.ops
        leads = {op for op in ops if self._finder.layers(op)} or set(ops)
        for op in reversed(ops):
            if op in leads:
                leads.update(source for source, _ in self._flow.operands[op])
        return leads

    def _add_input(self, outlet: Outlet) -> None:
        node = self._flow.nodes[outlet[0]]
        if (
            self._context.plumbing.content[outlet[0]] > Content.MASK
            and outlet[0] not in self._origins
        ):
            is_own = node.kind == "input"
            size = size_of(self._context.labeller.axes, outlet)
            name = Name(node.name if is_own and node.name else "input")
            self.slabs.append(Slab(size, "input", (name,), ops=[outlet[0]] * is_own))
            self._origins[outlet[0]] = self.slabs[-1:]

    def _feeding(self, ops: Sequence[int]) -> list[Slab]:
        content, operands = self._context.plumbing.content, self._flow.operands
        sources = (s for op in ops for s, _ in operands[op] if content[s] > Content.MASK)
        return list({slab: None for source in sources for slab in self._origins.get(source, ())})

    def _add(self, step: MapStep) -> None:
        member, ops = step.member, ops_of(step.member)
        sources = self._feeding([op for op in ops if self._context.plumbing.needed[op]] or ops)
        family = self._family(step, sources)
        if family:
            self.slabs.append(self._slab(step, family, sources))
            sources = self.slabs[-1:]
        elif len(sources) == 1 and sources[0].family != "input":
            slab, kind = sources[0], self._own_family(step)
            slab.ops += ops
            is_next = slab is self.slabs[-1] and not slab.is_block and len(slab.title) < 3
            if kind in ("norm", "activation") and is_next and slab.family != "junction":
                slab.title += (self._name(member),)
        self._origins.update(dict.fromkeys(ops, sources))

    def _own_family(self, step: MapStep) -> str:
        member = step.member
        return self._flow.family(
            self._flow.nodes[member] if isinstance(member, int) else member.module
        )

    def _family(self, step: MapStep, sources: Sequence[Slab]) -> str:
        """The colour of a step's slab, or "" if it gets none."""
        member, flow, finder = step.member, self._flow, self._finder
        ops = [op for op in ops_of(member) if op not in self._context.plumbing.reasons]
        found = {self._mechanisms.get(op) for op in ops} if finder.is_block(member) else set()
        found |= {flow.family(flow.nodes[op]) for op in ops}
        family = next((each for each in _FAMILIES if each in found), "")
        if finder.layers(member):
            # A table of positions is no stage of the data.
            return (family or "linear") if sources or not self.slabs else ""
        if isinstance(member, Scope) and member.is_named:
            return self._own_family(step) or family or "op"
        if not sources or not flow.result(finder.results(member)[0]).shape:
            return ""
        size, name = finder.size(member), plain_name(flow.nodes[ops[-1]].op)
        is_resized = all(size.space != source.size.space for source in sources)
        if family == "resample" and (is_resized or len(ops) == 1):
            return family if is_resized or not size.is_vector else ""
        if (
            is_resized
            and name in _REDUCTIONS
            and size.is_vector
            and ops[-1] in self._leads_to_layer
        ):
            return "resample"
        is_join = name in JUNCTIONS or name in _PRODUCTS or family == "attention"
        are_vectors = all(source.size.is_vector for source in sources)
        is_known = size.channels_text and (are_vectors if size.is_vector else not is_resized)
        is_needed = ops[-1] in self._leads_to_layer or len(sources) == 2
        if len(sources) > 1 and is_needed and is_known and (is_join or isinstance(member, Scope)):
            return "attention" if family == "attention" else "junction"
        return "" if self._finder.layers(self._context.scope) else self._own_family(step) or "op"

    def _slab(self, step: MapStep, family: str, sources: list[Slab]) -> Slab:
        member, finder = step.member, self._finder
        slab = Slab(finder.size(member), family, (self._name(member),), sources=sources)
        slab.ops, slab.is_block = list(ops_of(member)), finder.is_block(member)
        if isinstance(member, Scope):
            slab.path, slab.label = member.module.path, member.label
            slab.settings = "" if slab.is_block else _settings(member)
        scopes = [*step.outer, *([member] if isinstance(member, Scope) else [])]
        slab.is_highlighted = any(scope.is_highlighted for scope in scopes)
        slab.group = next((scope for scope in step.outer if scope.label), None)
        # A note on an opened module goes with its first slab.
        notes = [s for s in scopes if s.note and s not in self._noted and s is not slab.group]
        self._noted.update(notes)
        if "notes" not in self._context.view.hide:
            slab.note = " ".join(scope.note for scope in notes)
        return slab

    def _name(self, member: Scope | int) -> Name:
        if isinstance(member, Scope) and member.module.type in LISTS and member.module.path:
            return Name(member.module.path)
        if isinstance(member, Scope):
            return Name(member.module.type or self._flow.graph.model, member.module.symbol)
        node = self._flow.nodes[member]
        sign = JUNCTIONS.get(plain_name(node.op), node.op.strip("_"))
        return Name(_JUNCTION_NAMES.get(sign, sign), node.symbol)


def _settings(layer: Scope) -> str:
    """A layer's kernel and stride. Its other sizes are those of the slabs."""
    facts = dict(layer.module.facts)
    kernel = facts.get("kernel_size")
    if kernel is None:
        return ""
    if isinstance(kernel, int) and layer.module.type.endswith(("2d", "3d")):
        facts["kernel_size"] = (kernel,) * int(layer.module.type[-2])
    return settings_text({k: facts[k] for k in ("kernel_size", "stride") if k in facts})
