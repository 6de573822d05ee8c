"""Settings written as KEY=VALUE, as on the command line."""

import datetime
import tomllib
from collections.abc import Iterable
from typing import Any

from registry_core.errors import ConfigError


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """Each setting's key and value. A value is TOML, or else a string."""
    parsed = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise ConfigError(f"A setting has the form KEY=VALUE, not {setting!r}.")
        parsed[key.strip()] = _value(text)
    return parsed


def _value(text: str) -> Any:
    try:
        # The brackets keep "1 # or 2" from being read as a number and a comment.
        (value,) = tomllib.loads(f"value = [{text}]")["value"]
    except ValueError:
        return text
    # No option takes a date, and folders are often named after one.
    return text if isinstance(value, datetime.date | datetime.time) or text[-1] == "," else value
