"""The first guesses at a model's input, the best founded first.

A parameter's forms come from what the model declares, then its docstring, then the parameter's
name, and then what the first layers demand.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from inspect import Parameter
from itertools import combinations, islice
from typing import Any, NamedTuple

from torch import nn

from sphinx_modelgraph.request import TensorSpec
from sphinx_modelgraph.tracing.working_out import conventions, examples, layers, signatures
from sphinx_modelgraph.tracing.working_out.conventions import (
    AXIS_WORDS,
    SPECIAL_TOKENS,
    input_row,
    matches,
)
from sphinx_modelgraph.tracing.working_out.declarations import Declarations
from sphinx_modelgraph.tracing.working_out.guesses import ROLES, Guess

_MOST_LAYERS = 3
_MOST_SUBSETS = 8
#: The roles of a declared shape's axes after the batch, by their number.
_ROLES_BY_RANK = {
    1: ("features",),
    2: ("channels", "steps"),
    3: ("channels", "height", "width"),
    4: ("channels", "slices", "rows", "columns"),
}


class _Offer(NamedTuple):
    """A form for one parameter, with the sizes that its source gives."""

    form: str
    sizes: Mapping[str, int] = {}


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
        self._demands = list(islice(layers.first_demands(model), _MOST_LAYERS))
        self._sizes = {role: self.sizes_for(role)[0] for role in ROLES}
        self._sizes["patch"] = layers.patch_size(model) or self._sizes["patch"]

    def sizes_for(self, role: str) -> list[int]:
        """The sizes to try for an axis: those declared, then the usual ones."""
        size = ROLES[role]
        return list(dict.fromkeys([*self.declared.sizes(size)[:2], *size.usual]))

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

    def other_forms(self, guess: Guess) -> Iterator[Guess]:
        """`guess` with another form for one of its later parameters."""
        first, *later = guess.forms
        for name in later:
            for offer in islice(self._offers(name, guess.forms[first], guess.forms), 4):
                unused = {r: size for r, size in offer.sizes.items() if r not in guess.roles()}
                yield guess.reformed({name: offer.form}).resized(unused)

    def with_named_parameters(self, guess: Guess, message: str) -> Iterator[Guess]:
        """`guess` with an optional parameter that an error asks for by name."""
        first = next(iter(guess.forms.values()))
        for name in dict.fromkeys(re.findall(r"\w+", message)):
            parameter = self._parameters.get(name)
            if parameter and parameter.default is None and name not in guess.forms:
                yield guess.reformed({name: next(self._offers(name, first, guess.forms)).form})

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
        return Guess(forms, {**self._sizes, **sizes}, positional)

    def _from_examples(self, names: Sequence[str]) -> Iterator[Guess]:
        owners = [owner for owner in (self._constructor, type(self._model)) if owner is not None]
        for tensors in islice(examples.documented_inputs(owners, self._method), 3):
            usual = next(self._guesses(names))
            batch = next(iter(tensors.values())).shape[0]
            forms = {name: _with_batch(spec, batch) for name, spec in tensors.items()}
            required = {name: f for name, f in usual.forms.items() if name in usual.positional}
            yield self._guess(required | forms, usual.sizes)

    def _offers(self, name: str, first_form: str, given: Collection[str]) -> Iterator[_Offer]:
        """The forms for `name`, one of the parameters `given`. The first has no `first_form`."""
        parameter = self._parameters[name]
        depth = signatures.list_depth(parameter)
        for offer in self._tensor_offers(parameter, first_form, given):
            if depth:
                # The list stands for the batch, or else each of its tensors has one.
                for item in (offer.form.replace("[B,", "["), offer.form):
                    yield offer._replace(form="[" * depth + item + "]" * depth)
            yield offer

    def _tensor_offers(
        self, parameter: Parameter, first_form: str, given: Collection[str]
    ) -> Iterator[_Offer]:
        annotation = signatures.annotation_text(parameter)
        row = input_row(parameter.name, given)
        forms = [self._with_tokens(form) for form in row.forms] if row else []
        dtype = forms[0].partition("[")[0] if forms else "float"
        # jaxtyping writes Float[Tensor, "batch 3 height width"].
        if typed := re.search(r"""(\w+)\[[\w.]*Tensor, ['"]([\w ]+)['"]\]""", annotation):
            kind = {"Int": "int64", "Integer": "int64", "Int64": "int64", "Bool": "bool"}
            yield from self._described(typed[2].split(), kind.get(typed[1], "float"))
        if "LongTensor" in annotation and not row:
            yield _Offer(conventions.TOKENS)
        if row and row.beside:
            yield from map(self._fitted, forms)
            return
        if not first_form and dtype == "float":
            yield from (o for shape in self.declared.shapes() for o in _declared_offers(shape))
        documented = self._described(examples.documented_shape(self._method, parameter.name), dtype)
        if forms and "samples" in forms[0]:
            # What a waveform's docstring calls frames are samples, of which it needs thousands.
            documented = [o._replace(form=o.form.replace("steps", "samples")) for o in documented]
        named = map(self._fitted, forms)
        # A range of values says more than a shape in words does.
        is_sure = row is not None and (row.main or "(" in forms[0])
        yield from (*named, *documented) if is_sure else (*documented, *named)
        if is_sure and dtype != "float":
            return
        if first_form:
            yield _Offer(first_form)
        for demand in self._demands:
            sizes = {demand.role: demand.size} if demand.size else {}
            yield from (_Offer(form, sizes) for form in self._in_order(demand.forms))
        yield from map(self._fitted, conventions.ANY)

    def _with_tokens(self, form: str) -> str:
        """`form` with the range of the special token that it names, or without if there is none."""
        for token, names in SPECIAL_TOKENS.items():
            value = next(filter(None, map(self.declared.size_named, names)), None)
            form = form.replace(f"({token})", f"({value}, {value + 1})" if value else "")
        return form

    def _in_order(self, forms: Sequence[str]) -> Sequence[str]:
        """A linear layer takes vectors and sequences alike; later layers tell which is meant."""
        if forms[0] == conventions.VECTOR and any(
            isinstance(layer, layers.SEQUENCE_LAYERS) or "attention" in type(layer).__name__.lower()
            for layer in self._model.modules()
        ):
            return (conventions.SEQUENCE, *forms)
        return forms

    def _fitted(self, form: str) -> _Offer:
        """`form`, with the size that a first layer demands where the model declares none."""
        sizes = {
            demand.role: demand.size
            for demand in reversed(self._demands)
            if demand.size and demand.role in form and not self.declared.sizes(ROLES[demand.role])
        }
        return _Offer(form, sizes)

    def _described(self, words: Sequence[str], dtype: str) -> list[_Offer]:
        """The form for axes that are named in words, if one of them is the batch."""
        axes: list[str] = []
        sizes: dict[str, int] = {}
        for word in words:
            role = next((role for names, role in AXIS_WORDS if matches(names, word)), None)
            size = int(word) if word.isdecimal() else self.declared.size_named(word.lower())
            if role in (None, *axes) and size is None:
                # An axis that nothing declares is taken to be of any length.
                role = next((r for r in ("T", "steps") if r not in axes), None)
                if role is None:
                    return []
            if role is not None and role not in axes:
                axes.append(role)
                sizes |= {role: size} if size and role not in ("B", "T") else {}
            else:
                axes.append(str(size))
        if "B" not in axes:
            return []
        offer = self._fitted(f"{dtype}[{','.join(axes)}]")
        return [offer._replace(sizes={**offer.sizes, **sizes})]


def _declared_offers(shape: tuple[int, ...]) -> Iterator[_Offer]:
    """A first size of 1 may be a batch or a single channel, so both readings are tried."""
    readings = [shape[1:]] if shape[0] == 0 else [shape]
    if shape[0] == 1:
        readings.insert(len(shape) == 3 and shape[1] == shape[2], shape[1:])
    for sizes in readings:
        if roles := _ROLES_BY_RANK.get(len(sizes)):
            yield _Offer(f"float[B,{','.join(roles)}]", dict(zip(roles, sizes, strict=True)))
    if len(shape) in (2, 3) and shape[0] > 1:
        # It may have been the size of an image or a volume, without channels.
        roles = _ROLES_BY_RANK[len(shape) + 1]
        yield _Offer(f"float[B,{','.join(roles)}]", dict(zip(roles[1:], shape, strict=True)))


def _with_batch(spec: TensorSpec, batch: int | str) -> str:
    shape = ("B", *spec.shape[1:]) if spec.shape[0] == batch else spec.shape
    return repr(TensorSpec(spec.dtype, shape))
