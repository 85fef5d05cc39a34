"""Keeping this machine's folders out of a trace, so that every checkout stores the same text."""

import os
import re
import sys
from pathlib import Path

from sphinx_modelgraph.tracing.recording.private import without_secrets

_NAME = r"""[^\s/\\'"`,;:=|()\[\]{}<>]+"""
#: An absolute path with a folder in it. What follows a word or a dot is a fraction or a URL.
_ABSOLUTE = re.compile(
    rf"""(?:^|(?<=[\s'"`,;=|(\[{{<])|(?<=\w:)(?!//)|(?<=file://))"""
    rf"(?:[A-Za-z]:)?[/\\]+{_NAME}(?:[/\\]+{_NAME})+[/\\]*"
)


def without_folders(text: str) -> str:
    """`text` without secrets, and with each absolute path cut down: "vocab=…/words.txt"."""
    text = without_secrets(text)
    if "/" not in text and "\\" not in text:
        return text
    # The project's own folders go first: their names may hold spaces, and differ by checkout.
    for folder in _project_folders():
        if folder in text:
            text = re.sub(rf"(?<![\w./\\]){re.escape(folder)}(?![\w.-])", "/…/…", text)
    return _ABSOLUTE.sub(_last_name, text)


def _last_name(found: re.Match[str]) -> str:
    name = re.split(r"[/\\]+", found[0].rstrip("/\\"))[-1]
    return "…" if name == "…" else f"…/{name}"


def _project_folders() -> list[str]:
    """The working folder, those on the import path and all above them, the longest first."""
    entries = [Path(entry).absolute() for entry in ("", *sys.path) if isinstance(entry, str)]
    starts = {Path(os.path.normpath(entry)) for entry in entries}
    folders = {folder for start in starts for folder in (start, *start.parents)}
    # A folder at the top, such as /data, is as likely to be written out in the model's code.
    texts = {str(folder) for folder in folders if len(folder.parts) > 2 or folder in starts}
    texts |= {text.replace("\\", spelling) for text in texts for spelling in ("/", "\\\\")}
    return sorted((text for text in texts if len(text) > 3), key=len, reverse=True)
