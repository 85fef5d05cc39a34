"""Keywords that complete a constructor's call, proposed one after another until one works.

They come from `values`, then a config class, then a literal call in the docstring or beside the
constructor in its module, then the table of conventions, or the library's own modules.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from inspect import Parameter
from itertools import islice
from typing import Any, NamedTuple

from sphinx_modelgraph import stand_ins
from sphinx_modelgraph.request import CallOf, DottedName
from sphinx_modelgraph.tracing.protection.factories import forwarded_parameters
from sphinx_modelgraph.tracing.subjects.recipes import Construction
from sphinx_modelgraph.tracing.working_out import (
    conventions,
    examples,
    neighbours,
    signatures,
    usage,
)
from sphinx_modelgraph.tracing.working_out.conventions import (
    ARGUMENTS,
    DOWNLOADS,
    Spatial,
    StandIn,
    matches,
    row_for,
)
from sphinx_modelgraph.tracing.working_out.statements import statements_of

Keywords = dict[str, Any]
_MOST_EXAMPLES = 3
_MOST_MODULES = 2
#: The part that a model gets when its library has none that suits.
_PLAIN_PART = CallOf(DottedName("torch.nn.Linear"), (64, 64), {})
#: An example may set these for its reader's machine, and they say nothing of the model.
_NOT_FROM_EXAMPLES = re.compile(f"device|progress|{conventions.FILE_ARGUMENTS}")


class _Plan(NamedTuple):
    """One proposal: an example's keywords, and which conventional value each other one takes."""

    example: Keywords
    #: The shape of the given input decides the arguments that describe it.
    follows_input: bool
    choices: frozenset[tuple[str, int]] = frozenset()


class KeywordSearch:
    """Iterate for proposals, and report each one that fails to `learn` before taking the next."""

    def __init__(
        self, construction: Construction, values: Mapping[str, Any], shape: tuple[int, ...]
    ) -> None:
        """`shape` is that of the first tensor in the input, if one was given."""
        self._construction, self._values, self._shape = construction, values, shape
        function = construction.function
        self._parameters = signatures.keyword_parameters(function)
        self._given = signatures.by_name(function, construction.args, construction.kwargs)
        #: What `values` gives the constructor.
        self.from_values = _named(values, self._parameters, self._given)
        reached = forwarded_parameters(function) | self._parameters
        self.from_values |= {
            name: value
            for name, value in _named(values, reached, self._given).items()
            if row_for(DOWNLOADS, name)
        }
        self._settled = _without_downloads(reached, self._given) | self.from_values
        own = signatures.own_parameters(function).values()
        #: The arguments that have to be worked out. Failed calls may show more.
        self.needed = [p.name for p in own if signatures.is_required(p) and self._is_open(p.name)]
        self._queue = deque(self._plans() if self.needed else [_Plan({}, False)])
        self._current = _Plan({}, False)

    def __iter__(self) -> Iterator[Keywords]:
        tried = set()
        while self._queue:
            self._current = self._queue.popleft()
            keywords = self._keywords(self._current)
            if keywords is not None and repr(keywords) not in tried:
                tried.add(repr(keywords))
                yield keywords

    def unknown(self) -> list[str]:
        """The needed arguments for which no convention has a value."""
        return [name for name in self.needed if not self._options(name, _Plan({}, False), {})]

    def learn(self, error: BaseException, built: bool) -> None:
        """Take in why the last proposal failed, in its constructor or, if `built`, in a run."""
        plan, message = self._current, str(error)
        words = set(re.findall(r"\w+", message))
        statements = [each.variables() for each in statements_of(error)]
        absent = [name for each in statements[:2] for name, value in each.items() if value is None]
        repeated = re.search(r"multiple values for (?:keyword )?argument '(\w+)'", message)
        if repeated and repeated[1] in self._settled:
            # A subclass passes its own value for an argument of its base class.
            del self._settled[repeated[1]]
            self.from_values.pop(repeated[1], None)
            self._queue.appendleft(plan)
        elif not built and (lacking := self._lacking(message, words, absent, plan)):
            is_first = not self.needed
            self._settled |= {name: self._values[name] for name in lacking if name in self._values}
            self.from_values |= {n: self._values[n] for n in lacking if n in self._values}
            self.needed += filter(self._is_open, lacking)
            if is_first and self.needed:
                self._queue = deque(self._plans())
            else:
                self._queue.appendleft(plan)
        else:
            involved = [name for variables in statements for name in variables]
            blamed = [name for name in self.needed if name in words]
            blamed = blamed or [name for name in dict.fromkeys(involved) if name in self.needed][:2]
            self._queue.extendleft(reversed(list(self._varied(plan, blamed))))
            self._queue.extend(self._varied(plan, self.needed))

    def _is_open(self, name: str) -> bool:
        return name not in self._given and name not in self._settled

    def _lacking(self, message: str, words: set[str], absent: list[str], plan: _Plan) -> list[str]:
        """The arguments that an error asks for, though the signature did not."""
        if not (names := signatures.missing_arguments(message)):
            unset = [name for name, p in self._parameters.items() if p.default is None]
            conventional = [name for name in unset if row_for(ARGUMENTS, name)]
            names = [name for name in conventional if name in words and name not in self.needed]
            names = names or [n for n in unset if n in absent and self._options(n, plan, {})]
            if not names and ("NoneType" in words or "None" in words):
                names = [name for name in conventional if _describes_data(name)]
        taken = {*self.needed, *plan.example}
        return [name for name in names if self._is_open(name) and name not in taken]

    def _plans(self) -> list[_Plan]:
        function = self._construction.function
        found = list(islice(self._useful(examples.documented_calls(function)), _MOST_EXAMPLES))
        if len(self.needed) > 1:
            # Several arguments must agree with each other, as they do in the library's own calls.
            found += islice(self._useful(examples.calls_in_source(function)), _MOST_EXAMPLES)
        if any(self._configs(name) for name in self.needed):
            found = []
        following = (True, False) if self._shape else (False,)
        return [_Plan(example, follows) for follows in following for example in (*found, {})]

    def _useful(self, calls: Iterable[Keywords]) -> Iterator[Keywords]:
        for call in calls:
            example = {
                name: value
                for name, value in call.items()
                if self._is_open(name)
                and not (row_for(DOWNLOADS, name) or _NOT_FROM_EXAMPLES.fullmatch(name))
            }
            if any(name in example for name in self.needed):
                yield example

    def _varied(self, plan: _Plan, names: Iterable[str]) -> Iterator[_Plan]:
        choices = dict(plan.choices)
        for name in names:
            if name not in plan.example:
                changed = choices | {name: choices.get(name, 0) + 1}
                yield plan._replace(choices=frozenset(changed.items()))

    def _keywords(self, plan: _Plan) -> Keywords | None:
        """None if the plan has no value for a needed argument."""
        keywords = plan.example | self._settled
        for name in sorted({*self.needed, *plan.example}, key=self._turn):
            if name in plan.example:
                keywords[name] = next(iter(self._from_input(name, plan)), keywords[name])
                continue
            options, choice = self._options(name, plan, keywords), dict(plan.choices).get(name, 0)
            if choice < len(options):
                keywords[name] = options[choice]
            elif (
                choice > len(options)
                or getattr(self._parameters.get(name), "default", 0) is not None
            ):
                # The last choice for an optional argument is to leave it out again.
                return None
        order = [*self._parameters, *keywords]
        return {name: keywords[name] for name in sorted(keywords, key=order.index)}

    def _options(self, name: str, plan: _Plan, chosen: Keywords) -> list[Any]:
        if configs := self._configs(name):
            return configs
        if self._wants_module(name):
            return [*islice(self._modules(name, chosen), _MOST_MODULES), _PLAIN_PART]
        parameter = self._parameters.get(name)
        rank, channels = self._chosen("rank", chosen, 2), self._chosen("channels", chosen, 22)
        usual = [_spread(value, rank, channels) for value in _usual_values(name, parameter)]
        usual = self._with_lists(name, usual, chosen)
        suitable = [value for value in usual if signatures.suits(value, parameter)]
        if signatures.annotation_text(parameter).lower().startswith(("list", "typing.list")):
            suitable = [list(value) if isinstance(value, tuple) else value for value in suitable]
        annotated = signatures.annotated_choice(parameter)
        if parameter is None or parameter.default is None:
            annotated = ()
        if "Literal" in signatures.annotation_text(parameter):
            suitable = []
        function = self._construction.function
        words = examples.documented_choices(function, name)
        return [
            *self._from_input(name, plan),
            *signatures.annotated_subclass(parameter, function),
            *(words if "str" in signatures.annotation_text(parameter) and not suitable else ()),
            *suitable,
            *annotated,
        ]

    def _turn(self, name: str) -> tuple[bool, bool, str]:
        """Numbers of axes, channels and layers come first, and modules last: they depend on all."""
        is_first = _role(name) in ("rank", "channels") or matches(conventions.LAYER_COUNTS, name)
        return self._wants_module(name), not is_first, name

    def _with_lists(self, name: str, usual: list[Any], chosen: Keywords) -> list[Any]:
        """`usual`, and each of those values once for each layer, first if the code counts them."""
        function = self._construction.function
        counts = (v for k, v in self._known(chosen).items() if matches(conventions.LAYER_COUNTS, k))
        if fixed := usage.fixed_length(function, name):
            fitting = [value for value in usual if isinstance(value, tuple) and len(value) >= fixed]
            repeated = [(value,) * fixed for value in usual if not isinstance(value, tuple)]
            return [*(value[:fixed] for value in fitting), *repeated, *usual]
        length = next((count for count in counts if type(count) is int), 0)
        is_shape = any(isinstance(value, Spatial) for value in _usual_values(name, None))
        if length and usage.is_list(function, name):
            entries = [value for value in usual if is_shape or not isinstance(value, tuple)]
            return [*((entry,) * length for entry in entries), *usual]
        if any(isinstance(value, tuple) for value in usual):
            return usual
        return [*usual, *((value,) * (length or 4) for value in usual[:1])]

    def _known(self, chosen: Keywords) -> Keywords:
        defaults = {name: parameter.default for name, parameter in self._parameters.items()}
        return defaults | self._given | chosen

    def _wants_module(self, name: str) -> bool:
        parameter = self._parameters.get(name)
        return bool(parameter and neighbours.wants_module(self._construction.function, parameter))

    def _modules(self, name: str, chosen: Keywords) -> Iterator[CallOf]:
        """Calls of the library's modules. They share the sizes that were chosen for the whole."""
        outer = self._construction
        shared = {**self._values, **{k: v for k, v in chosen.items() if _role(k)}}
        for kind in neighbours.module_classes(outer.function, self._parameters[name]):
            call = replace(outer, function=kind, args=(), kwargs={})
            for keywords in islice(KeywordSearch(call, shared, self._shape), 1):
                yield CallOf(outer.name_of(kind), (), call.with_keywords(keywords).kwargs)

    def _chosen(self, role: str, chosen: Keywords, usual: int) -> int:
        """The number that the call has for the argument with this role."""
        for name, value in self._known(chosen).items():
            if _role(name) == role and type(value) is int:
                return value
        return usual

    def _from_input(self, name: str, plan: _Plan) -> list[Any]:
        """What the shape of the given input says, read as batch, channels, then space or time."""
        shape, role = self._shape, _role(name)
        if not plan.follows_input or len(shape) < (2 if role in ("features", "shape") else 3):
            return []
        readings: dict[str, list[Any]] = {
            "rank": [len(shape) - 2],
            "channels": [shape[1]],
            "spatial": [shape[2:], shape[-1]],
            "shape": [shape[1:]],
            "length": [shape[-1]],
            "features": [shape[-1]],
        }
        parameter = self._parameters.get(name)
        return [value for value in readings.get(role, ()) if signatures.suits(value, parameter)]

    def _configs(self, name: str) -> list[CallOf]:
        """Calls of each config class for `name`: as it is, and with its placeholders filled in."""
        parameter = self._parameters.get(name) or Parameter(name, Parameter.KEYWORD_ONLY)
        classes = neighbours.config_classes(self._construction.function, parameter)
        return [self._config_call(kind, fill) for fill in (False, True) for kind in classes]

    def _config_call(self, config: type, fill_placeholders: bool) -> CallOf:
        parameters = signatures.keyword_parameters(config)
        keywords = _without_downloads(parameters, {}) | _named(self._values, parameters, {})
        for name, parameter in signatures.own_parameters(config).items():
            # As in `vocab_size: int = -1`, which a tokenizer would replace.
            is_placeholder = type(parameter.default) is int and parameter.default == -1
            is_open = signatures.is_required(parameter) or (fill_placeholders and is_placeholder)
            if is_open and name not in keywords:
                usual = (_spread(value, 2, 22) for value in _usual_values(name, parameter))
                if suitable := [value for value in usual if signatures.suits(value, parameter)]:
                    keywords[name] = suitable[0]
        return CallOf(self._construction.name_of(config), (), keywords)


def _named(
    values: Mapping[str, Any], parameters: Mapping[str, Parameter], given: Keywords
) -> Keywords:
    return {name: values[name] for name in parameters if name in values and name not in given}


def _without_downloads(parameters: Mapping[str, Parameter], given: Keywords) -> Keywords:
    """Turn off each download that is on by default, or that the caller has to decide."""
    off: Keywords = {}
    for name, parameter in parameters.items():
        row, default = row_for(DOWNLOADS, name), parameter.default
        if row is None or name in given or default is None or default is False:
            continue
        if isinstance(default, bool):
            off[name] = False
        # A default of numbers, or none at all, may as well be the weights of a loss.
        elif isinstance(default, str) or hasattr(default, "url"):
            off[name] = None
        elif default is Parameter.empty and row.off is False:
            off[name] = row.off
    return off


def _usual_values(name: str, parameter: Parameter | None) -> tuple[Any, ...]:
    if row := row_for(ARGUMENTS, name):
        return row.values
    return conventions.ANNOTATED.get(signatures.annotation_text(parameter), ())


def _role(name: str) -> str:
    return row.role if (row := row_for(ARGUMENTS, name)) else ""


def _describes_data(name: str) -> bool:
    return bool(_role(name)) or re.search("class|out|freq|rate", name) is not None


def _spread(value: Any, rank: int, channels: int) -> Any:
    """A value of the table, as it stands in a call."""
    if isinstance(value, StandIn):
        return CallOf(DottedName(f"{stand_ins.__name__}.{value.function}"), (channels,), {})
    return (*value.before, *[value.size] * rank) if isinstance(value, Spatial) else value
