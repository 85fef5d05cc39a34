"""Guesses with other forms or further slots, from the way in which a trial failed."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice, product, zip_longest

from sphinx_modelgraph.tracing.working_out import conventions
from sphinx_modelgraph.tracing.working_out.guesses import (
    DICT,
    ROLES,
    Guess,
    axes_of,
    dtype_of,
    entry_slot,
)
from sphinx_modelgraph.tracing.working_out.layers import Demand, demand_of
from sphinx_modelgraph.tracing.working_out.proposals import Proposals
from sphinx_modelgraph.tracing.working_out.setbacks import ExpectedAxes, Setback
from sphinx_modelgraph.tracing.working_out.signatures import missing_arguments

_MOST_BLAMED = 2
_MOST_FORMS = 5
_ABOUT_INDICES = re.compile(r"used as indices|^(get|set)item needs")
_ABOUT_DTYPES = re.compile(r"dtype|scalar type|\b(Long|Bool|Float|long|boolean)\b")


def asked_for(proposals: Proposals, guess: Guess, setback: Setback) -> Iterator[Guess]:
    """What the failing code asked for: a key, a parameter that was None, or certain axes."""
    yield from _with_keys(proposals, guess, setback.keys)
    yield from _with_parameters(proposals, guess, setback)
    # A name that is no parameter may be an entry that `get` did not find, or that `**` left out.
    names = missing_arguments(setback.message) or setback.absent[:1]
    dicts = [slot for slot, form in guess.forms.items() if form == DICT]
    yield from _with_keys(proposals, guess, product(dicts, names[:1]))
    for expected in setback.expected:
        yield from _with_axes(proposals, guess, expected)
    if demand := demand_of(setback.layer):
        misfits = [slot for slot in _reached(guess, setback) if not _fits(guess, slot, demand)]
        yield from _as_demanded(proposals, guess, demand, misfits)


def last_resorts(proposals: Proposals, guess: Guess, setback: Setback) -> Iterator[Guess]:
    """Other forms for the slots that are to blame, where no size helps."""
    blamed = setback.blamed[:_MOST_BLAMED]
    for slot in blamed:
        yield from _retyped(guess, slot, setback.message)
    frames = guess.sizes["frames"]
    if frames % 2 == 0 and any("frames" in axes_of(guess.forms[slot]) for slot in blamed):
        # A causal model of video takes its first frame apart from the rest.
        yield guess.resized({"frames": frames + 1})
    for turn in zip_longest(*(_most_unlike(proposals, guess, slot) for slot in blamed)):
        for slot, other in zip(blamed, turn, strict=True):
            if other is not None:
                # Slots of one form that fail together are mostly of one kind.
                alike = [each for each in setback.blamed if guess.forms[each] == guess.forms[slot]]
                yield other.reformed(dict.fromkeys(alike, other.forms[slot]))
                yield other
    if demand := demand_of(setback.layer):
        yield from _as_demanded(proposals, guess, demand, _reached(guess, setback))


def _retyped(guess: Guess, slot: str, message: str) -> Iterator[Guess]:
    if _ABOUT_INDICES.search(message):
        yield from (guess.reformed({slot: form}) for form in conventions.SELECTORS)
    elif _ABOUT_DTYPES.search(message) and (dtype := dtype_of(guess.forms[slot])):
        for other in ("int64", "float", "bool"):
            yield guess.reformed({slot: guess.forms[slot].replace(f"{dtype}[", f"{other}[")})


def _most_unlike(proposals: Proposals, guess: Guess, slot: str) -> list[Guess]:
    """Other forms for `slot`. One that only has other lengths than an earlier one comes last."""

    def outline(other: Guess) -> str:
        return re.sub(r"\b(T|steps|samples)\b", "", other.forms[slot])

    others = list(islice(proposals.other_forms(guess, slot), 2 * _MOST_FORMS))
    outlines = [outline(each) for each in (guess, *others)]
    repeats = [outlines[n + 1] in outlines[: n + 1] for n in range(len(others))]
    return [others[n] for n in sorted(range(len(others)), key=repeats.__getitem__)][:_MOST_FORMS]


def _with_keys(
    proposals: Proposals, guess: Guess, keys: Iterable[tuple[str, str]]
) -> Iterator[Guess]:
    owners = [*guess.forms, *proposals.unset(guess)]
    for owner, key in keys:
        slot = entry_slot(owner, key)
        if owner in owners and "/" not in key and slot not in guess.forms:
            emptied = guess.reformed({owner: DICT})
            yield proposals.with_slot(emptied, slot) if key else emptied


def _with_parameters(proposals: Proposals, guess: Guess, setback: Setback) -> Iterator[Guess]:
    """A parameter keeps its name on its way through the layers, or nearly so."""
    unset = proposals.unset(guess)
    passed_on = [name for name in setback.absent if name in unset]
    alike = [name for word in setback.absent for name in get_close_matches(word, passed_on, 1, 0.8)]
    named = [word for word in re.findall(r"\w+", setback.message) if word in unset]
    for name in dict.fromkeys([*named, *alike]):
        yield proposals.with_slot(guess, name)
    if len(passed_on) > 1:
        for name in passed_on:
            guess = proposals.with_slot(guess, name)
        yield guess


def _with_axes(proposals: Proposals, guess: Guess, expected: ExpectedAxes) -> Iterator[Guess]:
    for slot in (slot for slot in guess.forms if slot in expected.slots):
        rank = len(guess.shape(slot))
        words = expected.words
        if rank != expected.rank:
            # The tensor has gained or lost axes on its way, and would do so again.
            words = ("_",) * (rank + len(words) - expected.rank)
        if words:
            yield from islice(proposals.forms_with_axes(guess, slot, words), _MOST_FORMS)


def _reached(guess: Guess, setback: Setback) -> list[str]:
    """The slots that the failing layer was given just as they came."""
    slots = setback.blamed or guess.forms
    return [
        slot for slot in slots if axes_of(guess.forms[slot]) and guess.shape(slot) == setback.shape
    ]


def _fits(guess: Guess, slot: str, demand: Demand) -> bool:
    """Whether no more than a size can be wrong with the form of `slot`."""
    form = guess.forms[slot]
    axes = axes_of(form)
    if form in demand.forms:
        return True
    if dtype_of(form) != dtype_of(demand.forms[0]) or len(axes) < 2:
        return False
    is_free = [isinstance(axis, str) and bool(ROLES[axis].family) for axis in axes]
    if demand.axis == -1:
        return not is_free[-1]
    return len(axes) == len(axes_of(demand.forms[0])) and not is_free[1] and all(is_free[2:])


def _as_demanded(
    proposals: Proposals, guess: Guess, demand: Demand, slots: list[str]
) -> Iterator[Guess]:
    sizes = {demand.role: demand.size} if demand.size else {}
    for form in proposals.offers.in_order(demand.forms)[:2] if slots else ():
        # Other slots of the same form are often meant to match.
        alike = [slot for slot in guess.forms if guess.forms[slot] == guess.forms[slots[0]]]
        for slot in slots if len(guess.forms) > 1 else ():
            yield guess.reformed({slot: form}).fixed(slot, sizes)
        yield guess.reformed(dict.fromkeys(alike, form)).resized(sizes)
