"""From the tree of calls to a tree of items, simplified from the leaves up."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import groupby

from msgspec.structs import replace

from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.formulas.names import VariableNames
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.simplify.borders import (
    Border,
    bare_border,
    entering,
    item_border,
    leaving,
    model_border,
    with_variable_names,
)
from sphinx_modelgraph.view.simplify.equal_calls import EqualCalls
from sphinx_modelgraph.view.simplify.fold import Tolerance, fold_repeats
from sphinx_modelgraph.view.simplify.formula_items import group_formulas
from sphinx_modelgraph.view.simplify.fuse import (
    fuse_rows,
    fuse_sums,
    group_by_result,
    group_loose_ops,
    is_loose,
)
from sphinx_modelgraph.view.simplify.interleaved import group_interleaved
from sphinx_modelgraph.view.simplify.items import Item, combined
from sphinx_modelgraph.view.simplify.wiring import Level, wire
from sphinx_modelgraph.view.simplify.wrappers import without_wrappers

_SMALL_FAMILIES = ("conv", "norm", "activation", "linear", "resample", "embedding", "dropout")
_FORMULAS = ("norm", "activation")
# A level with more items than this folds blocks that only grow in width.
_CROWD = 12
# A level with no more items than this is left as it is by the passes for rare shapes.
_FEW = 6


class Outline:
    """The tree of items for a scope. `root` is the item for all of it."""

    def __init__(self, plumbing: Plumbing, scope: Scope, view: ViewOptions) -> None:
        self.plumbing, self.flow, self.view = plumbing, plumbing.flow, view
        self._top, self._names = scope, VariableNames(self.flow.program)
        self._depth = view.depth if isinstance(view.depth, int) else 0
        #: The scopes that must open, since the author points at them or at something inside.
        self._to_open: set[Scope] = set()
        if view.expand or view.highlight or view.groups or view.notes:
            self._find_scopes_to_open(scope)
        self._equal_calls = EqualCalls(plumbing)
        members = self._members(scope, 0)
        self.root = self._block(scope, 0, members)
        visible = self._visible(scope)
        if len(visible) == 1 and isinstance(visible[0], int):
            self.root.parts = [self._layer(scope, members[0])]
        elif self._is_torch_layer(scope) and visible and not view.focus:
            self.root.parts = [replace(self.root, kind="layer", opened=False)]

    @cached_property
    def common_classes(self) -> set[str]:
        """Classes of which the model has several blocks, not counting those that nest."""
        counts: Counter[str] = Counter()
        _classes_in(self.root, counts)
        return {name for name, count in counts.items() if count > 2}

    def border(self, item: Item) -> Border:
        """The inputs and outputs of the panel that shows the inside of `item`."""
        if item.scope is self._top and self._top.call.parent is None:
            border = model_border(self.plumbing)
        else:
            border = item_border(self.plumbing, item)
        return (
            border if "names" in self.view.hide else with_variable_names(border, item, self._names)
        )

    def _find_scopes_to_open(self, scope: Scope) -> bool:
        """Fills `_to_open`, and returns whether the author points at or into `scope`."""
        inside = [self._find_scopes_to_open(m) for m in scope.members if isinstance(m, Scope)]
        if any(inside) or scope.expanded or scope.is_group:
            self._to_open.add(scope)
        return any(inside) or scope.is_pointed_at

    def _visible(self, scope: Scope) -> list[Scope | int]:
        hidden = self.plumbing.reasons
        return [
            member
            for member in scope.members
            if (member not in hidden if isinstance(member, int) else self._shows(member))
        ]

    def _shows(self, scope: Scope) -> bool:
        hidden = self.plumbing.reasons
        return scope.ops[-1] not in hidden or any(op not in hidden for op in scope.ops)

    def _members(self, scope: Scope, level: int) -> list[Item]:
        visible = self._visible(scope)
        # A wrapper around one child costs no level, and nor does an author's group.
        below = level if len(visible) == 1 or scope.is_group else level + 1
        items = [self._op(m) if isinstance(m, int) else self._call(m, below) for m in visible]
        if all(item.whole is None and not item.is_block for item in items):
            return items
        if not self._depth:
            items = without_wrappers(items)
        # A block that came down to one part keeps its name where a sibling of its class does.
        named = {item.type for item in items if item.is_block and not item.is_container}
        return [item.whole if item.whole and item.whole.type in named else item for item in items]

    def _op(self, op: int) -> Item:
        flow, node = self.flow, self.flow.nodes[op]
        step = flow.program.steps[op]
        stored = [
            r.shape for source in self.plumbing.stored[op] for r in flow.nodes[source].outputs
        ]
        arguments = "" if node.opcode else node.arguments
        used = sorted({number for _, number in flow.users[op]}) if node.outputs[1:] else ()
        return Item(
            "op",
            [op],
            flow.operands[op],
            [(op, number) for number in used or [0]],
            family="junction" if junction_sign(step) else flow.family(node),
            structure=hash(step.name),
            exact=hash((step.name, arguments, *stored, *[result.shape for result in node.outputs])),
        )

    def _call(self, scope: Scope, level: int) -> Item:
        """The item for a scope below the top."""
        if not scope.is_call or len(scope.ops) == 1:
            return self._made(scope, level)
        make = partial(self._made, scope, level)
        return self._equal_calls.item_of(scope, min(level, self._depth), make)

    def _made(self, scope: Scope, level: int) -> Item:
        is_leaf = len(scope.members) == 1 and isinstance(scope.members[0], int)
        members = [self._op(scope.ops[0])] if is_leaf else self._members(scope, level)
        if self._is_helper_call(scope):
            return combined("group", members) if members[1:] else members[0]
        if scope.is_loose and is_leaf and not (scope.label or scope.mechanism):
            # An operation with a note or a highlight keeps its sign and its settings.
            op, marks = members[0], _identity(scope)
            structure, exact = hash((marks, op.structure)), hash((marks, op.exact))
            return replace(op, scope=scope, structure=structure, exact=exact)
        if len(members) == 1 and members[0].is_op and not scope.is_group:
            is_junction = members[0].family == "junction" and len(set(members[0].entering)) > 1
            is_plain = not (scope.is_named or scope.mechanism or scope.module.weights)
            return members[0] if is_junction and is_plain else self._layer(scope, members[0])
        block = self._block(scope, level, members)
        is_layer = self._is_layer(block, scope)
        is_wrapper = len(members) == 1 or not is_layer
        if len(block.parts) == 1 and is_wrapper and self._may_stand_for(block, len(members)):
            part = block.parts[0]
            path = block.path if part.is_row or part.is_fold else part.path
            return replace(part, ops=block.ops, entering=block.entering, path=path, whole=block)
        if is_layer:
            block.kind, block.opened = "layer", block.opened and any(p.opened for p in block.parts)
        return block

    def _is_helper_call(self, scope: Scope) -> bool:
        """Whether a layer runs without its weights here, as when only a helper method is called."""
        if not scope.module.weights or any(map(self.plumbing.stored.__getitem__, scope.ops)):
            return False
        is_plain = scope.is_call and not (scope.is_named or scope.mechanism)
        return is_plain and scope.module.path in self._modules_with_read_weights

    @cached_property
    def _modules_with_read_weights(self) -> set[str]:
        return {node.module for node in self.flow.nodes if node.kind == "parameter"}

    def _layer(self, scope: Scope, op: Item) -> Item:
        """A module or a mechanism that is one operation."""
        module, mechanism = scope.module, scope.mechanism
        is_alone, identity = len(scope.ops) == 1, _identity(scope)
        family = op.family.replace("junction", "") or self.flow.family(module)
        return Item(
            "layer",
            scope.ops,
            op.entering if is_alone else entering(self.flow, scope.ops),
            op.results if is_alone else leaving(self.plumbing, scope.ops, scope) or op.results,
            module.path,
            mechanism.family if mechanism else family,
            scope,
            mechanism,
            structure=hash((identity, op.structure)),
            exact=hash((identity, _settings(mechanism), module.settings, op.exact)),
        )

    def _block(self, scope: Scope, level: int, members: list[Item]) -> Item:
        flow, module, mechanism = self.flow, scope.module, scope.mechanism
        results = leaving(self.plumbing, scope.ops, scope) or [(op, 0) for op in scope.ops[-1:]]
        if mechanism:
            # Indices that it hands on beside its data are bookkeeping.
            results = [o for o in results if "int" not in (flow.result(o).dtype or "")] or results
        family = mechanism.family if mechanism else flow.family(module) if scope.is_call else ""
        taken = entering(flow, scope.ops)
        block = Item("block", scope.ops, taken, results, module.path, family, scope, mechanism)
        inputs, outputs = (
            self.border(block) if scope is self._top else bare_border(self.plumbing, block)
        )
        plain = wire(flow, [*inputs, *members, *outputs], scope.ops)
        is_exchange = len(taken) > 1 and len(results) > 1 and not (mechanism or scope.expanded)
        is_formula = family in _FORMULAS and not scope.expanded and all(map(is_loose, members))
        repeated = self._copies_folded(plain, block) if self.view.fold else None
        unfolded = repeated or (plain if is_formula else self._fused(plain))
        if is_exchange and not repeated and len(members) > _FEW:
            unfolded = self._by_result(unfolded, block)
        simple = repeated or self._simplified(unfolded, scope)
        if scope.expanded and len(simple.inner) == 1 and not simple.inner[0].opened:
            # Opening it must show more than the one box that would stand for it anyway.
            simple = unfolded if len(unfolded.inner) > 1 else plain
        block.parts = simple.inner
        is_deep_enough = level >= self._depth or not scope.is_call
        block.opened = (scope in self._to_open or not is_deep_enough) and not scope.collapsed
        # Which parts fold depends on their sizes, so the structure is that before folding.
        own = (_identity(scope), block.opened, unfolded.pattern())
        block.structure = hash((*own, *[part.structure for part in unfolded.inner]))
        settings = (module.facts.get("heads"), _settings(mechanism), *self._hidden_reshapes(scope))
        block.exact = hash((*own, settings, *[part.exact for part in block.parts]))
        return block

    def _fused(self, level: Level) -> Level:
        if len(level.inner) < 2:
            return level
        return self._with_formulas(fuse_sums(fuse_rows(level, self.flow), self.plumbing))

    def _with_formulas(self, level: Level, regions: Mapping[Item, object] | None = None) -> Level:
        if "formulas" in self.view.hide or self.flow.graph.tracer == "autograd":
            return level
        return group_formulas(level, self._names, regions)

    def _by_result(self, level: Level, block: Item) -> Level:
        """The level with what serves each result grouped, if that makes it an exchange."""
        # The results of one list share a pill, but here each counts by itself.
        ends = [Item("output", [], [outlet], [outlet]) for outlet in block.results]
        pills = [item for item in level.sources if item.is_pill]
        inputs = [pill for pill in pills if pill.kind == "input"]
        grouped = group_by_result(wire(self.flow, [*inputs, *level.inner, *ends], block.ops))
        return wire(self.flow, [*inputs, *grouped.inner, *pills[len(inputs) :]], block.ops)

    def _simplified(self, level: Level, scope: Scope) -> Level:
        if self.view.fold:
            if len(level.inner) > _FEW and not self._depth:
                level = group_interleaved(level, self.flow)
            level = fold_repeats(level, self.plumbing)
            if len(level.inner) > _CROWD:
                level = fold_repeats(level, self.plumbing, Tolerance.ONE_AXIS)
        if len(scope.ops) > _CROWD and not scope.expanded and not scope.mechanism:
            level = group_loose_ops(level, self.flow, {}, only_long_functions=True)
        return level

    def _copies_folded(self, level: Level, block: Item) -> Level | None:
        """The level as one fold, if it is a loop's steps or experts that ran one by one."""
        mechanism = block.mechanism
        if not (mechanism and mechanism.copies):
            return None
        copy_of = {op: number for number, ops in enumerate(mechanism.copies) for op in ops}

        def copies(item: Item) -> set[int]:
            return {copy_of.get(op, -1) for op in item.ops if op not in self.plumbing.reasons}

        if any(len(found := copies(item)) != 1 or -1 in found for item in level.inner):
            return None
        level = fuse_rows(level, self.flow, {item: copies(item) for item in level.sources})
        level = self._with_formulas(level, {item: copies(item) for item in level.sources})
        in_turn = sorted(level.inner, key=lambda item: min(copies(item)))
        runs = [list(run) for _, run in groupby(in_turn, copies)]
        members = [combined("group", run) if run[1:] else run[0] for run in runs]
        fold = combined("fold", members, block.path, mechanism.family)
        fold.mechanism, fold.results = mechanism, block.results
        fold.order = "parallel" if mechanism.is_parallel else "series"
        return level.merged([(level.inner, fold)])

    def _hidden_reshapes(self, scope: Scope) -> list[str]:
        """They are not drawn, but blocks that lay out their data differently are not the same."""
        reasons = self.plumbing.reasons
        if reasons.keys().isdisjoint(scope.ops):
            return []
        hidden = (m for m in scope.members if isinstance(m, int) or not self._shows(m))
        ops = (op for m in hidden for op in ([m] if isinstance(m, int) else m.ops))
        return [self.flow.nodes[op].op for op in ops if reasons.get(op) == "reshapes"]

    def _is_list(self, block: Item) -> bool:
        assert block.scope
        is_sequential = block.scope.is_call and "Sequential" in self.flow.bases(block.scope.module)
        return block.is_container or is_sequential

    def _is_torch_layer(self, scope: Scope) -> bool:
        """Whether a scope is one of torch's own layers, such as an LSTM, and no container."""
        is_torch = scope.is_call and scope.module.symbol.startswith("torch.nn.modules.")
        if not is_torch or any(isinstance(m, Scope) and m.is_call for m in self._visible(scope)):
            return False
        return not any("hook" in self.flow.nodes[op].facts for op in scope.ops)

    def _is_layer(self, block: Item, scope: Scope) -> bool:
        """Whether a block is one step to a reader, whose parts are only its formula."""
        if scope in self._to_open or block.count > 1:
            return False
        if self._is_torch_layer(scope):
            return True
        if not block.mechanism and block.family not in _SMALL_FAMILIES:
            return False
        inner = [part for part in block.walk() if part is not block]
        is_formula = not any(p.is_block or (p.scope and p.scope.module.weights) for p in inner)
        if block.mechanism:
            is_step = is_formula and not block.mechanism.is_telling
            return is_step or block.family in _FORMULAS or len(inner) == 1
        if block.family == "conv" and len(inner) > 2 and all(p.family != "conv" for p in inner):
            # It is called a convolution but runs none, so its name explains nothing.
            return False
        return is_formula and not self._is_list(block)

    def _may_stand_for(self, block: Item, members: int) -> bool:
        """Whether a block's only part says all that the block's own box would."""
        part = block.parts[0]
        if block.is_named:
            return False
        if block.mechanism:
            return part.mechanism is block.mechanism
        is_list = self._is_list(block)
        if members == 1:
            return block.is_container or not part.is_container
        if part.is_fold and not part.parts[0].is_row:
            return is_list
        return (is_list or block.family in _SMALL_FAMILIES) and not self._depth


def _classes_in(item: Item, counts: Counter[str]) -> set[str]:
    """The classes in an item. Each that does not hold its own like is added to `counts`."""
    inside, name = set[str](), item.type
    for part in item.parts:
        inside |= _classes_in(part, counts)
    if name not in inside:
        inside.add(name)
        counts[name] += 1
    return inside


def _identity(scope: Scope) -> tuple[object, ...]:
    """What a scope's box is called, and how an author has marked it."""
    title = scope.mechanism.title if scope.mechanism else ""
    return scope.module.type, title, scope.label, scope.note, scope.is_highlighted, scope.colour


def _settings(mechanism: Mechanism | None) -> tuple[object, ...]:
    return (mechanism.settings, mechanism.lines, mechanism.count) if mechanism else ()
