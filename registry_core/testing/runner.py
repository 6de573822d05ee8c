"""Run a contract's checks without pytest."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from registry_core import testing
from registry_core.errors import DataError, DownloadError, explain
from registry_core.registry.hooks import PROBLEM, Kind
from registry_core.testing.contract import Contract


def run_checks(kind: Kind[Any], make: Callable[[], object]) -> Iterator[tuple[str, str | None]]:
    """Each check's name and why it fails, or None. `make` gives a new instance of the plugin."""
    contracts = (getattr(testing, name) for name in testing.__all__)
    base: type[Contract[Any]] = next(each for each in contracts if each.kind is kind)
    contract = type(base.__name__, (base,), {"instance": lambda *_: make()})()
    for name in (n for cls in reversed(base.__mro__) for n in vars(cls) if n.startswith("test_")):
        failure = None
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            try:
                getattr(contract, name)(Path(folder))
            except AssertionError as error:
                failure = str(error)
            except Exception as error:
                if isinstance(error, DownloadError) or (
                    kind is PROBLEM and isinstance(error, DataError)
                ):
                    raise  # The text is at fault, and every other check would say the same.
                failure = explain(error)
        yield name.removeprefix("test_").replace("_", " "), failure
