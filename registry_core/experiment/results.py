"""How far a run has come and what it returned, as files in its folder."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from registry_core.errors import Error, explain
from registry_core.io.atomic import atomic_write
from registry_core.io.outputs import RESULTS
from registry_core.registry.values import to_plain

log = logging.getLogger(__name__)

STATUS = ".status.json"  # Hidden, so that it cannot replace a file of the runner's.
PENDING, UNFINISHED, FAILED, FINISHED = "pending", "unfinished", "failed", "finished"


@contextlib.contextmanager
def tracking(out: Path) -> Iterator[None]:
    """Record that the run has started, and how it ends. A kill leaves it unfinished."""
    if is_first_rank():
        write_json(out / STATUS, {"status": UNFINISHED})
    try:
        yield
    except Exception as error:
        with contextlib.suppress(OSError):  # A full disk must not hide the first error.
            record_failure(out, error)
        raise
    if is_first_rank():
        write_json(out / STATUS, {"status": FINISHED})


def record_failure(out: Path, cause: Exception | str) -> None:
    said = str(cause) if isinstance(cause, Error | str) else explain(cause)
    write_json(out / STATUS, {"status": FAILED, "error": said})


def save_results(out: Path, results: object) -> None:
    if isinstance(results, Mapping) and is_first_rank():
        write_json(out / RESULTS, as_json(results))


def status_of(out: Path) -> tuple[str, str]:
    """The status, and the error of a failed run."""
    record = read_json(out / STATUS)
    # Runs of release 0.1.0 have no status, and their runners wrote their own results.
    unknown = FINISHED if (out / RESULTS).exists() else PENDING
    return str(record.get("status", unknown)), str(record.get("error", ""))


def as_json(value: Any) -> Any:
    """`value` as strict JSON holds it. What it cannot hold, such as NaN, becomes a string."""
    text = json.dumps(to_plain(value, other_as=str), default=str)
    return json.loads(text, parse_constant=lambda name: str(float(name)))


def read_json(path: Path) -> dict[str, Any]:
    """The table in a run's file; an empty one if the file is missing or damaged."""
    try:
        return dict(as_json(json.loads(path.read_bytes())).items())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError, AttributeError):
        log.warning("%s is left out, since it does not hold a JSON object", path)
        return {}


def write_json(path: Path, value: object) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(f"{json.dumps(value, indent=2)}\n".encode())


def is_first_rank() -> bool:
    """Under torchrun every rank runs the target, in one folder."""
    return os.environ.get("RANK", "0") == "0"
