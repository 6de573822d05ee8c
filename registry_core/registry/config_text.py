"""Remember which file a string came from, so that a relative path can start there."""

from pathlib import Path
from typing import Any, Self

from registry_core.registry.settings import map_leaves


class ConfigText(str):
    """A string from a config file. If it turns out to be a path, it starts at that file."""

    folder: Path

    @classmethod
    def at(cls, folder: Path, text: str) -> Self:
        located = cls(text)
        located.folder = folder
        return located

    @classmethod
    def throughout(cls, folder: Path, value: Any) -> Any:
        """`value`, which was read from TOML or JSON, with each string marked as from `folder`."""
        return map_leaves(value, lambda _, v: cls.at(folder, v) if isinstance(v, str) else v)


def with_plain_strings(value: Any) -> Any:
    """A copy of `value` in which every string is a plain one."""
    return map_leaves(value, lambda _, leaf: str(leaf) if isinstance(leaf, str) else leaf)
