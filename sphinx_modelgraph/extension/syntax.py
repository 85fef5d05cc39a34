"""A directive's text as a target, options and a body.

The directives declare no options, so rst and MyST both hand over their text untouched. Left to
itself, MyST keeps the last of a repeated option, cuts a value at " #" and drops continuation
lines, and neither reports a fault as a warning of ours with a placeholder.
"""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import dedent

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.request import split_line

_FIELD = re.compile(r"\s*:([\w-]+):(?:\s+|$)(.*)")
_YAML_KEY = re.compile(r"([\w-]+)\s*:(?:\s+|$)(.*)")
_YAML_RULE = re.compile(r"-{3,}\s*")
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^']|'')*)\'""", re.DOTALL)
_TARGETS = re.compile(r"\s*\w+[.:][\w*?[]")
_PYTHON = re.compile(r"^(import \w|from [\w.]+ import |model = )", re.MULTILINE)
_IMPORT = re.compile(r"^(import \w|from [\w.]+ import )[^=\n]*$", re.MULTILINE)
_PROSE = ("caption", "alt")
_EDITS = ("labels", "groups", "notes")
#: Options whose entries are written "left = right", and in YAML "left: right".
_PAIRED = (*_EDITS, "values", "arguments")
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^']|'')*\'"""
_YAML_PAIR = re.compile(rf"({_STRING}|[^=:'\"]+?)\s*:(?:\s+|$)(.*)")
_YAML_WORDS = {"true": "True", "false": "False", "null": "None"}
_YAML_ITEM = re.compile(rf"(?:(?<!\w)(?:{_STRING})|\[[^\[\]]*\]|\([^()]*\)|[^,])+")


@dataclass
class Typed:
    """What could be read. The rest of it is still good after an `error`."""

    target: str = ""
    options: dict[str, str] = field(default_factory=dict)
    body: str = ""
    error: RequestError | None = None


def read_directive(argument: str, content: Sequence[str], markdown: bool) -> Typed:
    """In rst the option block is part of `argument`; in MyST it begins `content`."""
    entries = [("", "")]
    _take_fields(argument.splitlines(), entries)
    lines = list(content)
    if lines and _YAML_RULE.fullmatch(lines[0]):
        lines = _take_yaml(lines[1:], entries)
    elif markdown or (lines and _FIELD.match(lines[0])):
        lines = _take_block(lines, entries)

    typed = Typed(body=dedent("\n".join(lines)).strip("\n"))
    for name, text in entries:
        try:
            _add(typed, name, text.strip(), markdown)
        except RequestError as error:
            typed.error = typed.error or error
    if markdown:
        typed.options = _fence_attributes() | typed.options
    return typed


def _fence_attributes() -> dict[str, str]:
    """The options in the `{#name caption="…"}` before the MyST fence that is being run.

    MyST passes them only to a directive that declares options, so they are read from its call.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "render_directive":
        frame = frame.f_back
    attributes = getattr(frame.f_locals.get("token"), "attrs", {}) if frame else {}
    return {"name" if key == "id" else key: str(value) for key, value in attributes.items()}


def _add(typed: Typed, name: str, text: str, markdown: bool) -> None:
    # In "model = Backbone", `model` may as well be the path of a submodule.
    if name not in _PROSE and (_IMPORT if name in _PAIRED else _PYTHON).search(text):
        raise RequestError("Put a blank line before the Python body, after any options.")
    if name and (markdown or name not in _PROSE) and (quoted := _QUOTED.fullmatch(text)):
        double, single = quoted.groups()
        value = single.replace("''", "'") if double is None else re.sub(r'\\(["\\])', r"\1", double)
        more: dict[str, str] = {}
    else:
        value, more = split_line(text, name)
    for key, item in {name: value, **more}.items():
        if not key:
            typed.target = item
        elif key in typed.options:
            raise RequestError(f"The option {key!r} is given twice; remove one.")
        else:
            typed.options[key] = item


def _take_fields(lines: Sequence[str], entries: list[tuple[str, str]]) -> None:
    for line in lines:
        if match := _FIELD.match(line):
            entries.append((match[1], match[2]))
        else:
            name, text = entries[-1]
            entries[-1] = name, f"{text}\n{line.strip()}"


def _take_block(lines: list[str], entries: list[tuple[str, str]]) -> list[str]:
    """Take the option block out of `lines`. Only a list of targets may come before it."""
    start = next((i for i, line in enumerate(lines) if _FIELD.match(line)), None)
    if start is None or not all(map(_TARGETS.match, lines[:start])):
        return lines
    end = start
    while end < len(lines) and (lines[end][:1] in (":", " ", "\t")) and lines[end].strip():
        end += 1
    _take_fields(lines[start:end], entries)
    return lines[:start] + lines[end:]


def _take_yaml(lines: list[str], entries: list[tuple[str, str]]) -> list[str]:
    """Take MyST's other form, `key: value` lines that end at a rule of dashes."""
    end = next((i for i, line in enumerate(lines) if _YAML_RULE.fullmatch(line)), len(lines))
    for line in lines[:end]:
        name, text = entries[-1]
        if match := _YAML_KEY.match(line):
            entries.append((match[1], _yaml_value(match[1], match[2].strip())))
        elif name in _PAIRED and not line.lstrip().startswith("#"):
            entries[-1] = name, f"{text}\n{_yaml_entry(name, line.strip().removeprefix('- '))}"
        elif name not in _PROSE and line.lstrip().startswith("- "):
            item = line.lstrip()[2:].strip("'\" ")
            # A list of sizes is one shape, and a list of shapes is several tensors.
            separator = "; " if name == "input" and not re.fullmatch(r"[^\Wx]+", item) else ", "
            entries[-1] = name, f"{text}{separator}{item}" if text else item
        elif not line.lstrip().startswith("#"):
            entries[-1] = name, f"{text}\n{line.strip()}"
    return lines[end + 1 :]


def _yaml_value(name: str, text: str) -> str:
    """The value on a key's own line, without YAML's marks of a block, a list or a comment."""
    if name not in (*_PROSE, *_EDITS):
        text = re.sub(r"\s+#[^'\"]*$", "", text)
    if name in _PAIRED and re.fullmatch(r"\[.*\]|\{.*\}", text):
        return "\n".join(_yaml_entry(name, item.strip()) for item in _YAML_ITEM.findall(text[1:-1]))
    if name not in (*_PROSE, "input") and re.fullmatch(r"\[.*\]|\{.*\}", text):
        return re.sub(r"['\"]", "", text[1:-1]).replace(":", "=")
    return "" if re.fullmatch(r"[|>][+-]?", text) else text


def _yaml_entry(name: str, text: str) -> str:
    """One "left: right" of a YAML mapping as "left = right". Other text stays as it is."""
    pair = _YAML_PAIR.fullmatch(text)
    if pair is None:
        return text
    left, right = pair.groups()
    if name == "groups" and re.fullmatch(r"\[.*\]", right):
        right = re.sub(r"['\"]", "", right[1:-1])
    elif name in _EDITS and ";" in right and not _QUOTED.fullmatch(right):
        right = repr(right)
    elif name not in _EDITS:
        left, right = left.strip("'\""), _YAML_WORDS.get(right, right)
    return f"{left} = {right}"
