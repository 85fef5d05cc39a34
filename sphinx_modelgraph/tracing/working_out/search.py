"""Trying guesses at an input, without weights, until the model runs on one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
from torch import Tensor, nn

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.request import Inputs
from sphinx_modelgraph.tracing.attempts import Attempt, RunFailed, RunKind
from sphinx_modelgraph.tracing.recording.runs import signed_method, unwrapped_model
from sphinx_modelgraph.tracing.running.execution import NeedsValues
from sphinx_modelgraph.tracing.working_out import reforms
from sphinx_modelgraph.tracing.working_out.conventions import matches
from sphinx_modelgraph.tracing.working_out.frontier import Frontier, SearchBranch
from sphinx_modelgraph.tracing.working_out.guesses import DICT, ROLES, Guess, as_typed, axes_of
from sphinx_modelgraph.tracing.working_out.layers import SEQUENCE_LAYERS, demand_of
from sphinx_modelgraph.tracing.working_out.proposals import Proposals
from sphinx_modelgraph.tracing.working_out.repairs import Repairs, families, with_confirmed_sizes
from sphinx_modelgraph.tracing.working_out.setbacks import Setback, setback_of
from sphinx_modelgraph.tracing.working_out.trials import InputTrial

MOST_TRIALS = 96
#: Trials that fail late are costly, so together they may run only this many whole models.
_MOST_PASSES = 12
_SHORT_RUN = 600
#: Repairs of one guess stop after this many that got no further, or sooner if it lags behind.
_PATIENCE, _PATIENCE_BEHIND = 24, 4
_LISTED = 5
#: An input alone would give these axes sizes that suit no graph.
_STATED: tuple[str, ...] = ("N", "E")
#: So many repairs of sizes come before the first other forms.
_LIKELY_SIZES = 4
_FIRST_TWO_AXES = re.compile(r"(?<=\w\[)(\w+),(\w+)")


class Candidate(NamedTuple):
    """An input, and the sizes of those of its named axes that need more than the usual one."""

    inputs: Inputs
    dims: dict[str, int]


@dataclass(frozen=True, eq=False)
class _Failure:
    guess: Guess
    setback: Setback
    error: RunFailed | TraceError

    def is_same_as(self, other: "_Failure") -> bool:
        """Whether both guesses failed in one place for one reason."""
        mine, theirs = (
            (each.message, each.layer, each.absent, each.blamed)
            for each in (self.setback, other.setback)
        )
        return mine == theirs

    def has_more_than(self, earlier: "_Failure") -> bool:
        """Whether it has a slot or a dict that the code asked for. That is never a wrong turn."""
        mine, theirs = ([*each.guess.forms.values()] for each in (self, earlier))
        return len(mine) > len(theirs) or mine.count(DICT) > theirs.count(DICT)

    def leads_on_from(self, earlier: "_Failure") -> bool:
        """Whether the repair of `earlier` that ended in this failure is worth repairing in turn."""
        # A slot with a new form may well meet its first layer before the place of the old failure.
        changed = {slot for slot in self.guess.forms if self._has_new_form(slot, earlier.guess)}
        is_new = self.has_more_than(earlier) or not changed.isdisjoint(self.setback.blamed)
        has_not_regressed = self.setback.progress >= earlier.setback.progress
        return (is_new or has_not_regressed) and not self.is_same_as(earlier)

    def _has_new_form(self, slot: str, earlier: Guess) -> bool:
        """A form that only has numbers in place of some roles is not new."""
        now, before = axes_of(self.guess.forms[slot]), axes_of(earlier.forms.get(slot, DICT))
        pairs = zip(now, before, strict=False)
        return len(now) != len(before) or any(isinstance(a, str) and a != b for a, b in pairs)

    def rules_out(self, guess: Guess) -> bool:
        """Whether `guess` has kept the one slot whose number of axes, or size, was refused."""
        if len(self.setback.blamed) != 1 or guess.forms.keys() < self.guess.forms.keys():
            return False
        if (slot := self.setback.blamed[0]) not in guess.forms:
            return False
        shape, refused = guess.shape(slot), self.guess.shape(slot)
        if guess.forms[slot].split("[")[0] != self.guess.forms[slot].split("[")[0]:
            return False
        if any(each.is_unpacked for each in self.setback.expected):
            return len(shape) == len(refused)
        demand = demand_of(self.setback.layer)
        if not (demand and demand.size and refused == self.setback.shape and len(refused) > 1):
            return False
        is_for_size = refused[demand.axis] != demand.size and len(shape) == len(refused)
        return is_for_size and shape[demand.axis] != demand.size


class InputSearch:
    """Iterate for the inputs that are worth a full trace. The first nearly always works."""

    def __init__(
        self,
        attempt: Attempt,
        constructor: Any,
        arguments: Mapping[str, Any],
        values: Mapping[str, Any],
    ) -> None:
        """`constructor` made the attempt's model from `arguments`."""
        request = msgspec.structs.replace(attempt.request, tracer="eager")
        self._attempt = replace(attempt, way=RunKind.IMPROVISED, request=request)
        model, self._values = attempt.subject.model, values
        method = signed_method(model, request.method)
        declared = {**values, **arguments}
        self._proposals = Proposals(unwrapped_model(model), method, constructor, declared)
        self._repairs = Repairs(self._proposals.declared)
        self._tried: set[str] = set()
        self._failures: list[_Failure] = []
        #: Whether the last trial gave a sequence layer the batch where it expects time.
        self._is_transposed = False
        #: How far the failure had got that was last tried again with gentler settings.
        self._doubted = -1

    def __iter__(self) -> Iterator[Candidate]:
        for guess in chain(self._proposals.first_guesses(), self._variations()):
            if self._is_spent():
                break
            if found := self._mended(guess) or self._mended_gently():
                yield self._candidate(self._batch_in_place(found))
        # Late failures on many inputs may have used up the turn of the first input alone.
        plainest = self._proposals.plainest_guess()
        if _key(plainest) not in self._tried and self._trial(plainest) is None:
            yield self._candidate(plainest)
        if self._failures and (furthest := self._furthest()).setback.may_need_weights:
            yield self._candidate(furthest.guess)

    def account(self) -> str:
        """What was tried, and how the input that got furthest failed."""
        if not self._failures:
            return ""
        texts = [f"'{as_typed(each.guess.inputs())}'" for each in self._failures[:_LISTED]]
        more = len(self._failures) - len(texts)
        tried = f"Tried {', '.join(texts)}{f' and {more} more' * (more > 0)}."
        furthest = self._furthest()
        text = as_typed(furthest.guess.inputs())
        return f"{tried} With '{text}', which got furthest, {furthest.error}"

    def _is_spent(self) -> bool:
        """The limits count trials and operations, and not time, which differs between machines."""
        operations = [failure.setback.progress for failure in self._failures]
        longest = max([_SHORT_RUN, *operations])
        return len(self._tried) >= MOST_TRIALS or sum(operations) > _MOST_PASSES * longest

    def _furthest(self) -> _Failure:
        return max(self._failures, key=lambda failure: failure.setback.progress)

    def _mended(self, guess: Guess) -> Guess | None:
        """`guess` if it runs, or what repairs make of it, as long as they lead somewhere."""
        frontier = Frontier(guess)
        repaired: dict[SearchBranch, _Failure] = {}
        best, stalled, patience = -1, 0, _PATIENCE
        while stalled < patience and not self._is_spent() and (taken := frontier.take()):
            candidate, branch = taken
            if _key(candidate) in self._tried or any(
                f.rules_out(candidate) for f in self._failures
            ):
                continue
            if (failure := self._trial(candidate) or self._coincidence(candidate)) is None:
                return candidate
            frontier.charge(branch)
            progress, earlier = failure.setback.progress, repaired.get(branch)
            stalled, best = 0 if progress > best else stalled + 1, max(best, progress)
            patience = _PATIENCE_BEHIND if best < self._furthest().setback.progress else _PATIENCE
            if earlier is None or failure.leads_on_from(earlier):
                is_sure = earlier is not None and failure.has_more_than(earlier)
                if earlier and progress > earlier.setback.progress:
                    kept = with_confirmed_sizes(candidate, earlier.guess, earlier.setback)
                    failure = replace(failure, guess=kept)
                repairs = self._repairs_of(failure, self._is_transposed)
                repaired[frontier.grow(branch, repairs, progress, is_sure)] = failure
        return None

    def _mended_gently(self) -> Guess | None:
        """The furthest failure may be due to our own settings. If others help, they are kept."""
        if not self._failures or (furthest := self._furthest()).setback.progress <= self._doubted:
            return None
        self._doubted, usual = furthest.setback.progress, self._attempt
        self._attempt = replace(usual, gradients=False, index=0)
        if (failure := self._trial(furthest.guess)) is None:
            return furthest.guess
        self._failures.pop()
        if failure.setback.progress <= self._doubted:
            self._attempt = usual
            return None
        self._tried.remove(_key(furthest.guess))
        self._failures.remove(furthest)
        return self._mended(furthest.guess)

    def _repairs_of(self, failure: _Failure, is_transposed: bool) -> Iterator[Guess]:
        guess, setback = failure.guess, failure.setback
        if is_transposed:
            yield self._transposed(guess)
        yield from reforms.asked_for(self._proposals, guess, setback)
        resized = self._repairs.of(guess, setback)
        yield from islice(resized, _LIKELY_SIZES)
        yield from islice(others := reforms.last_resorts(self._proposals, guess, setback), 3)
        yield from resized
        yield from others

    def _variations(self) -> Iterator[Guess]:
        """Changes with no evidence behind them, each time of the guess that has got furthest."""
        changes: dict[int, Iterator[Guess]] = {}
        spent: set[int] = set()
        while left := [n for n in range(len(self._failures)) if n not in spent]:
            number = max(left, key=lambda n: self._failures[n].setback.progress)
            changed = changes.setdefault(number, self._changes_of(self._failures[number].guess))
            if guess := next(changed, None):
                yield guess
            else:
                spent.add(number)

    def _changes_of(self, guess: Guess) -> Iterator[Guess]:
        yield guess.resized({"B": 1})
        for slot in list(guess.forms)[1:]:
            yield from islice(self._proposals.other_forms(guess, slot), 3)
        fixed = [[role] for role in guess.roles() if not ROLES[role].family]
        for roles in (*families(guess), *reversed(fixed)):
            for size in self._proposals.sizes_for(roles[0]):
                yield guess.resized(dict.fromkeys(roles, size))

    def _trial(self, guess: Guess) -> _Failure | None:
        """None if the model runs on `guess`, or gets to where it needs real values."""
        self._tried.add(_key(guess))
        trial = InputTrial(guess)
        try:
            with self._watching_the_batch(guess.sizes["B"]):
                trial.run(replace(self._attempt, inputs=guess.inputs()))
        except NeedsValues as need:
            if not (blamed := trial.doubtful_slots()):
                return None
            setback = Setback(str(need), trial.progress + 1, may_need_weights=True, blamed=blamed)
            self._failures.append(_Failure(guess, setback, TraceError(f"{need}.")))
            return self._failures[-1]
        except (RunFailed, TraceError) as error:
            if isinstance(error.__cause__, ImportError):
                raise
            self._failures.append(_Failure(guess, setback_of(error, trial), error))
            # The traceback would keep every tensor of the run alive.
            error.__cause__ = error.__context__ = error.__traceback__ = None
            return self._failures[-1]
        return None

    def _coincidence(self, guess: Guess) -> _Failure | None:
        """The failure of `guess`, which runs, once a named axis is no longer as long as another."""
        sizes = [size for slot in guess.forms for size in guess.shape(slot)]
        axes = [axis for form in guess.forms.values() for axis in axes_of(form)]
        for role, size in guess.named_sizes().items():
            if role in axes and sizes.count(size) > axes.count(role):
                return self._trial(guess.resized({role: 4 * size}))
        return None

    def _watching_the_batch(self, batch: int) -> ExitStack:
        """A sequence layer runs just as well on a transposed input, so only a look can tell."""
        self._is_transposed = False

        def look(layer: nn.Module, args: tuple[Any, ...]) -> None:
            if args and isinstance(args[0], Tensor) and args[0].dim() == 3:
                items, steps = args[0].shape[:2][:: 1 if layer.batch_first else -1]
                self._is_transposed |= steps == batch != items

        stack, layers = ExitStack(), self._attempt.subject.model.modules()
        if first := next((m for m in layers if isinstance(m, SEQUENCE_LAYERS)), None):
            stack.enter_context(first.register_forward_pre_hook(look))
        return stack

    def _batch_in_place(self, guess: Guess) -> Guess:
        """`guess`, which has just run, with its first two axes swapped if that puts them right."""
        if not self._is_transposed:
            return guess
        swapped = self._transposed(guess)
        return swapped if self._trial(swapped) is None and not self._is_transposed else guess

    def _transposed(self, guess: Guess) -> Guess:
        """A recurrent state has its batch in one place, however the layer takes its input."""
        states = self._proposals.offers.states
        forms = {slot: form for slot, form in guess.forms.items() if form not in states}
        return guess.reformed(
            {slot: _FIRST_TWO_AXES.sub(r"\2,\1", form) for slot, form in forms.items()}
        )

    def _candidate(self, guess: Guess) -> Candidate:
        """An axis that one of the user's values has sized takes that value's name."""
        names = {
            role: name
            for role in guess.roles()
            for name, value in self._values.items()
            if value == guess.sizes[role] and matches(ROLES[role].declared_as, name)
        }
        named = guess.named_sizes().keys() & guess.roles() - names.keys()
        dims = {role: guess.sizes[role] for role in _STATED if role in named}
        return Candidate(self._proposals.in_order(guess).inputs(names), dims)


def _key(guess: Guess) -> str:
    return str(guess.inputs())
