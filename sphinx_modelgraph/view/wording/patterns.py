"""The order of unlike layers in plain words: "3 dense, then 58 with experts"."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby

from sphinx_modelgraph.view.wording.text import listed

_MOST_RUNS = 3
# In characters.
_LONGEST_LIST = 30


def sequence_text(names: Sequence[str]) -> str:
    """How the kinds of layer that `names` lists follow each other."""
    runs = [(name, len(list(run))) for name, run in groupby(names)]
    if len(runs) <= _MOST_RUNS:
        return ", then ".join(f"{count} {name}" for name, count in runs)
    if period := _period(names):
        counts = Counter(names[:period])
        if period == len(counts):
            return f"{listed(counts, len(counts))} in turn"
        return " : ".join(f"{count} {name}" for name, count in counts.most_common())
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())


def where_text(presence: Sequence[bool]) -> str:
    """Which members have something: "in the first 3", "in 1 of every 4", "in 12 of 48"."""
    count, total = sum(presence), len(presence)
    for end, run in (("first", presence[:count]), ("last", presence[total - count :])):
        if all(run):
            return f"in the {end} {count}" if count > 1 else f"only in the {end}"
    # What only one member has cannot recur, and a long stack may have many such things.
    if count > 1 and (period := _period(presence)):
        return f"in {sum(presence[:period])} of every {period}"
    return f"in {count} of {total}"


def values_text(values: Sequence[str]) -> str:
    """The values of a setting in turn: "12, 24, 36", or "1, 2, 4 … 512 (3 times)"."""
    counts = Counter(values)
    if len(counts) == 2 and len(values) > 3:
        (usual, _), (rare, _) = counts.most_common()
        return f"{rare} {where_text([value == rare for value in values])}, else {usual}"
    period = _period(values)
    times = len(values) // period if period and not len(values) % period else 1
    once = values[: len(values) // times]
    text = ", ".join(once)
    if len(text) > _LONGEST_LIST and len(once) > 3:
        text = f"{', '.join(once[: 3 if len(once[0]) < 4 else 1])} … {once[-1]}"
    return f"{text} ({times} times)" if times > 1 else text


def _period(values: Sequence[Hashable]) -> int:
    """The length of the shortest pattern that comes at least twice and fills `values`, or 0."""
    lengths = range(1, len(values) // 2 + 1)
    return next((length for length in lengths if values[length:] == values[:-length]), 0)
