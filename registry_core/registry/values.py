"""Convert between plain values and annotated types, refusing every conversion that loses data.

A class takes part through the class method `from_option(value, folder)` and `to_option()`. Its
`option_words` may say in messages what it takes.
"""

import enum
import inspect
import math
import numbers
import os
import types
import typing
from collections import abc
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs
import numpy as np

from registry_core.errors import ConfigError, Error, PluginError, quote, suggest
from registry_core.io.paths import absolute_path, expand_path
from registry_core.io.sources import Source, StorageOptions
from registry_core.urls import is_url

# Makes a component of this class from a name or a table; gives None if the class is of no kind.
Nested = abc.Callable[[Any, type], Any]

_SEQUENCES = (tuple, list, set, frozenset, abc.Sequence)
_UNIONS = (typing.Union, types.UnionType)
_SCALARS = {bool: np.bool_, int: numbers.Integral, float: numbers.Real, str: str, bytes: bytes}
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}
_WORDS |= {
    Source: "a path or URL",
    StorageOptions: "a table",
    Path: "a path",
    dict: "a table",
    abc.Mapping: "a table",
    np.ndarray: "an array of numbers",
}


def convert(value: Any, wanted: Any, what: str, nested: Nested | None = None) -> Any:
    try:
        return _converted(value, wanted, nested)
    except Error:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        origin, arguments = _parts(wanted)
        if origin is dict and arguments and isinstance(value, abc.Mapping):
            for key, item in value.items():  # To say which entry is wrong.
                convert(item, arguments[1], f"{what} at {quote(key)}", nested)
        quotable = {str, Path, Source} & {wanted, *typing.get_args(wanted)} and value is not None
        hint = " To mean text, put it in quotes." if quotable and np.isscalar(value) else ""
        raise ConfigError(
            f"{what} must be {in_words(wanted)}, not {quote(value)}.{hint}"
        ) from error


def to_plain(
    value: Any,
    path_as: abc.Callable[[Path], Any] = str,
    component_as: abc.Callable[[Any], Any] = lambda _: None,
    other_as: abc.Callable[[Any], Any] | None = None,
) -> Any:
    """The inverse of `convert`: `value` as JSON and TOML can hold it, or a TypeError.

    An attrs instance becomes what `component_as` gives for it, or else the table of its fields.
    `other_as` gives what stands for a value that strict JSON lacks, NaN included. With it, keys
    become strings.
    """

    def again(item: Any) -> Any:
        return to_plain(item, path_as, component_as, other_as)

    if isinstance(value, enum.Enum):
        return again(value.value)
    if other_as and isinstance(value, float) and not math.isfinite(value):
        return other_as(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Path):
        return path_as(value)
    if hasattr(type(value), "to_option"):
        return again(value.to_option())
    if isinstance(value, abc.Mapping) and (other_as or all(isinstance(k, str) for k in value)):
        return {str(key): again(item) for key, item in value.items()}
    if attrs.has(type(value)):
        fields = typed_fields(type(value))
        return component_as(value) or {f.alias: again(getattr(value, f.name)) for f in fields}
    if hasattr(type(value), "tolist"):  # The arrays and scalars of NumPy, PyTorch and JAX.
        return again(value.tolist()) if other_as else value.tolist()
    if isinstance(value, abc.Sequence | abc.Set) and not isinstance(value, bytes):
        return list(map(again, sorted(value) if isinstance(value, abc.Set) else value))
    if other_as:
        return other_as(value)
    raise TypeError(f"JSON cannot hold {quote(value)}")


def in_words(wanted: Any) -> str:
    """A type in the words of a config file."""
    origin, arguments = _parts(wanted)
    if origin in _UNIONS:
        return " or ".join(dict.fromkeys(in_words(a) for a in arguments if a is not types.NoneType))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin in _SEQUENCES:
        item = in_words(arguments[0]) if arguments else "value"
        if arguments and arguments[0] is Source:
            return "paths or URLs"
        if arguments and _parts(arguments[0])[0] is Literal:
            return f"a list of {item}"
        return f"a list of {item[2:]}s" if item[:2] == "a " and " or " not in item else "a list"
    if isinstance(origin, enum.EnumType):
        return " or ".join(repr(member.value) for member in wanted)
    name = "value" if origin is Any else getattr(origin, "__name__", str(origin))
    words = _WORDS.get(origin) or getattr(origin, "option_words", "")
    return words or f"{'an' if name[0] in 'AEIOU' else 'a'} {name}"


def typed_fields(cls: type) -> list[Any]:
    """The fields that `__init__` takes, with their annotations evaluated."""
    if any(field.init and isinstance(field.type, str) for field in attrs.fields(cls)):
        try:
            attrs.resolve_types(cls)
        except NameError as error:
            raise PluginError(
                f"The options of {cls.__name__} have a type that is not imported: {error}."
            ) from error
    return [field for field in attrs.fields(cls) if field.init]


def _parts(wanted: Any) -> tuple[Any, tuple[Any, ...]]:
    """A type's class and arguments, through aliases: newer NumPy defines NDArray as one."""
    origin = typing.get_origin(wanted) or wanted
    arguments = typing.get_args(wanted)
    inner = getattr(origin, "__value__", None) or getattr(origin, "__supertype__", None)
    inner = arguments[0] if origin is Annotated else inner
    return _parts(inner) if inner else (origin, arguments)


def _converted(value: Any, wanted: Any, nested: Nested | None) -> Any:
    if type(value) is wanted and wanted in _SCALARS:  # A million strings: 0.1 s, not 0.75.
        return value
    origin, arguments = _parts(wanted)
    if origin in _SCALARS:
        is_stray_bool = isinstance(value, bool) and origin is not bool
        return origin(_require(value, isinstance(value, _SCALARS[origin]) and not is_stray_bool))
    if origin in _UNIONS:
        return _union(value, arguments, nested)
    if origin in _SEQUENCES:
        return _sequence(value, origin, arguments or (Any, ...), nested)
    if origin in (dict, abc.Mapping):
        keys, items = arguments or (Any, Any)
        pairs = _require(value, isinstance(value, abc.Mapping)).items()
        return {_converted(k, keys, nested): _converted(v, items, nested) for k, v in pairs}
    if origin is Literal:
        kept = [a for a in arguments if isinstance(value, bool) == isinstance(a, bool)]
        # A class stands for its name, as int does for "int".
        return kept[kept.index(value.__name__.lower() if isinstance(value, type) else value)]
    if origin is Path:
        return _path(value)
    if origin is np.ndarray:
        array = np.asarray(value.tolist() if hasattr(value, "detach") else value)
        return _require(array, array.ndim > 0 and array.dtype.kind in "iuf")
    if origin is Any or not inspect.isclass(origin) or isinstance(value, origin):
        return value
    return _instance(value, origin, nested)


def _instance(value: Any, cls: Any, nested: Nested | None) -> Any:
    if isinstance(cls, enum.EnumType):
        return cls(value)
    if hasattr(cls, "from_option"):
        return cls.from_option(value, getattr(value, "folder", Path()))
    if nested and isinstance(value, str | abc.Mapping) and (made := nested(value, cls)) is not None:
        return _require(made, isinstance(made, cls))
    _require(value, attrs.has(cls) and isinstance(value, abc.Mapping))
    known = {field.alias: field.type or Any for field in typed_fields(cls)}
    if unknown := [str(key) for key in value if key not in known]:
        raise ConfigError(f"There is no key {quote(unknown[0])}. {suggest(unknown[0], known)}")
    return cls(**{key: convert(item, known[key], repr(key), nested) for key, item in value.items()})


def _require(value: Any, condition: bool) -> Any:
    if not condition:
        raise TypeError("not of the type wanted")
    return value


def _path(value: Any) -> Path:
    _require(value, isinstance(value, str | os.PathLike) and value != "" and "\0" not in str(value))
    return absolute_path(getattr(value, "folder", Path()) / expand_path(value))


def _sequence(value: Any, origin: Any, arguments: tuple[Any, ...], nested: Nested | None) -> Any:
    is_listed = isinstance(value, abc.Collection) and not isinstance(
        value, str | bytes | abc.Mapping
    )
    if not is_listed:  # One path stands for a list of one.
        value = [_require(value, arguments[0] is Path or arguments[0] is Source)]
    one_each = origin is tuple and arguments[-1] is not ...
    pairs = zip(value, arguments if one_each else [arguments[0]] * len(value), strict=True)
    items = [_converted(item, wanted, nested) for item, wanted in pairs]
    return tuple(items) if origin is abc.Sequence else origin(items)


def _union(value: Any, members: tuple[Any, ...], nested: Nested | None) -> Any:
    if isinstance(value, str) and value and str in members and Path in members:
        # "A file, or the name of something else": the file wins where there is one.
        is_file = not is_url(value) and os.path.exists(_path(value))  # noqa: PTH110
        return _path(value) if is_file else str(value)
    refusal: Exception = TypeError("not of the types wanted")
    for member in sorted(members, key=lambda member: member is not type(value)):
        try:
            return _converted(value, member, nested)
        except Error as error:  # A nested component's own message says more than ours would.
            refusal = error
        except (ValueError, TypeError):
            continue
    raise refusal
