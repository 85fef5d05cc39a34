"""The one-line form: "mypkg.Net :input: 1,3,224,224 :depth: 2"."""

import re

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.request.options import OPTIONS, unknown_option

# A quote opens only at the start of a word and only if it closes, so "Bob's" is plain text.
_TOKEN = re.compile(
    r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
    r"|``.+?``|`[^`]*`"
    r"|(?P<open>[(\[{])|(?P<close>[)\]}])"
    r"|(?<!\S):(?P<option>[\w-]+):(?P<glued>(?=\S))?",
    re.DOTALL,
)
_PROSE = ("caption", "alt")


def split_line(text: str, within: str = "") -> tuple[str, dict[str, str]]:
    """What comes before the first option, and the options after it.

    `within` names the option whose value `text` begins with, if it is not the target.
    """
    parts = {within: ""}
    current, start, depth = within, 0, 0
    for token in _TOKEN.finditer(text):
        name = token["option"]
        if token["open"] or token["close"]:
            depth = max(0, depth + (1 if token["open"] else -1))
        elif name is None or depth:
            continue
        elif name in OPTIONS and token["glued"] is None:
            if name in parts:
                raise RequestError(f"The option {name!r} is given twice; remove one.")
            parts[current] = text[start : token.start()].strip()
            current, start = name, token.end()
            parts[name] = ""
        elif current not in _PROSE:
            if name in OPTIONS:
                raise RequestError(f"Put a space after ':{name}:'.")
            raise unknown_option(name)
    parts[current] = text[start:].strip()
    return parts.pop(within), parts
