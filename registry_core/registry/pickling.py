"""Pickle plugins for a process that may be unable to import them."""

import functools
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from registry_core.registry.code import code_files, is_installed, is_shipped
from registry_core.registry.discovery import registered_modules

_CACHED_FUNCTION = type(functools.cache(id))


def pickled(value: object, by_value: Iterable[type]) -> bytes:
    """`value`, with the code of the classes `by_value`, of their helpers and of `__main__`."""
    import cloudpickle

    modules = {module for cls in by_value for module in _own_modules(cls)}
    names = {"__main__", *(module.__name__ for module in modules)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            # Left alone, the first would go by name and the second would bring a lock.
            if isinstance(item, _CACHED_FUNCTION) and item.__module__ in names:
                return _cached_function, (item.__wrapped__, item.cache_parameters())
            if isinstance(item, functools.cached_property):
                return functools.cached_property, (item.func,), {"attrname": item.attrname}
            return super().reducer_override(item)

    already = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in modules if module.__name__ not in already]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        with io.BytesIO() as file:
            Pickler(file).dump(value)
            return file.getvalue()
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _cached_function(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _own_modules(cls: type) -> list[ModuleType]:
    """The modules behind `cls` that are not installed."""
    files = {file for file in code_files(cls) if not is_installed(file)}
    names = {file.name for file in files}
    registered = registered_modules()
    modules = []
    for name, module in list(sys.modules.items()):
        if not isinstance(module, ModuleType) or vars(module).get("__name__") != name:
            continue
        file = Path(vars(module).get("__file__") or "")
        is_own = file.name in names and file.resolve() in files
        is_theirs_too = is_installed(file) or is_shipped(name)
        if (is_own or name == cls.__module__ or module in registered) and not is_theirs_too:
            modules.append(module)
    return modules
