"""The `modelgraph_…` values of conf.py, declared once and validated."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from sphinx.application import Sphinx
from sphinx.config import Config

from sphinx_modelgraph.errors import RequestError, suggest
from sphinx_modelgraph.extension.patterns import (
    Options,
    Pattern,
    parse_pattern,
    parse_shared_options,
)
from sphinx_modelgraph.extension.warn import warn
from sphinx_modelgraph.request import DEFAULT_MAX_MEMORY, parse_bytes
from sphinx_modelgraph.runner import Problem

PREFIX = "modelgraph_"
_LONGEST_TIMEOUT = 86_400


def _patterns(value: object) -> tuple[Pattern, ...]:
    if not isinstance(value, Mapping):
        raise RequestError("Expected a dict such as {'mypkg.models.*': {'input': 'B,3,224,224'}}.")
    patterns = []
    for glob, options in value.items():
        try:
            patterns.append(parse_pattern(glob, options))
        except RequestError as error:
            raise RequestError(f"In the pattern {glob!r}: {error}") from None
    return tuple(patterns)


def _path(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise RequestError(f"Expected a path, not {value!r}.")
    return os.fspath(value)


def _mode(value: object) -> str:
    modes = ("update", "check")
    if value not in modes:
        raise RequestError(f"Choose update or check, not {value!r}.{suggest(str(value), modes)}")
    return str(value)


def _jobs(value: object) -> int | None:
    if value == "auto":
        return None
    if not (str(value).isdecimal() and int(str(value)) > 0):
        raise RequestError(f"Expected 'auto' or a number of workers from 1 up, not {value!r}.")
    return int(str(value))


def _seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = 0
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise RequestError(
            f"Expected seconds, above 0 and up to {_LONGEST_TIMEOUT}, not {value!r}."
        )
    return seconds


def _parsed_by(parse: Callable[[object], object], rebuild: str = "") -> dict[str, Any]:
    return {"parse": parse, "rebuild": rebuild}


@dataclass(frozen=True)
class Settings:
    """Each field is a value of conf.py, under `PREFIX`. Folders are relative to conf.py."""

    defaults: Options = field(
        default_factory=dict, metadata=_parsed_by(parse_shared_options, "env")
    )
    autodoc: tuple[Pattern, ...] = field(default=(), metadata=_parsed_by(_patterns, "env"))
    traces: str = field(default="", metadata=_parsed_by(_path))
    traces_mode: str = field(default="update", metadata=_parsed_by(_mode))
    cache: str = field(default="", metadata=_parsed_by(_path))
    jobs: int | None = field(default=None, metadata=_parsed_by(_jobs))
    timeout: float = field(default=120, metadata=_parsed_by(_seconds))
    max_memory: int = field(default=DEFAULT_MAX_MEMORY, metadata=_parsed_by(parse_bytes))
    dot: str = field(default="", metadata=_parsed_by(_path))


_settings: WeakKeyDictionary[Config, Settings] = WeakKeyDictionary()


def settings_of(config: Config) -> Settings:
    return _settings[config]


def _read_settings(app: Sphinx) -> None:
    """A bad value gets a warning and is not used; an exception would print a crash report."""
    settings = Settings()
    for setting in fields(Settings):
        name = PREFIX + setting.name
        if (value := app.config[name]) is None:
            continue
        try:
            settings = replace(settings, **{setting.name: setting.metadata["parse"](value)})
        except RequestError as error:
            _warn_of(app, name, f"Bad {name}. {error}")
            if setting.name == "traces_mode":
                # A misspelt "check" must not overwrite the stored traces.
                settings = replace(settings, traces_mode="check")
    if app.config.modelgraph_traces_mode == "check" and not app.config.modelgraph_traces:
        message = "There are no traces to check. Name their folder in modelgraph_traces."
        _warn_of(app, "modelgraph_traces_mode", message)
    _settings[app.config] = settings


def _check_names(app: Sphinx) -> None:
    """Sphinx passes over a name in conf.py that no extension has declared."""
    known = [setting.name for setting in fields(Settings)]
    for name in getattr(app.config, "_raw_config", ()):
        if not name.startswith(PREFIX) or name in app.config:
            continue
        # Anything that is not close is a variable of conf.py's own.
        for near in get_close_matches(name.removeprefix(PREFIX), known, n=1, cutoff=0.8):
            _warn_of(app, name, f"Unknown setting {name!r}. Did you mean '{PREFIX}{near}'?")


def _warn_of(app: Sphinx, name: str, message: str) -> None:
    """Warn at the line of conf.py that sets `name`."""
    conf = Path(app.confdir, "conf.py")
    lines = conf.read_text("utf-8", "replace").split("\n") if conf.is_file() else []
    found = (n for n, line in enumerate(lines, 1) if re.match(rf"\s*{name}\b", line))
    warn(Problem("request", message), f"{conf}:{next(found, '')}")


def setup_settings(app: Sphinx) -> None:
    for setting in fields(Settings):
        # Sphinx reads -D by the type of the default: a dict takes single keys, None any text.
        rebuild = setting.metadata["rebuild"]
        default: object = {} if rebuild else None
        app.add_config_value(PREFIX + setting.name, default, rebuild, types=Any)
    app.connect("builder-inited", _read_settings)
    app.connect("builder-inited", _check_names)
