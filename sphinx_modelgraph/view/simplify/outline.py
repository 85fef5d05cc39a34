"""From the tree of calls to a tree of items, simplified from the leaves up."""

from collections import Counter
from functools import cached_property

from msgspec.structs import replace

from sphinx_modelgraph.analysis.families import JUNCTIONS, plain_name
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
)
from sphinx_modelgraph.view.simplify.fold import Tolerance, fold_repeats
from sphinx_modelgraph.view.simplify.fuse import (
    fuse_rows,
    fuse_sums,
    group_formulas,
    group_loose_ops,
    is_loose,
)
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import Level, wire

_SMALL_FAMILIES = ("conv", "norm", "activation", "linear", "resample", "embedding", "dropout")
# A level with more items than this folds blocks that only grow in width.
_CROWD = 12


class Outline:
    """`root` is the item for the whole of `scope`."""

    def __init__(self, plumbing: Plumbing, scope: Scope, view: ViewOptions) -> None:
        self.plumbing, self.flow, self.view = plumbing, plumbing.flow, view
        self._top = scope
        self._depth = view.depth if isinstance(view.depth, int) else 0
        members = self._members(scope, 0)
        self.root = self._block(scope, 0, members)
        if self._is_one_layer(scope) and scope.ops:
            self.root.parts = [self._layer(scope, members[0])]

    @cached_property
    def common_classes(self) -> set[str]:
        """Classes of which the model has several blocks, not counting those that nest."""
        counts: Counter[str] = Counter()

        def classes_in(item: Item) -> set[str]:
            inside = set().union(*map(classes_in, item.parts))
            counts[item.type] += item.type not in inside
            return inside | {item.type}

        classes_in(self.root)
        return {name for name, count in counts.items() if count > 2}

    def border(self, item: Item) -> Border:
        """The inputs and outputs of the panel that shows the inside of `item`."""
        if item.scope is self._top and self._top.call.parent is None:
            return model_border(self.plumbing)
        return item_border(self.plumbing, item)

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
        # A wrapper around one child costs no level.
        below = level if len(visible) == 1 else level + 1
        items = [self._op(m) if isinstance(m, int) else self._call(m, below) for m in visible]
        # A block that came down to one part keeps its name where a sibling of its class does.
        named = {item.type for item in items if item.kind == "block" and not item.is_container}
        return [item.whole if item.whole and item.whole.type in named else item for item in items]

    def _op(self, op: int) -> Item:
        flow, node = self.flow, self.flow.nodes[op]
        name = plain_name(node.op)
        stored = [
            r.shape for source in self.plumbing.stored[op] for r in flow.nodes[source].outputs
        ]
        arguments = "" if node.opcode else node.arguments
        return Item(
            "op",
            [op],
            flow.operands[op],
            [(op, 0)],
            family="junction" if name in JUNCTIONS else flow.family(node),
            structure=hash(name),
            exact=hash((name, arguments, *stored, *[result.shape for result in node.outputs])),
        )

    def _is_one_layer(self, scope: Scope) -> bool:
        visible = self._visible(scope)
        return len(visible) == 1 and isinstance(visible[0], int)

    def _call(self, scope: Scope, level: int) -> Item:
        only = scope.members[0]
        is_leaf = len(scope.members) == 1 and isinstance(only, int)
        members = [self._op(scope.ops[0])] if is_leaf else self._members(scope, level)
        if len(members) == 1 and members[0].kind == "op":
            is_junction = members[0].family == "junction" and len(members[0].entering) > 1
            if is_junction and not scope.collapsed and not scope.module.weights:
                return members[0]
            return self._layer(scope, members[0])
        block = self._block(scope, level, members)
        is_layer = (
            block.family in _SMALL_FAMILIES and not scope.expanded and self._owns_weights(block)
        )
        is_wrapper = len(members) == 1 or not is_layer
        if len(block.parts) == 1 and is_wrapper and self._may_stand_for(block, len(members)):
            part = block.parts[0]
            path = block.path if part.kind in ("row", "fold") else part.path
            return replace(part, ops=block.ops, entering=block.entering, path=path, whole=block)
        if is_layer:
            block.kind, block.opened = "layer", block.opened and any(p.opened for p in block.parts)
        return block

    def _layer(self, scope: Scope, op: Item) -> Item:
        """A module that does one thing."""
        module = scope.module
        is_alone = len(scope.ops) == 1
        return Item(
            "layer",
            scope.ops,
            op.entering if is_alone else entering(self.flow, scope.ops),
            op.results if is_alone else leaving(self.plumbing, scope.ops, scope) or op.results,
            module.path,
            op.family.replace("junction", "") or self.flow.family(module),
            scope,
            structure=hash((module.type, op.structure)),
            exact=hash((module.type, module.settings, op.exact)),
        )

    def _block(self, scope: Scope, level: int, members: list[Item]) -> Item:
        flow, module = self.flow, scope.module
        results = leaving(self.plumbing, scope.ops, scope) or [(op, 0) for op in scope.ops[-1:]]
        block = Item("block", scope.ops, entering(flow, scope.ops), results, module.path)
        block.scope, block.family = scope, flow.family(module)
        inputs, outputs = (
            self.border(block) if scope is self._top else bare_border(self.plumbing, block)
        )
        plain = wire(flow, [*inputs, *members, *outputs], scope.ops)
        is_formula = block.family in ("norm", "activation") and not scope.expanded
        is_formula = is_formula and all(map(is_loose, members))
        simple = unfolded = plain if is_formula else self._fused(plain)
        if self.view.fold:
            simple = fold_repeats(simple, flow)
            if len(simple.inner) > _CROWD:
                simple = fold_repeats(simple, flow, Tolerance.ONE_AXIS)
        if len(scope.ops) > _CROWD and not scope.expanded:
            simple = group_loose_ops(simple, flow, {}, only_long_functions=True)
        if scope.expanded and len(simple.inner) == 1 and not simple.inner[0].opened:
            # Opening it must show more than the one box that would stand for it anyway.
            simple = unfolded if len(unfolded.inner) > 1 else plain
        block.parts = simple.inner
        asked_for = any(s.expanded for s in scope.walk()) if self.view.expand else False
        block.opened = (level < self._depth or asked_for) and not scope.collapsed
        # Which parts fold depends on their sizes, so the structure is that before folding.
        own = (module.type, block.opened, unfolded.pattern())
        block.structure = hash((*own, *(part.structure for part in unfolded.inner)))
        settings = (module.facts.get("heads"), *self._hidden_reshapes(scope))
        block.exact = hash((*own, settings, *(part.exact for part in block.parts)))
        return block

    def _fused(self, level: Level) -> Level:
        return group_formulas(fuse_sums(fuse_rows(level), self.plumbing))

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
        return block.is_container or "Sequential" in self.flow.bases(block.scope.module)

    def _owns_weights(self, block: Item) -> bool:
        """Whether no layer inside has weights, so that a norm or the like is just its formula."""
        if self._is_list(block):
            return False
        return not any(
            part.scope and part.scope.module.weights for part in block.walk() if part is not block
        ) and all(part.kind != "block" for part in block.parts)

    def _may_stand_for(self, block: Item, members: int) -> bool:
        """Whether a block's only part says all that the block's own box would."""
        assert block.scope
        if block.scope.collapsed or block.scope.expanded:
            return False
        part = block.parts[0]
        is_list = self._is_list(block)
        if members == 1:
            return block.is_container or not part.is_container
        if part.kind == "fold" and part.parts[0].kind != "row":
            return is_list
        return (is_list or block.family in _SMALL_FAMILIES) and not self._depth
