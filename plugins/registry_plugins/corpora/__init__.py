"""The shipped corpora. The entry point `registry_plugins.corpora:NAME` reads only NAME.toml."""

from pathlib import Path
from types import ModuleType

import registry_core as rc


def __getattr__(name: str) -> ModuleType:
    if not (path := Path(__file__).with_name(f"{name}.toml")).is_file():
        raise AttributeError(name)
    module = ModuleType(f"{__name__}.{name}")
    vars(module)["register_problems"] = rc.hookimpl(lambda: rc.corpora(path))
    return module
