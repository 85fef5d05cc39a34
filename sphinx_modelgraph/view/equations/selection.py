"""Which parts of a model its equations write out, and which they call by name.

A linear layer, an activation and arithmetic are always written out. A convolution or a norm goes by
its name. Blocks are opened from the largest down, while the equations stay few.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from sphinx_modelgraph.analysis.formulas.asides import is_aside, is_brief
from sphinx_modelgraph.analysis.formulas.definitions import Piece, Unit, definitions
from sphinx_modelgraph.analysis.formulas.notation import qualifier
from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.program import Outlet, steps
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.equations.repeats import Aligner, IndexedRepeat, Member
from sphinx_modelgraph.view.simplify.borders import ops_inside
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.formula_words import FormulaWriter
from sphinx_modelgraph.view.wording.titles import title_of

_LONGEST = 56
_MOST_EQUATIONS, _MOST_TRIALS = 20, 12
# A block that is there more often than this is not written out each time.
_MOST_COPIES = 2
_MOST_ASIDE_STEPS = 8
# A small module with no more operations than this is as short written out as by its name.
_FEW_STEPS = 3
# A layer or a mechanism with more operations than this goes by its name.
_MOST_STEPS = 30
_LAYER_STEPS = (steps.Window, steps.Normalize, steps.AttentionLayer, steps.Opaque)
_DIMENSIONS = re.compile(r"(?<=[a-z])[123]d$")


class Selection:
    """The lines for `subject`, when the blocks of the `opened` kinds are written out."""

    def __init__(
        self,
        context: ViewContext,
        writer: FormulaWriter,
        subject: Item,
        opened: Collection[str] = (),
    ) -> None:
        self.context, self.writer, self.subject, self.opened = context, writer, subject, opened
        self._plumbing, self._program = context.plumbing, context.flow.program
        self.names = writer.names
        self._aligner = Aligner(self._plumbing, self.names)
        self.units: dict[Outlet, Unit] = {}
        self.repeats: list[IndexedRepeat] = []
        #: Blocks that go by their name, and could be opened.
        self.closed: list[Item] = []
        #: The operands of attention, with their letters.
        self.letters: dict[Outlet, str] = {}
        #: The calls that are written out, the outermost first.
        self.calls = [subject.scope.call.id] if subject.scope else []
        self._written = set(ops_inside(self._plumbing, subject))
        inputs, outputs = context.outline.border(subject)
        self.inputs = {outlet: pill.path for pill in inputs for outlet in pill.results}
        self.outputs = {outlet: pill.path for pill in outputs for outlet in pill.entering}
        self._write_out(subject)
        self.lines = definitions(writer.reader, self._piece())

    def name(self, value: Outlet) -> str:
        """The most telling of the names that a value has in the calls which are written out."""
        return self.names.among(value, self.calls)

    def _piece(self) -> Piece:
        value = self.names.value
        kept = [*self.letters]
        ends = [*self.outputs]
        stops: set[Outlet] = set()
        for repeat in self.repeats:
            ends += [
                *repeat.carried,
                *repeat.leaving,
                *(source for source, *_ in repeat.picked.values()),
            ]
            ends += repeat.carried.values()
            stops.update(repeat.picked)
        return Piece(
            ends=ends,
            holds=self._holds,
            name=self.name,
            longest=_LONGEST,
            units={value(result): unit for result, unit in self.units.items()},
            kept=kept,
            stops=stops | set(self.inputs),
            keeps_names=True,
        )

    def _holds(self, op: int) -> bool:
        if op in self._written and is_aside(self._plumbing, op):
            return is_brief(self._plumbing, self.names, op, _MOST_ASIDE_STEPS)
        return op in self._written

    def _visit(self, item: Item) -> None:
        if item.is_fold:
            self._visit_fold(item)
        elif self._is_closed(item):
            self._close(item, self._unit(item))
        else:
            self._write_out(item)

    def _write_out(self, item: Item) -> None:
        if item.scope and item.scope.is_call and item is not self.subject:
            self.calls.append(item.scope.call.id)
        letters = dict(item.mechanism.operands) if item.mechanism else {}
        for op in () if item.parts else item.ops:
            if isinstance(self._program.steps[op], steps.Attend):
                letters |= zip(self._program.operands[op], "QKV", strict=False)
        for outlet, letter in letters.items():
            if letter in ("Q", "K", "V"):
                self.letters.setdefault(self.names.value(outlet), letter)
        for part in item.parts:
            self._visit(part)

    def _close(self, item: Item, unit: Unit) -> None:
        self._written.difference_update(item.ops)
        self.units.update(dict.fromkeys(unit.results, unit))
        # How tokens are sorted by expert is no mathematics that a reader wants.
        if _is_large(item) and item.family != "experts":
            self.closed.append(item)

    def _is_closed(self, item: Item) -> bool:
        scope, mechanism = item.scope, item.mechanism
        if not scope:
            return False
        if scope.collapsed or (scope.label and not item.opened):
            return True
        if item.opened or (item.is_container and not mechanism):
            return False
        work = [self._program.steps[op] for op in item.ops if op not in self._plumbing.reasons]
        attends = any(step.kind == "softmax" or isinstance(step, steps.Attend) for step in work)
        if (
            attends
            and len(work) <= _MOST_ASIDE_STEPS
            and not any(part.scope for part in item.parts)
        ):
            return False
        if _is_large(item):
            is_small = len(work) <= _FEW_STEPS and len(item.parts) == len(work)
            return not (is_small or self.kind(item) in self.opened)
        if any(isinstance(step, _LAYER_STEPS) for step in work):
            return not (mechanism and mechanism.kind == "loss")
        # Every reader knows these by their names.
        if mechanism and mechanism.kind in ("activation", "norm", "rotary"):
            return len(work) > 1
        return (item.family == "norm" and not mechanism) or len(work) > _MOST_STEPS

    def kind(self, item: Item) -> str:
        """What a block is called. Blocks of one kind are opened together."""
        names = [name.text for name in title_of(item, self._plumbing)]
        return names[0] if len(names) == 1 else "Step"

    def _unit(self, item: Item) -> Unit:
        plumbing, value = self._plumbing, self.names.value
        inside = set(item.ops)
        data = [o for o in item.entering if plumbing.content[o[0]] > Content.MASK] or item.entering
        if item.scope:
            ports = list(map(plumbing.flow.outlet, item.scope.call.inputs))
            data = sorted(data, key=lambda outlet: [*ports, outlet].index(outlet))
        results = [r for r in map(value, item.results) if r[0] in inside] or item.results
        name = self.kind(item)
        name = name if item.scope and item.scope.label else _DIMENSIONS.sub("", name)
        has_weights = any(plumbing.flow.weights_used(op) for op in item.ops)
        script = qualifier(item.path, name) if has_weights else ""
        return Unit(
            name,
            script,
            tuple(data),
            tuple(dict.fromkeys(results)),
            item.path if has_weights else "",
        )

    def _visit_fold(self, fold: Item) -> None:
        """Write one member for all that are alike: in full if that can be done, else by name."""
        members = list(fold.parts)
        is_open = len(members) > 1 and not any(map(self._is_closed, members))
        if is_open:
            turns = [self._aligner.opened(ops_inside(self._plumbing, m)) for m in members]
            if first := self._aligner.preceding(turns[0], self._written):
                turns = [first, *turns]
                if len(self._aligner.longest_run(turns)) == len(turns) and self._add_repeat(
                    fold, turns
                ):
                    self._visit(members[0])
                    return
                turns.pop(0)
            if run := self._add_repeat(fold, turns):
                self._visit_all([members[run[1]], *members[: run.start], *members[run.stop :]])
                return
        if len(members) == 1 or (len(members) <= _FEW_STEPS and is_open):
            self._visit_all(members)
            return
        units = list(map(self._unit, members))
        turns = [
            self._aligner.closed(member.ops, unit.name, unit.operands, unit.results)
            for member, unit in zip(members, units, strict=True)
        ]
        run = self._add_repeat(fold, turns) or range(0)
        for number, (member, unit) in enumerate(zip(members, units, strict=True)):
            if number not in run:
                self._close(member, unit)
            elif number == run[1]:
                is_own = self.repeats[-1].has_own_weights
                script = INDICES[self.repeats[-1].kind] if is_own else unit.qualifier
                self._close(member, unit._replace(qualifier=script, path=unit.path * (not is_own)))

    def _visit_all(self, items: Iterable[Item]) -> None:
        for item in items:
            self._visit(item)

    def _add_repeat(self, fold: Item, turns: Sequence[Member]) -> range | None:
        run = self._aligner.longest_run(turns)
        if len(run) < 2:
            return None
        kind: Literal["stack", "loop", "parallel"] = (
            "parallel" if fold.order == "parallel" else "stack"
        )
        repeat = self._aligner.repeat(kind, turns[run.start : run.stop])
        if repeat is None:
            return None
        if kind == "stack" and not repeat.has_own_weights:
            repeat.kind = "loop"
        self.repeats.append(repeat)
        others = {op for member in repeat.members for op in member.ops}
        self._written -= others - set(repeat.written.ops)
        return run


def _is_large(item: Item) -> bool:
    """Whether an item is opened only if there is room: a block, or a layer that holds a loop."""
    if item.scope is None or item.scope.collapsed:
        return False
    is_step = item.mechanism and not item.mechanism.is_telling and not item.parts[1:]
    return (item.is_block and not is_step) or any(part.is_fold for part in item.parts)


#: The letter that counts the turns of each kind of repeat.
INDICES = {"stack": r"\ell", "loop": "t", "parallel": "n"}


def selected(context: ViewContext, subject: Item) -> Selection:
    """The selection that writes out as much as fits, or as much as the option `depth` says."""
    writer = FormulaWriter(context.plumbing, context.view.symbols)
    best = Selection(context, writer, subject)
    refused: set[str] = set()
    for _ in range(0 if isinstance(context.view.depth, int) else _MOST_TRIALS):
        sizes: Counter[str] = Counter()
        for item in best.closed:
            sizes[best.kind(item)] += len(item.ops)
        counts = Counter(map(best.kind, best.closed))
        refused.update(kind for kind, count in counts.items() if count > _MOST_COPIES)
        kinds = [kind for kind, _ in sizes.most_common() if kind not in {*refused, *best.opened}]
        if not kinds:
            break
        trial = Selection(context, writer, subject, {*best.opened, kinds[0]})
        if len(trial.lines) <= max(_MOST_EQUATIONS, len(best.lines)) or len(best.lines) == 1:
            best = trial
        else:
            refused.add(kinds[0])
    return best
