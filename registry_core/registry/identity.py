"""Identify a component by what it declares: its class, code, fields and files."""

import enum
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_origin

import attrs

from registry_core.io.checksums import digest_of
from registry_core.io.sources import Source
from registry_core.registry.code import code_digest
from registry_core.registry.options import leaves, option_values, options_of
from registry_core.registry.values import to_plain, typed_fields


def held_by(component: object) -> Iterator[object]:
    """The objects in the fields of an attrs instance, out of their lists and tables."""
    fields = typed_fields(type(component)) if attrs.has(type(component)) else []
    return leaves([getattr(component, field.name) for field in fields], {str, int, float, bytes})


def with_nested(component: object) -> Iterator[object]:
    """`component` and every attrs instance within its fields, at any depth."""
    yield component
    for value in filter(_holds_fields, held_by(component)):
        yield from with_nested(value)


def names_file(value: object) -> bool:
    return isinstance(value, Path | Source)


def named_files(component: object) -> list[Any]:
    """Every `Path` and `rc.io.Source` in its fields, but not in those that list their own files."""
    found = []
    for value in held_by(component):
        if names_file(value):
            found.append(value)
        elif attrs.has(type(value)) and not hasattr(value, "files"):
            found += named_files(value)
    return found


def settings_digest(component: object, *, with_paths: bool = False) -> str | None:
    """A digest of its fields and of the classes within them; None if they cannot all be seen."""
    path_as = str if with_paths else lambda _: "<path>"

    def spelt(value: Any) -> object:
        cls = type(value)
        # An `__init__` that attrs did not write may keep settings where they cannot be seen.
        maker = next(each for each in cls.__mro__ if "__init__" in vars(each))
        if "__attrs_attrs__" not in vars(maker):
            raise TypeError(cls)
        fields = {field.alias: getattr(value, field.name) for field in typed_fields(cls)}
        return [cls.__qualname__, to_plain(fields, path_as, spelt)]

    try:
        # As text, since a digest sorts keys, and a plugin may go by their order.
        return digest_of(json.dumps(spelt(component)))
    except TypeError:
        return None


def nested_code_digest(component: object) -> str | None:
    """A digest of the code of every class within `component`, or None if any is unknown."""
    digests = [code_digest(cls) for cls in dict.fromkeys(map(type, with_nested(component)))]
    return digest_of(digests)[:16] if all(digests) else None


def may_read_unlisted_files(component: object) -> bool:
    """Whether it has no `files` of its own, and a string option names something to read."""
    cls: Any = type(component)
    if hasattr(cls, "files") and not cls.files.__module__.startswith("registry_core."):
        return False
    given = option_values(component)
    free = [given[k] for k in given if get_origin(options_of(cls)[k].type) is not Literal]
    for value in leaves(free):
        if isinstance(value, str) and not isinstance(value, enum.Enum) and _names_something(value):
            return True
        if _holds_fields(value) and not hasattr(value, "files") and may_read_unlisted_files(value):
            return True
    return False


def _holds_fields(value: object) -> bool:
    return attrs.has(type(value)) and not names_file(value)


def _names_something(text: str) -> bool:
    # A glob names the folder that it starts in. Path's own tests raise for a very long string.
    start = os.path.dirname(re.split(r"[*?{]", text)[0]) if re.search(r"[*?{]", text) else text  # noqa: PTH120
    is_local_glob = re.fullmatch(r"\S*\*\S*\.\w+", text) is not None
    return "://" in text or is_local_glob or os.path.exists(os.path.expanduser(start))  # noqa: PTH110, PTH111
