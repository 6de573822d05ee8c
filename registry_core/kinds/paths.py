"""Find the files and folders that a plugin's options point to."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

_FEW = 16


def path_options(component: object) -> list[Path]:
    """Every `Path` in the options, at any depth, and every string that names something on disk.

    A string counts because an edit to a file that was missed would be met with stale ids.
    """
    cls = type(component)
    fields = [field for field in attrs.fields(cls) if field.init] if attrs.has(cls) else []
    found = []
    for field in fields:
        values = list(leaves(getattr(component, field.name)))
        # Many strings, or private ones, are a vocabulary, whose words may well be folders' names.
        may_be_paths = not field.name.startswith("_") and (
            len(values) <= _FEW or all(map(_names_something, values))
        )
        found += [
            Path(value).absolute()
            for value in values
            if isinstance(value, Path)
            or (may_be_paths and isinstance(value, str) and _names_something(value))
        ]
    return found


def leaves(value: object) -> Iterator[object]:
    """The values within containers and within the `__init__` fields of attrs classes."""
    cls = type(value)
    if attrs.has(cls):
        value = [getattr(value, field.name) for field in attrs.fields(cls) if field.init]
    elif isinstance(value, Mapping):
        value = list(value.items())
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _names_something(text: object) -> bool:
    # Not "/" or ".", which are more likely separators. Path.exists raises for a very long string.
    return isinstance(text, str) and any(map(str.isalnum, text)) and os.path.exists(text)  # noqa: PTH110
