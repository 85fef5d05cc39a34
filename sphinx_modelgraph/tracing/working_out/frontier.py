"""The order in which repairs are tried.

A failure that got further than the one it repairs is a *lead*. The furthest lead is worked on
first, trying its own repairs before repairs of those, since a repair that gets no further is
usually a wrong turn. When a lead has cost too much, the one before it gets another turn.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sphinx_modelgraph.tracing.working_out.guesses import Guess

_MOST_COST = 9


@dataclass(eq=False)
class SearchBranch:
    """The repairs of one failure that are yet to be tried."""

    repairs: Iterator[Guess]
    #: How far the lead got that this branch belongs to, and the wrong turns taken since.
    lead: int
    cost: int = 0
    #: What each repair adds to the cost of the next.
    toll: int = 1


class Frontier:
    """The open branches that one first guess has led to."""

    def __init__(self, guess: Guess) -> None:
        self._branches = [SearchBranch(iter([guess]), -1)]

    def take(self) -> tuple[Guess, SearchBranch] | None:
        """The likeliest guess, and its branch. If it fails, `charge` the branch."""
        while open_ones := [branch for branch in self._branches if branch.cost < _MOST_COST]:
            branch = min(reversed(open_ones), key=lambda each: (-each.lead, each.cost))
            if guess := next(branch.repairs, None):
                return guess, branch
            self._branches.remove(branch)
        return None

    def charge(self, branch: SearchBranch) -> None:
        """Note that a guess of `branch` has failed."""
        branch.cost += branch.toll

    def grow(
        self, parent: SearchBranch, repairs: Iterator[Guess], progress: int, is_sure: bool
    ) -> SearchBranch:
        """Add the repairs of that failure. If the guess `is_sure`, it was no wrong turn."""
        if progress > parent.lead:
            branch = SearchBranch(repairs, progress)
        elif is_sure:
            branch = SearchBranch(repairs, parent.lead, parent.cost - parent.toll)
        else:
            branch = SearchBranch(repairs, parent.lead, parent.cost, toll=5)
        self._branches.append(branch)
        return branch
