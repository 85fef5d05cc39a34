"""A size as arithmetic on named axes, and its text.

A quotient such as T/7 is exact where the division is, and is rounded up or down elsewhere. So
8·(T/8), which pads T to a multiple of 8, is not simplified to T.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple


class SizeTerm(NamedTuple):
    """`times · (ratio · factors)`. A factor is the name of an axis, or a sum in brackets."""

    factors: tuple[str, ...]
    ratio: Fraction = Fraction(1)
    times: int = 1
    #: Some run showed that the part in brackets is rounded.
    is_rounded: bool = False

    def scaled(self, factor: Fraction) -> "SizeTerm":
        """This term times `factor`, which must leave it a whole number."""
        if not self.is_rounded:
            ratio = self.ratio * self.times * abs(factor)
            return SizeTerm(self.factors, abs(ratio), 1 if ratio * factor > 0 else -1)
        times = self.times * factor
        return self._replace(times=times.numerator, ratio=self.ratio / times.denominator)

    def __str__(self) -> str:
        """The text without its sign."""
        numerator, denominator = self.ratio.as_integer_ratio()
        text = "·".join([str(numerator), *self.factors] if numerator > 1 else self.factors)
        if denominator > 1:
            text += f"/{denominator}"
        return text if abs(self.times) == 1 else f"{abs(self.times)}·({text})"


class Expression(NamedTuple):
    """A sum of terms and a constant."""

    terms: tuple[SizeTerm, ...]
    offset: int = 0

    @property
    def is_rounded(self) -> bool:
        """Whether some run showed that a quotient in it is rounded."""
        return any(term.is_rounded for term in self.terms)

    def scaled(self, factor: Fraction | int) -> "Expression":
        """This expression times `factor`, which must leave it a whole number."""
        source = self if factor.denominator == 1 else Expression((self.as_term(),))
        terms = tuple(term.scaled(Fraction(factor)) for term in source.terms)
        return Expression(terms, int(source.offset * factor))

    def plus(self, offset: int) -> "Expression":
        """This expression with a constant added."""
        return Expression(self.terms, self.offset + offset)

    def as_term(self) -> SizeTerm:
        """One term that stands for all of it."""
        if len(self.terms) == 1 and not self.offset:
            return self.terms[0]
        return SizeTerm((f"({self})",), is_rounded=self.is_rounded)

    def __str__(self) -> str:
        parts = [f"{'+' if term.times > 0 else '-'}{term}" for term in self.terms]
        if self.offset:
            parts.append(f"{self.offset:+}")
        return "".join(sorted(parts, key=lambda part: part[0] == "-")).removeprefix("+")


def product(factors: Iterable[Expression], order: Sequence[str]) -> Expression:
    """The product, with its axes in the `order` of the input and its brackets after them."""
    terms = [factor.as_term() for factor in factors]
    names = [name for term in terms for name in term.factors]
    names.sort(key=lambda name: order.index(name) if name in order else len(order))
    ratio = math.prod((term.ratio for term in terms), start=Fraction(1))
    whole = SizeTerm(tuple(names), ratio, is_rounded=any(term.is_rounded for term in terms))
    return Expression((whole.scaled(Fraction(math.prod(term.times for term in terms))),))


def total(parts: Iterable[Expression]) -> Expression:
    """The sum, in which terms with the same factors are one."""
    alike: dict[tuple[str, ...], list[SizeTerm]] = {}
    offset = 0
    for part in parts:
        offset += part.offset
        for term in part.terms:
            alike.setdefault(term.factors, []).append(term)
    terms = []
    for factors, group in alike.items():
        finest = min(term.ratio for term in group)
        unit = SizeTerm(factors, finest, is_rounded=any(term.is_rounded for term in group))
        # T + T/2 is a rounding of 3·(T/2), but 8·(T/8) - T is not 0.
        is_multiple = all(term.times > 0 and term.ratio % finest == 0 for term in group)
        if unit.is_rounded and not is_multiple:
            terms += group
        elif count := sum(term.ratio * term.times for term in group) / finest:
            terms.append(unit.scaled(count))
    return Expression(tuple(terms), offset)
