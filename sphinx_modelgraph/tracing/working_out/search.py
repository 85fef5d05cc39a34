"""Trying guesses at an input, without weights, until the model runs on one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
from torch import Tensor, nn

from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.request import Inputs
from sphinx_modelgraph.tracing.attempts import Attempt, RunFailed, RunKind
from sphinx_modelgraph.tracing.fallbacks import gentler
from sphinx_modelgraph.tracing.recording.runs import signed_method, unwrapped_model
from sphinx_modelgraph.tracing.running.execution import NeedsValues
from sphinx_modelgraph.tracing.working_out.conventions import matches
from sphinx_modelgraph.tracing.working_out.guesses import ROLES, Guess, as_typed
from sphinx_modelgraph.tracing.working_out.layers import SEQUENCE_LAYERS
from sphinx_modelgraph.tracing.working_out.proposals import Proposals
from sphinx_modelgraph.tracing.working_out.repairs import Repairs, Setback, families

MOST_TRIALS = 64
#: Trials that fail late are costly, so together they may run only this many whole models.
_MOST_PASSES = 12
_SHORT_RUN = 200
#: Repairs of one guess stop after this many that got no further.
_PATIENCE = 6
_LISTED = 5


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
        self._failures: list[tuple[Guess, Setback, RunFailed | TraceError]] = []
        #: Whether the last trial gave a sequence layer the batch where it expects time.
        self._is_transposed = False

    def __iter__(self) -> Iterator[Inputs]:
        for guess in chain(self._proposals.first_guesses(), self._variations()):
            if self._is_spent():
                break
            if found := self._mended(guess):
                yield self._named(self._batch_in_place(found))
        if self._failures:
            guess, setback, _ = self._furthest()
            if setback.may_need_weights:
                yield self._named(guess)

    def account(self) -> str:
        """What was tried, and how the input that got furthest failed."""
        if not self._failures:
            return ""
        texts = [f"'{as_typed(guess.inputs())}'" for guess, _, _ in self._failures[:_LISTED]]
        more = len(self._failures) - len(texts)
        tried = f"Tried {', '.join(texts)}{f' and {more} more' * (more > 0)}."
        guess, _, error = self._furthest()
        return f"{tried} With '{as_typed(guess.inputs())}', which got furthest, {error}"

    def _is_spent(self) -> bool:
        """The limits count trials and operations, and not time, which differs between machines."""
        operations = [setback.progress for _, setback, _ in self._failures]
        longest = max([_SHORT_RUN, *operations])
        return len(self._tried) >= MOST_TRIALS or sum(operations) > _MOST_PASSES * longest

    def _furthest(self) -> tuple[Guess, Setback, RunFailed | TraceError]:
        return max(self._failures, key=lambda failure: failure[1].progress)

    def _mended(self, guess: Guess) -> Guess | None:
        """`guess` if it runs, or what repairs make of it, as long as they get no less far."""
        pending, best, patience = [(iter([guess]), -1)], -1, _PATIENCE
        while pending and patience and not self._is_spent():
            candidates, floor = pending[-1]
            candidate = next((c for c in candidates if str(c.inputs()) not in self._tried), None)
            if candidate is None:
                pending.pop()
                continue
            if (setback := self._trial(candidate)) is None:
                return candidate
            patience = _PATIENCE if setback.progress > best else patience - 1
            best = max(best, setback.progress)
            if setback.progress >= floor:
                repairs = chain(
                    self._proposals.with_named_parameters(candidate, setback.message),
                    self._repairs.of(candidate, setback),
                )
                pending.append((repairs, setback.progress))
        return None

    def _variations(self) -> Iterator[Guess]:
        """Changes with no evidence behind them, each time of the guess that has got furthest."""
        changes: dict[int, Iterator[Guess]] = {}
        spent: set[int] = set()
        while left := [n for n in range(len(self._failures)) if n not in spent]:
            number = max(left, key=lambda n: self._failures[n][1].progress)
            changed = changes.setdefault(number, self._changes_of(self._failures[number][0]))
            if guess := next(changed, None):
                yield guess
            else:
                spent.add(number)

    def _changes_of(self, guess: Guess) -> Iterator[Guess]:
        yield from self._proposals.other_forms(guess)
        fixed = [[role] for role in guess.roles() if not ROLES[role].family]
        for roles in (*families(guess), *reversed(fixed)):
            for size in self._proposals.sizes_for(roles[0]):
                yield guess.resized(dict.fromkeys(roles, size))

    def _trial(self, guess: Guess) -> Setback | None:
        """None if the model runs on `guess`, or gets to where it needs real values."""
        inputs = guess.inputs()
        self._tried.add(str(inputs))
        try:
            with self._watching_the_batch(guess.sizes["B"]):
                _measure(replace(self._attempt, inputs=inputs))
        except NeedsValues:
            return None
        except (RunFailed, TraceError) as error:
            setback = _setback(error)
            self._failures.append((guess, setback, error))
            # The traceback would keep every tensor of the run alive.
            error.__cause__ = error.__context__ = error.__traceback__ = None
            return setback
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
        swapped = guess.reformed(
            {name: re.sub(r"\[(\w+),(\w+)", r"[\2,\1", form) for name, form in guess.forms.items()}
        )
        return swapped if self._trial(swapped) is None and not self._is_transposed else guess

    def _named(self, guess: Guess) -> Inputs:
        """An axis that one of the user's values has sized takes that value's name."""
        names = {
            role: name
            for role in guess.roles()
            for name, value in self._values.items()
            if value == guess.sizes[role] and matches(ROLES[role].declared_as, name)
        }
        return guess.inputs(names)


def _measure(attempt: Attempt) -> None:
    assert attempt.inputs is not None
    try:
        attempt.measure(attempt.inputs.axis_sizes({}))
    except RunFailed as failure:
        if (other := gentler(attempt, failure)) is None:
            raise
        try:
            _measure(other)
        except RunFailed:
            raise failure from failure.__cause__


def _setback(error: RunFailed | TraceError) -> Setback:
    message = str(error.__cause__ or error)
    if not isinstance(error, RunFailed) or error.site is None:
        return Setback(message, 0)
    site = error.site
    # torch raises RuntimeError for what it cannot do without weights; a model's own checks do not.
    doubtful = not error.certain and isinstance(error.__cause__, RuntimeError)
    shape = site.shapes[0] if site.shapes else ()
    return Setback(message, site.progress, site.layer, shape, doubtful)
