"""Several targets in one text, and globs that stand for many."""

import re

_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
    r"|(?P<open>[(\[{])|(?P<close>[)\]}])"
    # White space before a bracket belongs to a call: "Net (width=8)".
    r"|(?P<gap>[,\s]+(?![,\s(]))",
    re.DOTALL,
)


def split_targets(text: str) -> list[str]:
    """The targets in `text`, which commas or white space outside brackets and quotes separate."""
    targets, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token["open"] or token["close"]:
            depth = max(0, depth + (1 if token["open"] else -1))
        elif token["gap"] and not depth:
            targets.append(text[start : token.start()])
            start = token.end()
    return [target for target in [*targets, text[start:]] if target]


def is_pattern(target: str) -> bool:
    """Whether the name in `target`, before any call, is a glob."""
    name = target.partition("(")[0].strip()
    return bool(re.fullmatch(r"[\w.:*?\[\]!-]+", name) and re.search(r"[*?\[]", name))
