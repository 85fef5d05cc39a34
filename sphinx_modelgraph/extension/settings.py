"""The `modelgraph_…` values of conf.py, declared once and validated."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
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
        raise RequestError(f"Expected seconds, above 0 and up to {_LONGEST_TIMEOUT}, not {value!r}.")
    return seconds


def _parsed_by(parse: Callable[[object], object], rebuild: str = "") -> dict[str, Any]:
    return {"parse": parse, "rebuild": rebuild}


@dataclass(frozen=True)
class Settings:
    """Each field is a value of conf.py, under `PREFIX`. Folders are relative to conf.py."""

    defaults: Options = field(default_factory=dict, metadata=_parsed_by(parse_shared_options, "env"))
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
            warn(Problem("request", f"Bad {name}. {error}"), f"{Path(app.confdir, 'conf.py')}:")
            if setting.name == "traces_mode":
                # A misspelt "check" must not overwrite the stored traces.
                settings = replace(settings, traces_mode="check")
    _settings[app.config] = settings


def setup_settings(app: Sphinx) -> None:
    for setting in fields(Settings):
        # The two that are read with the pages are dicts, so that -D can set a single key.
        rebuild = setting.metadata["rebuild"]
        default = {} if rebuild else setting.default
        app.add_config_value(PREFIX + setting.name, default, rebuild, types=Any)  # type: ignore[arg-type]
    app.connect("builder-inited", _read_settings)
