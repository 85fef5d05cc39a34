"""The lengths at which a list of keys repeats itself, found in about linear time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

# Keys that repeat with one period do so with all its multiples. Only the first few are offered.
_MOST_MULTIPLE = 4


class Periods:
    """Tells where a pattern of keys comes again. It is fastest if asked from left to right.

    In `a b a b a c`, the period 2 starts at 0 and ends at 5.
    """

    def __init__(self, keys: Sequence[Hashable]) -> None:
        numbers: dict[Hashable, int] = {}
        self._keys = [numbers.setdefault(key, len(numbers)) for key in keys]
        self._places: dict[int, list[int]] = defaultdict(list)
        for index, key in enumerate(self._keys):
            self._places[key].append(index)
        #: For each period, the last stretch that was found to have it.
        self._stretches: dict[int, range] = {}
        self.has_repeats = len(numbers) < len(keys)

    def at(self, start: int, longest: int, tries: int | None = None) -> Iterator[int]:
        """The lengths of the patterns that begin at `start` and come twice, shortest first.

        With `tries`, only so many of the places at which the first key comes again are tried.
        """
        places = self._places[self._keys[start]]
        shortest = covered = 0
        later = places[bisect_right(places, start) : bisect_right(places, start + longest)]
        for again in later[:tries]:
            period = again - start
            if again + period <= covered and period > _MOST_MULTIPLE * shortest:
                continue
            if again + period <= (end := self.end(start, period)):
                if end > covered:
                    shortest, covered = period, end
                yield period

    def end(self, start: int, period: int) -> int:
        """The first place after `start` at which the keys break the period."""
        keys, known = self._keys, self._stretches.get(period, range(0))
        if start not in known:
            stop = start
            while stop + period < len(keys) and keys[stop] == keys[stop + period]:
                stop += 1
            known = self._stretches[period] = range(start, stop + 1)
        return known[-1] + period
