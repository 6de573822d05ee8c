"""Import an optional dependency, or say how to install it."""

import importlib
from typing import Any

from registry_core.errors import ConfigError


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, which registry-core's extra `extra` installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs the package {error.name or module}. "
            f'Install it with: pip install "registry-core[{extra}]"'
        ) from error
