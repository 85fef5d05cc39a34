"""Guesses at a model's whole input: which parameters to give, and which offer to take for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter
from itertools import chain, combinations, islice
from keyword import iskeyword
from typing import Any

from torch import nn

from sphinx_modelgraph.request import TensorSpec
from sphinx_modelgraph.tracing.working_out import conventions, examples, layers, signatures
from sphinx_modelgraph.tracing.working_out.conventions import input_row, matches
from sphinx_modelgraph.tracing.working_out.declarations import Declarations
from sphinx_modelgraph.tracing.working_out.guesses import DICT, ROLES, Guess, axes_of, dtype_of
from sphinx_modelgraph.tracing.working_out.offers import Offer, Offers

_MOST_SUBSETS = 8


class Proposals:
    """Guesses for `method` of `model`. `constructor` made the model from `arguments`."""

    def __init__(
        self, model: nn.Module, method: Any, constructor: Any, arguments: Mapping[str, Any]
    ) -> None:
        self._model, self._method, self._constructor = model, method, constructor
        self.declared = Declarations(model, constructor, arguments)
        own = signatures.own_parameters(method).values()
        named = [parameter for parameter in own if signatures.is_named(parameter)]
        # A `forward(*args)` is taken to want one tensor.
        named = named or [Parameter("input", Parameter.POSITIONAL_ONLY)]
        self._parameters = {parameter.name: parameter for parameter in named}
        self.offers = Offers(model, method, self.declared)
        self._sizes = {role: self.sizes_for(role)[0] for role in ROLES}
        self._sizes["patch"] = layers.patch_size(model) or self._sizes["patch"]

    def sizes_for(self, role: str) -> list[int]:
        """The sizes to try for an axis: those declared, then the usual ones."""
        size = ROLES[role]
        is_latent = matches(conventions.LATENT_NAMES, next(iter(self._parameters)))
        latent = conventions.LATENT_SIZES.get(role, ()) if is_latent else ()
        return list(dict.fromkeys([*self.declared.sizes(size)[:2], *latent, *size.usual]))

    def first_guesses(self) -> Iterator[Guess]:
        """For each set of parameters, each form of its first, with the best form of the others."""
        declared = self.declared.shapes()
        sets = self._parameter_sets()
        if declared:
            yield from islice(self._guesses(sets[0]), 1)
        yield from self._from_examples(sets[0])
        # A smaller set gets its turn before the largest has gone through all its forms.
        for names in sets:
            yield from islice(self._guesses(names), 3 if len(sets) > 1 else None)
        for names in sets:
            yield from self._guesses(names)

    def plainest_guess(self) -> Guess:
        """The best guess with the fewest parameters."""
        return next(self._guesses(min(self._parameter_sets(), key=len)))

    def unset(self, guess: Guess) -> list[str]:
        """The parameters that `guess` leaves at None."""
        unset = (name for name, p in self._parameters.items() if p.default is None)
        return [name for name in unset if name not in guess.forms]

    def in_order(self, guess: Guess) -> Guess:
        """`guess` with its slots as the signature has them, and not as they were found."""
        names = [*self._parameters, *guess.forms]
        slots = sorted(guess.forms, key=lambda slot: names.index(slot.partition("/")[0]))
        return replace(guess, forms={slot: guess.forms[slot] for slot in slots})

    def with_slot(self, guess: Guess, slot: str) -> Guess:
        """`guess` with the best form for one more parameter, or entry of a dict."""
        return next(self.other_forms(guess, slot))

    def other_forms(self, guess: Guess, slot: str) -> Iterator[Guess]:
        """`guess` with each other form for `slot`."""
        return _taking(guess, slot, self._offers_within(guess, slot))

    def forms_with_axes(self, guess: Guess, slot: str, words: Sequence[str]) -> Iterator[Guess]:
        """The same for the forms that have these axes, or at least as many."""
        described = self.offers.described(words, dtype_of(guess.forms[slot]) or "float")
        parameter = self._parameter(slot)
        own = (o for o in self._offers_within(guess, slot) if len(axes_of(o.form)) == len(words))
        usual = self.offers.of_rank(len(words))
        wrapped = (each for offer in described for each in self.offers.wrapped(offer, parameter))
        return _taking(guess, slot, chain(wrapped, islice(own, 2), usual))

    def _offers_within(self, guess: Guess, slot: str) -> Iterator[Offer]:
        slots = [
            each for each in dict.fromkeys([*guess.forms, slot]) if guess.forms.get(each) != DICT
        ]
        first_form = "" if slots[:1] in ([], [slot]) else guess.forms[slots[0]]
        return self._offers(slot, first_form, slots)

    def _offers(self, slot: str, first_form: str, given: Iterable[str]) -> Iterator[Offer]:
        names = [each.rpartition("/")[2] for each in given]
        return self.offers.of(self._parameter(slot), first_form, names)

    def _parameter(self, slot: str) -> Parameter:
        """An entry of a dict counts as a parameter that is named after its key."""
        key = slot.rpartition("/")[2]
        name = key if key.isidentifier() and not iskeyword(key) else "entry"
        return self._parameters.get(slot) or Parameter(name, Parameter.KEYWORD_ONLY)

    def _parameter_sets(self) -> list[list[str]]:
        """The required parameters with all the main ones, then with ever fewer of those."""
        required = [name for name, p in self._parameters.items() if signatures.is_required(p)]
        unset = [name for name, p in self._parameters.items() if p.default is None]
        main = [name for name in unset if (row := input_row(name)) and row.main]
        if not (required or main):
            return (
                [unset[:count] for count in (1, 2)] if unset else [[next(iter(self._parameters))]]
            )
        # A model of many media nearly always runs on its first alone.
        counts = dict.fromkeys((len(main), *range(min(len(main), 2), -1, -1)))
        subsets = (subset for count in counts for subset in combinations(main, count))
        sets = ([n for n in self._parameters if n in required or n in subset] for subset in subsets)
        found = [self._with_companions(names) for names in sets if names]
        alone = [names for names in found if len(names) == max(len(required), 1)]
        return [*found[: _MOST_SUBSETS - 2], *alone[:2]]

    def _with_companions(self, names: list[str]) -> list[str]:
        for name in self._parameters:
            if (row := input_row(name)) and row.comes_with in names and name not in names:
                return self._with_companions([*names, name])
        return names

    def _guesses(self, names: Sequence[str]) -> Iterator[Guess]:
        for offer in self._offers(names[0], "", names):
            forms, sizes = {names[0]: offer.form}, dict(offer.sizes)
            for name in names[1:]:
                other = next(self._offers(name, offer.form, names))
                forms[name], sizes = other.form, {**other.sizes, **sizes}
            yield self._guess(forms, sizes)

    def _guess(self, forms: Mapping[str, str], sizes: Mapping[str, int]) -> Guess:
        parameters = self._parameters.values()
        # Optional parameters are named, so that a reader can tell which were given.
        positional = tuple(
            p.name for p in parameters if p.kind < p.VAR_POSITIONAL and p.default is p.empty
        )
        # The numbers in the forms of inputs that belong together agree with one another.
        paired = (
            name for name in forms if (r := input_row(name, forms)) and (r.beside or r.comes_with)
        )
        settled = {(name, place) for name in paired for place in range(len(axes_of(forms[name])))}
        return Guess(forms, {**self._sizes, **sizes}, positional, frozenset(settled))

    def _from_examples(self, names: Sequence[str]) -> Iterator[Guess]:
        owners = [owner for owner in (self._constructor, type(self._model)) if owner is not None]
        for tensors in islice(examples.documented_inputs(owners, self._method), 3):
            usual = next(self._guesses(names))
            batch = next(iter(tensors.values())).shape[0]
            forms = {name: _with_batch(spec, batch) for name, spec in tensors.items()}
            required = {name: f for name, f in usual.forms.items() if name in usual.positional}
            yield self._guess(required | forms, usual.sizes)


def _taking(guess: Guess, slot: str, offers: Iterable[Offer]) -> Iterator[Guess]:
    """`guess` with each new form in `slot`. The sizes that other slots use stay as they are."""
    seen = {guess.forms.get(slot)}
    others = [form for name, form in guess.forms.items() if name != slot]
    used = {axis for form in others for axis in axes_of(form)}
    for form, sizes in offers:
        if form not in seen:
            seen.add(form)
            unused = {role: size for role, size in sizes.items() if role not in used}
            yield guess.reformed({slot: form}).resized(unused)


def _with_batch(spec: TensorSpec, batch: int | str) -> str:
    shape = ("B", *spec.shape[1:]) if spec.shape[0] == batch else spec.shape
    return repr(TensorSpec(spec.dtype, shape))
