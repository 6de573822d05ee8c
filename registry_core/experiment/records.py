"""The JSON files in a run's folder: its status, the params that it began with, and its results."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError, Error, explain, quote
from registry_core.io.atomic import atomic_write
from registry_core.io.outputs import PARAMS, RESULTS
from registry_core.registry.components import plain
from registry_core.registry.options import option_values
from registry_core.registry.values import to_plain
from registry_core.urls import marked, without_credentials

log = logging.getLogger(__name__)

STATUS = ".status.json"  # Hidden, so that it cannot replace a file of the runner's.
PENDING, UNFINISHED, FAILED, FINISHED = "pending", "unfinished", "failed", "finished"


@contextlib.contextmanager
def tracking(out: Path) -> Iterator[None]:
    """Record that the run has started, and how it ends. A kill leaves it unfinished."""
    if is_first_rank():
        _write_json(out / STATUS, {"status": UNFINISHED})
    try:
        yield
    except Exception as error:
        with contextlib.suppress(OSError):  # A full disk must not hide the first error.
            record_failure(out, error)
        raise
    if is_first_rank():
        _write_json(out / STATUS, {"status": FINISHED})


def record_failure(out: Path, cause: Exception | str) -> None:
    said = str(cause) if isinstance(cause, Error | str) else explain(cause)
    _write_json(out / STATUS, {"status": FAILED, "error": said})


def status_of(out: Path) -> str:
    # Runs of release 0.1.0 have no status, and their runners wrote their own results.
    unknown = FINISHED if (out / RESULTS).exists() else PENDING
    return str(read_json(out / STATUS).get("status", unknown))


def record_results(out: Path, results: object) -> None:
    if isinstance(results, Mapping) and is_first_rank():
        _write_json(out / RESULTS, as_json(results))


def record_params(out: Path, params: object) -> None:
    """Write them into `out`, or refuse them if the run there began with others."""
    values = {}
    for key, value in option_values(params).items():
        with contextlib.suppress(TypeError, Error):  # A default that JSON cannot hold is code.
            values[key] = as_json(plain(value))
    values = recordable(values)
    before = recordable(read_json(out / PARAMS))
    for key in values.keys() & before.keys():
        if json.dumps(values[key], sort_keys=True) != json.dumps(before[key], sort_keys=True):
            raise ConfigError(
                f"params.{key} is {quote(values[key])}, but the run in {out} began with "
                f"{quote(before[key])}. Set the value in the config, with a full path for "
                "a file, and it gets a run of its own."
            )
    if not values.keys() <= before.keys():
        _write_json(out / PARAMS, before | values)


def recordable(params: Any) -> Any:
    return without_credentials(params, hide=marked)


def as_json(value: object) -> Any:
    """`value` as strict JSON holds it. What it cannot hold, such as NaN, becomes a string."""
    return to_plain(value, other_as=str)


def read_json(path: Path) -> dict[str, Any]:
    """The table in a run's file; an empty one if the file is missing or damaged."""
    try:
        return {**as_json(json.loads(path.read_bytes()))}  # A TypeError, unless it is a table.
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError, TypeError):
        log.warning("%s is left out, since it does not hold a JSON object", path)
        return {}


def is_first_rank() -> bool:
    """Under torchrun every rank runs the target, in one folder."""
    return os.environ.get("RANK", "0") == "0"


def _write_json(path: Path, value: object) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(f"{json.dumps(value, indent=2)}\n".encode())
