"""Keeps secrets out of a trace, where a layer's `extra_repr` or an argument would show them.

A secret is what has a secret's name, in the text itself, in the call or in the environment, and any
long text that the call took from the environment.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_HIDDEN = "…"
#: "hf_token" and "API_KEY", but not "pad_token" or "key", which are words of the field.
_SECRET_NAME = re.compile(
    r"(\w*_)?(secret|password|passwd|passphrase|credentials?|auth|authorization)(_key|_token)?"
    r"|(\w*_)?(api|access|private|secret|license|client|hub|hf|bearer|session)_?(key|token)"
    r"|token|(?-i:[A-Z\d_]*(TOKEN|KEY))",
    re.IGNORECASE,
)
_NAMED_TEXT = re.compile(r"""(\w+)['"]?\s*[=:]\s*['"]([^'"]+)['"]""")
_LOGIN = re.compile(r"""(?<=://)[^\s/'"]+(?=@)""")
_QUERY = re.compile(r"""(://[^\s?'"]+\?)[^\s'",)]+""")
#: Anything shorter may as well be a word that the model uses.
_SHORTEST = 6
_SHORTEST_UNNAMED = 16
_secrets: list[str] = []


@contextmanager
def secrets_of(typed: Iterable[str]) -> Iterator[None]:
    """While it lasts, `without_secrets` knows the secrets of a call that is `typed` so."""
    call, environment = " ".join(typed), dict(os.environ)
    named = [*_NAMED_TEXT.findall(call), *environment.items()]
    found = {text for name, text in named if _is_secret(name, text)}
    found.update(
        text
        for text in environment.values()
        if len(text) >= _SHORTEST_UNNAMED and repr(text) in call
    )
    before = list(_secrets)
    _secrets[:] = sorted({*found, *before}, key=len, reverse=True)
    try:
        yield
    finally:
        _secrets[:] = before


def without_secrets(text: str) -> str:
    """`text` with "…" for each secret."""
    secrets = _secrets
    if "'" in text or '"' in text:
        secrets = secrets + [
            found for name, found in _NAMED_TEXT.findall(text) if _is_secret(name, found)
        ]
    for secret in secrets:
        text = text.replace(secret, _HIDDEN)
    if "://" in text:
        text = _QUERY.sub(rf"\1{_HIDDEN}", _LOGIN.sub(_HIDDEN, text))
    return text


def _is_secret(name: str, text: str) -> bool:
    return len(text) >= _SHORTEST and _SECRET_NAME.fullmatch(name) is not None
