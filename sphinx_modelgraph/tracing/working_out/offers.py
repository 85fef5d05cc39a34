"""The forms that one parameter of `forward` might take, the best founded first.

They come from what the model declares, then its docstring, then the parameter's name, and then
what the first layers demand.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from inspect import Parameter
from itertools import islice
from typing import Any, NamedTuple

from torch import nn

from sphinx_modelgraph.tracing.working_out import conventions, examples, layers, signatures, usage
from sphinx_modelgraph.tracing.working_out.conventions import (
    AXIS_WORDS,
    SPECIAL_TOKENS,
    input_row,
    matches,
)
from sphinx_modelgraph.tracing.working_out.declarations import Declarations
from sphinx_modelgraph.tracing.working_out.guesses import DICT, ROLES, axes_of

_MOST_LAYERS = 3
#: The roles of a declared shape's axes after the batch, by their number.
_ROLES_BY_RANK = {
    1: ("features",),
    2: ("channels", "steps"),
    3: ("channels", "height", "width"),
    4: ("channels", "slices", "rows", "columns"),
}
#: What a word means beside a height and a width, as the T of "B, C, T, H, W" does.
_ROLES_IN_A_PICTURE = {"T": "frames", "steps": "frames", "features": "channels"}
_INNER = ("height", "width", "frames")


class Offer(NamedTuple):
    """A form for one parameter, with the sizes that its source gives."""

    form: str
    sizes: Mapping[str, int] = {}


class Offers:
    """Offers for the parameters of `method`, which belongs to `model`."""

    def __init__(self, model: nn.Module, method: Any, declared: Declarations) -> None:
        self._model, self._method, self._declared = model, method, declared
        self._demands = list(islice(layers.first_demands(model), _MOST_LAYERS))
        self._takes_sequences = layers.takes_sequences(model)
        #: The forms of the states of the model's recurrent layers.
        self.states = layers.state_forms(model)

    def of(self, parameter: Parameter, first_form: str, given: Collection[str]) -> Iterator[Offer]:
        """The forms for one of the parameters `given`. The first of them has no `first_form`."""
        if signatures.takes_dict(parameter):
            yield Offer(DICT)
        yield from map(Offer, self._plain_values(parameter))
        for offer in self._tensors(parameter, first_form, given):
            yield from self.wrapped(offer, parameter)

    def wrapped(self, offer: Offer, parameter: Parameter) -> Iterator[Offer]:
        """`offer` in the lists or the tuple that the annotation asks for, and then as it is."""
        if count := self._layer_count(parameter.name):
            yield offer._replace(form=f"[{', '.join([offer.form] * count)}]")
        elif count := signatures.tuple_length(parameter):
            yield offer._replace(form=f"({', '.join([offer.form] * count)})")
        elif depth := signatures.list_depth(parameter):
            # The list stands for the batch, or else each of its tensors has one.
            for item in (offer.form.replace("[B,", "["), offer.form):
                yield offer._replace(form="[" * depth + item + "]" * depth)
        yield offer

    def _layer_count(self, name: str) -> int:
        """The length of a list that has an entry for each layer, or 0 if `name` is no such list."""
        stack = getattr(self._model, usage.layers_beside(self._method, name), 0)
        if isinstance(stack, nn.ModuleList | nn.Sequential):
            return len(stack)
        return stack if type(stack) is int else 0

    def _plain_values(self, parameter: Parameter) -> Iterator[str]:
        """Numbers and words, for a parameter whose annotation rules out a tensor."""
        annotation = signatures.annotation_text(parameter)
        if "Tensor" in annotation:
            return
        yield from map(repr, signatures.annotated_choice(parameter, or_none=False))
        if re.match(r"(typing\.Optional\[)?str\b", annotation):
            yield from map(repr, examples.documented_choices(self._method, parameter.name))
        for row in conventions.PLAIN_INPUTS:
            found = re.search(rf"((?:list\[)*){row.annotation}", annotation.lower())
            if found and matches(row.names, parameter.name):
                depth = found[1].count("[")
                yield from ("[" * depth + repr(value) + "]" * depth for value in row.values)
                return

    def _tensors(
        self, parameter: Parameter, first_form: str, given: Collection[str]
    ) -> Iterator[Offer]:
        annotation = signatures.annotation_text(parameter)
        row = input_row(parameter.name, given)
        forms = [self._with_tokens(form) for form in row.forms] if row else []
        dtype = forms[0].partition("[")[0] if forms else "float"
        # jaxtyping writes Float[Tensor, "batch 3 height width"].
        if typed := re.search(r"""(\w+)\[[\w.]*Tensor, ['"]([\w ]+)['"]\]""", annotation):
            kind = {"Int": "int64", "Integer": "int64", "Int64": "int64", "Bool": "bool"}
            yield from self.described(typed[2].split(), kind.get(typed[1], "float"))
        if first_form and matches(conventions.STATE_NAMES, parameter.name):
            yield from map(Offer, self.states)
        if "LongTensor" in annotation and dtype != "int64":
            dtype, forms = "int64", [re.sub(r"^\w+", "int64", form) for form in forms]
        if "LongTensor" in annotation and not row:
            yield Offer(conventions.TOKENS)
        if row and row.beside:
            yield from map(self._fitted, forms)
            return
        if not first_form and dtype == "float":
            yield from (o for shape in self._declared.shapes() for o in _declared_offers(shape))
        shapes = examples.documented_shapes(self._method, parameter.name)
        documented = [offer for words in shapes for offer in self.described(words, dtype)]
        if forms and "samples" in forms[0]:
            # What a waveform's docstring calls frames are samples, of which it needs thousands.
            documented = [o._replace(form=o.form.replace("steps", "samples")) for o in documented]
        named = map(self._fitted, forms)
        # A range of values says more than a shape in words does.
        is_sure = row is not None and bool(row.main or row.comes_with or "(" in forms[0])
        yield from (*named, *documented) if is_sure else (*documented, *named)
        if is_sure and dtype != "float":
            return
        if first_form:
            yield from map(Offer, (first_form, *self.states))
        for demand in self._demands:
            sizes = {demand.role: demand.size} if demand.size else {}
            yield from (Offer(form, sizes) for form in self.in_order(demand.forms))
        yield from map(self._fitted, conventions.ANY)

    def of_rank(self, rank: int) -> list[Offer]:
        """The usual forms that have this many axes."""
        forms = (*conventions.ANY, *conventions.RARE)
        fitting = [form for form in forms if len(axes_of(form)) == rank]
        # Three channels are nearly always colours, and a coloured volume is a video.
        fitting.sort(key=lambda form: form == conventions.VOLUME)
        return list(map(self._fitted, fitting))

    def _with_tokens(self, form: str) -> str:
        """`form` with the range of the special token that it names, or without if there is none."""
        for token, names in SPECIAL_TOKENS.items():
            value = next(filter(None, map(self._declared.size_named, names)), None)
            form = form.replace(f"({token})", f"({value}, {value + 1})" if value else "")
        return form

    def in_order(self, forms: Sequence[str]) -> Sequence[str]:
        """A linear layer takes vectors and sequences alike; later layers tell which is meant."""
        if forms[0] == conventions.VECTOR and self._takes_sequences:
            return (conventions.SEQUENCE, *forms)
        return forms

    def _fitted(self, form: str) -> Offer:
        """`form`, with the size that a first layer demands where the model declares none."""
        sizes = {
            demand.role: demand.size
            for demand in reversed(self._demands)
            if demand.size and demand.role in form and not self._declared.sizes(ROLES[demand.role])
        }
        return Offer(form, sizes)

    def described(self, words: Sequence[str], dtype: str) -> list[Offer]:
        """The form for axes that are named in words, if one is the batch or counts items."""
        known = [_role_of(word) for word in words]
        is_picture = "height" in known and "width" in known
        spare = ("channels", "frames") if is_picture else ("T", "steps", "features")
        if is_picture:
            known = [_ROLES_IN_A_PICTURE.get(role, role) for role in known]
        counts_items = known[0] == "T" or (
            matches(r"1|(n|num)_\w+", words[0]) and known[0] in ("", "T")
        )
        if not ({"B", "N", "E"} & set(known) or counts_items):
            return []
        axes: list[str] = []
        sizes: dict[str, int] = {}
        for word, role in zip(words, known, strict=True):
            size = int(word) if word.isdecimal() else self._declared.size_named(word.lower())
            if role not in ("", "features") and not word.isdecimal():
                # Any inner layer may have a `height` or a `num_channels` of its own.
                size = next(
                    iter(self._declared.sizes(ROLES[role])), size if role not in _INNER else None
                )
            if role in ("", *axes) and size is None:
                # An axis that nothing declares is taken to be of any length.
                role = next((r for r in spare if r not in axes and r not in known), "")
                if not role:
                    return []
            if role and role not in axes:
                axes.append(role)
                sizes |= {role: size} if size and role not in ("B", "T") else {}
            else:
                axes.append(str(size))
        offer = self._fitted(f"{dtype}[{','.join(axes)}]")
        return [offer._replace(sizes={**offer.sizes, **sizes})]


def _role_of(word: str) -> str:
    return next((role for names, role in AXIS_WORDS if matches(names, word)), "")


def _declared_offers(shape: tuple[int, ...]) -> Iterator[Offer]:
    """A first size of 1 may be a batch or a single channel, so both readings are tried."""
    readings = [shape[1:]] if shape[0] == 0 else [shape]
    if shape[0] == 1:
        readings.insert(len(shape) == 3 and shape[1] == shape[2], shape[1:])
    for sizes in readings:
        if roles := _ROLES_BY_RANK.get(len(sizes)):
            yield Offer(f"float[B,{','.join(roles)}]", dict(zip(roles, sizes, strict=True)))
    if len(shape) in (2, 3) and shape[0] > 1:
        # It may have been the size of an image or a volume, without channels.
        roles = _ROLES_BY_RANK[len(shape) + 1]
        yield Offer(f"float[B,{','.join(roles)}]", dict(zip(roles[1:], shape, strict=True)))
