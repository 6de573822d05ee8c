"""Run a contract's checks without pytest."""

import pkgutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from registry_core.errors import PluginError, explain
from registry_core.registry.kinds import Kind
from registry_core.testing.contract import Contract


def contract_of(kind: Kind) -> Any:
    named = kind.contract
    return pkgutil.resolve_name(named) if isinstance(named, str) else named or Contract


def run_checks(kind: Kind, make: Callable[[], object]) -> Iterator[tuple[str, str | None]]:
    """Each check's name and why it fails, or None. `make` gives a new instance of the plugin."""
    base = contract_of(kind)
    contract = type(base.__name__, (base,), {"instance": lambda *_: make()})()
    names = [name for cls in base.__mro__[::-1] for name in vars(cls) if name.startswith("test_")]
    for name in dict.fromkeys(names):
        failure = None
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            try:
                getattr(contract, name)(Path(folder))
            except (AssertionError, PluginError) as error:
                failure = str(error) or explain(error)
            except Exception as error:
                if isinstance(error, getattr(base, "input_errors", ())):
                    raise
                failure = explain(error)
        yield name.removeprefix("test_").replace("_", " "), failure
