"""Record a run's params without their credentials, and those that `params_as` gave it."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError, Error, quote
from registry_core.experiment.results import as_json, read_json, write_json
from registry_core.io.outputs import PARAMS
from registry_core.registry.components import plain
from registry_core.registry.options import leaves, option_values
from registry_core.urls import WITHHELD, marked, without_credentials


def recordable(params: Any) -> Any:
    return without_credentials(params, hide=marked)


def refuse_withheld(params: Mapping[str, Any]) -> None:
    for key, value in params.items():
        if any(isinstance(each, str) and WITHHELD in each for each in leaves(value)):
            raise ConfigError(
                f"params.{key} had credentials, which are not recorded. Give it again, as in "
                f"--set params.{key}=VALUE."
            )


def record_params(out: Path, params: object) -> None:
    """Write them into `out`, or refuse them if the run there began with others."""
    path, values = out / PARAMS, dict[str, Any]()
    for key, value in option_values(params).items():
        with contextlib.suppress(TypeError, Error):  # A default that JSON cannot hold is code.
            values[key] = plain(value)
    values, before = recordable(as_json(values)), recordable(read_json(path))
    for key in values.keys() & before.keys():
        if json.dumps(values[key], sort_keys=True) != json.dumps(before[key], sort_keys=True):
            raise ConfigError(
                f"params.{key} is {quote(values[key])}, but the run in {out} began with "
                f"{quote(before[key])}. Set the value in the config, with a full path for "
                "a file, and it gets a run of its own."
            )
    if not values.keys() <= before.keys():
        write_json(path, before | values)
