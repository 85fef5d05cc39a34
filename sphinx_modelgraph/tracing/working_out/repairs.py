"""Guesses with other sizes, from the way in which a trial failed."""

import math
import re
from collections.abc import Iterator, Sequence

from sphinx_modelgraph.tracing.working_out.declarations import Declarations
from sphinx_modelgraph.tracing.working_out.guesses import ROLES, Guess, axes_of
from sphinx_modelgraph.tracing.working_out.layers import demand_of
from sphinx_modelgraph.tracing.working_out.setbacks import Setback

#: Sizes that authors choose, preferred where an estimate comes close to one.
_ROUND_LENGTHS = (100, 128, 256, 500, 512, 1000, 1024, 2000, 2048, 3000, 4096, 16000)
_ROUND_SIDES = (8, 16, 28, 32, 48, 64, 84, 96, 112, 128, 160, 192, 224, 256, 299, 320, 384, 512)
_MOST_ELEMENTS = 2**29
_MOST_TOKENS = 8192
_SHORTEST_SIDE = 5
_TOO_SMALL = re.compile(
    r"too (small|short)|greater than actual input|more than 1 (value|spatial)|maximum size for"
    r"|padding size should be less|smaller than kernel|at least \d|non-zero|expected 0 < n_fft",
    re.IGNORECASE,
)
#: The size that came to a matrix product, and the one that was due.
_PRODUCT = re.compile(
    r"\(\d+x(\d+) and (\d+)x\d+\)|, (\d+)\] X \[(\d+),"
    r"|to be: \[\d+, (\d+)\] but got: \[\d+, (\d+)\]"
)
#: Two sizes that should be equal, of which only one is that of a tensor.
_DISAGREEMENT = re.compile(
    r"sum exactly to (\d+).*split_sizes=\[([\d, ]+)\]|to have (\d+) channels, but got (\d+)"
    r"|size of the tensor \((\d+)\) must.*size \((\d+)\)"
)
_RESHAPE = re.compile(r"shape '\[([\d, ]+)\]' is invalid for input of size (\d+)")
_NOT_A_SIZE = re.compile(r"(dim|dimension|axis|number|rank) \d+|\d+[- ]dim", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.]\w)|(?<=\dx)\d+|\d+(?=x\d)")


class Repairs:
    """Remembers what sizes reached a layer, so that each estimate improves on the last."""

    def __init__(self, declared: Declarations) -> None:
        self._declared = declared
        #: For a place and an axis: each size of the axis, and the size that then arrived there.
        self._arrivals: dict[tuple[object, ...], dict[int, int]] = {}

    def of(self, guess: Guess, setback: Setback) -> Iterator[Guess]:
        """Guesses that might get past `setback`, the likeliest first."""
        return filter(_is_plausible, self._candidates(guess, setback))

    def _candidates(self, guess: Guess, setback: Setback) -> Iterator[Guess]:
        demand, shape = demand_of(setback.layer), setback.shape
        if _TOO_SMALL.search(setback.message):
            for roles in families(guess):
                factor = 4 if len(roles) == 1 else 2
                yield guess.resized({role: factor * guess.sizes[role] for role in roles})
            return
        slots = setback.blamed or list(guess.forms)
        if demand and demand.size and len(shape) > 1 and shape[demand.axis] != demand.size:
            got = shape[demand.axis]
            yield from _substituted(guess, slots, got, demand.size)
            yield from _adjusted(guess, slots, got, demand.size)
            if demand.axis == -1:
                # A flattened image reaches a linear layer, but hardly ever a convolution.
                yield from self._rescaled(guess, slots, got, demand.size, setback.layer)
            return
        readings = _disagreeing_sizes(setback)
        for got, wanted in readings[:1]:
            yield from _scaled_alone(guess, slots, got, wanted)
        for got, wanted in readings:
            yield from _substituted(guess, slots, got, wanted)
        for got, wanted in readings:
            yield from _lengthened(guess, slots, wanted - got) if setback.unequal else ()
            yield from _adjusted(guess, slots, got, wanted)
            yield from self._rescaled(guess, slots, got, wanted, setback.progress)
        if not readings or "shape" in setback.message:
            widths = self._declared.sizes(ROLES["features"])
            yield from _as_many_tokens(guess, setback.message, widths)
            named = map(self._declared.size_named, re.findall(r"\w+_\w+", setback.message))
            yield from _as_the_message_says(guess, slots, setback.message, [*filter(None, named)])

    def _rescaled(
        self, guess: Guess, slots: Sequence[str], got: int, wanted: int, place: object
    ) -> Iterator[Guess]:
        """Larger or smaller inputs, with which `wanted` might arrive where `got` did."""
        axes = {axis for slot in slots for axis in axes_of(guess.forms[slot])}
        for family in (
            family for family in families(guess) if family[0] in axes and got and wanted
        ):
            seen = self._arrivals.setdefault((place, wanted, *family), {})
            seen[guess.sizes[family[0]]] = got
            for size in _estimates(seen, guess.sizes[family[0]], wanted, len(family)):
                yield guess.resized(dict.fromkeys(family, size))


def _disagreeing_sizes(setback: Setback) -> list[tuple[int, int]]:
    """Each reading of the failure as a size that came, and the one that was due."""
    if found := _PRODUCT.search(setback.message):
        got, wanted = (int(size) for size in found.groups() if size)
        return [(got, wanted)] if got and wanted else []
    pairs = list(setback.unequal)
    if found := _DISAGREEMENT.search(setback.message):
        one, other = (sum(map(int, sizes.split(","))) for sizes in found.groups() if sizes)
        pairs.insert(0, (one, other))
    elif found := _RESHAPE.search(setback.message):
        pairs.append((int(found[2]), math.prod(map(int, found[1].split(",")))))
    return [reading for pair in pairs if all(pair) for reading in (pair, pair[::-1])]


def _substituted(guess: Guess, slots: Sequence[str], got: int, wanted: int) -> Iterator[Guess]:
    """Guesses that take `got`, which arrived where `wanted` was due, for the size of an axis."""
    for slot, place, size in _axes(guess, slots):
        if size == got:
            yield from _with_size(guess, slot, place, wanted)


def _adjusted(guess: Guess, slots: Sequence[str], got: int, wanted: int) -> Iterator[Guess]:
    """Inputs are often cut into patches, or joined, on their way to the first layer."""
    widths = [axis for axis in _axes(guess, slots) if not _family_at(guess, *axis[:2])]
    for slot, place, size in widths:
        if got % size == 0 and size * wanted % got == 0:
            yield from _with_size(guess, slot, place, size * wanted // got)
    for slot, place, size in widths:
        if size < got and size + wanted > got:
            yield from _with_size(guess, slot, place, size + wanted - got)


def _lengthened(guess: Guess, slots: Sequence[str], more: int) -> Iterator[Guess]:
    """A sequence is often joined to others, such as the patches of an image."""
    for slot, place, size in _axes(guess, slots) if len(guess.forms) > 1 else ():
        if _family_at(guess, slot, place) == "tokens" and 0 < size + more <= _MOST_TOKENS:
            yield from _with_size(guess, slot, place, size + more)


def _axes(guess: Guess, slots: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """The slot, the number and the size of each axis but the batch."""
    for slot in slots:
        for place, size in enumerate(guess.shape(slot)):
            axis = axes_of(guess.forms[slot])[place]
            # A lone input has its numbers from an example, which is no use once they are wrong.
            is_open = len(guess.forms) > 1 and (slot, place) not in guess.settled
            if axis != "B" and (isinstance(axis, str) or is_open):
                yield slot, place, size


def _family_at(guess: Guess, slot: str, place: int) -> str:
    axis = axes_of(guess.forms[slot])[place]
    return ROLES[axis].family if isinstance(axis, str) else ""


def _with_size(guess: Guess, slot: str, place: int, size: int) -> Iterator[Guess]:
    """Lengths are mostly shared between inputs, and widths are mostly each input's own."""
    role = axes_of(guess.forms[slot])[place]
    if isinstance(role, int):
        yield guess.with_axis(slot, place, size)
        return
    family = dict.fromkeys(_alike(guess, role), size)
    is_shared = sum(role in axes_of(form) for form in guess.forms.values()) > 1
    if is_shared and not ROLES[role].family:
        yield guess.fixed(slot, family)
    if not (is_shared and role == "T" and size < _SHORTEST_SIDE):
        yield guess.resized(family)
    if is_shared:
        yield guess.fixed(slot, family)
    if len(family) > 1:
        yield guess.resized({role: size})


def _scaled_alone(guess: Guess, slots: Sequence[str], one: int, other: int) -> Iterator[Guess]:
    """Of two inputs that had one size, one may be meant to be a multiple of the other."""
    factor, rest = divmod(max(one, other), min(one, other))
    for family in families(guess) if factor > 1 and not rest else ():
        sharing = [slot for slot in slots if family[0] in axes_of(guess.forms[slot])]
        for slot in sharing if len(sharing) > 1 else ():
            yield guess.fixed(slot, {role: factor * guess.sizes[role] for role in family})


def _is_plausible(guess: Guess) -> bool:
    """Many models happen to run on an image of two pixels, which would mislead a reader."""
    shapes = map(guess.shape, guess.forms)
    sides = (guess.sizes[role] for family in families(guess) if len(family) > 1 for role in family)
    return all(0 < math.prod(shape) <= _MOST_ELEMENTS for shape in shapes) and all(
        side >= _SHORTEST_SIDE for side in sides
    )


def with_confirmed_sizes(guess: Guess, earlier: Guess, setback: Setback) -> Guess:
    """`guess` got past the sizes that disagreed in `setback`, so later repairs keep its own."""
    if len(guess.forms) == 1 or not _disagreeing_sizes(setback):
        return guess
    for slot, place, size in list(_axes(guess, setback.blamed[:1])):
        before = earlier.shape(slot)
        is_resized = len(before) == len(guess.shape(slot)) and before[place] != size
        if is_resized and _family_at(guess, slot, place) in ("", "tokens"):
            guess = guess.settling(slot, place)
    return guess


def families(guess: Guess) -> list[list[str]]:
    """The axes of `guess` that may have any size, grouped as they are resized together."""
    grouped: dict[str, list[str]] = {}
    for role in guess.roles():
        if family := ROLES[role].family:
            grouped.setdefault(family, []).append(role)
    return sorted(grouped.values(), key=len, reverse=True)


def _alike(guess: Guess, role: str) -> list[str]:
    return next((family for family in families(guess) if role in family), [role])


def _estimates(seen: dict[int, int], last: int, wanted: int, axes: int) -> list[int]:
    """Sizes for `axes` equal axes. What arrives grows about as their product, less a margin."""

    def side(count: int) -> float:
        return float(count ** (1 / axes))

    estimate = last * side(wanted) / side(seen[last])
    if others := [size for size in seen if seen[size] != seen[last]]:
        other = min(others, key=lambda size: abs(seen[size] - wanted))
        slope = (last - other) / (side(seen[last]) - side(seen[other]))
        estimate = last + slope * (side(wanted) - side(seen[last]))
    elif len(seen) > 1:
        return []  # This axis has no say in what arrives.
    lowest = max((size for size in seen if seen[size] < wanted), default=0)
    highest = min((size for size in seen if seen[size] > wanted), default=math.inf)
    rounds, slack = (_ROUND_SIDES, 0.15) if axes > 1 else (_ROUND_LENGTHS, 0.02)
    near = [size for size in rounds if abs(size - estimate) <= slack * estimate]
    near.sort(key=lambda size: abs(size - estimate))
    halfway = [(lowest + int(highest)) // 2] if lowest and highest < math.inf else []
    return [size for size in (*near[:1], round(estimate), *halfway) if lowest < size < highest]


def _as_many_tokens(guess: Guess, message: str, widths: list[int]) -> Iterator[Guess]:
    """An error may count the batch's tokens against vectors, or numbers, of one of `widths`."""
    numbers = [int(number) for number in _NUMBER.findall(message)]
    batch = guess.sizes["B"] if "B" in guess.roles() else 1
    if "T" in guess.roles() and len(numbers) == 2 and numbers[0] == batch * guess.sizes["T"]:
        for width in (*sorted(widths, reverse=True), 1):
            length, rest = divmod(numbers[1], batch * width)
            if not rest and length <= _MOST_TOKENS:
                yield guess.resized({"T": length})


def _as_the_message_says(
    guess: Guess, slots: Sequence[str], message: str, named: list[int]
) -> Iterator[Guess]:
    """Many errors name the size that came and the one that was due: "3000, but found 256".

    `named` are the sizes that the model declares under a name that the message mentions.
    """
    found = map(int, _NUMBER.findall(_NOT_A_SIZE.sub("", message)))
    numbers = list(dict.fromkeys([*named, *found]))
    if len(numbers) > 8:
        return
    roles = [role for role in guess.roles() if role != "B"]
    own = {guess.sizes[role] for role in guess.roles()}
    due = [number for number in numbers if number in named or number not in (0, *own)]
    blamed = [role for role in roles if guess.sizes[role] in numbers]
    if re.search("divisible|multiple of", message):
        for family in families(guess):
            for step in due[:2]:
                yield guess.resized({r: -(-guess.sizes[r] // step) * step for r in family})
        return
    for slot, place, size in _axes(guess, slots) if len(guess.forms) > 1 else ():
        for number in due[:2] if size in numbers and not _family_at(guess, slot, place) else ():
            yield guess.with_axis(slot, place, number)
    # An error that gives only what was due may name the axis in words.
    blamed = blamed or [role for role in roles if role.rstrip("s") in message.lower()]
    for role in blamed:
        family = _alike(guess, role)
        if 1 < len(family) <= len(due):
            yield guess.resized(dict(zip(family, due, strict=False)))
        for number in due[:2]:
            yield guess.resized(dict.fromkeys(family, number))
