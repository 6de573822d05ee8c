"""Convert between plain values and annotated types, refusing every conversion that loses data."""

import contextlib
import enum
import functools
import inspect
import numbers
import os
import reprlib
import types
import typing
from collections import abc
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs
import numpy as np

from registry_core.errors import ConfigError, Error, PluginError, suggest

if TYPE_CHECKING:
    import cattrs

_SEQUENCES = (tuple, list, set, frozenset, abc.Sequence)


def convert(value: Any, wanted: Any, what: str) -> Any:
    try:
        return _converter().structure(value, wanted)
    except Error:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        quotable = {str, Path} & {wanted, *typing.get_args(wanted)} and value is not None
        hint = " To mean text, put it in quotes." if quotable and np.isscalar(value) else ""
        raise ConfigError(
            f"{what} must be {describe(wanted)}, not {reprlib.repr(value)}.{hint}"
        ) from error


def to_plain(value: Any, path_as: abc.Callable[[Path], Any] = str) -> Any:
    """The inverse of `convert`: `value` as JSON and TOML can hold it, or a TypeError."""
    if isinstance(value, enum.Enum):
        return to_plain(value.value, path_as)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return path_as(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [to_plain(item, path_as) for item in value]
    if isinstance(value, set | frozenset):
        return [to_plain(item, path_as) for item in sorted(value)]
    if isinstance(value, abc.Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_plain(item, path_as) for key, item in value.items()}
    if attrs.has(type(value)):
        fields = typed_fields(type(value))
        return {field.alias: to_plain(getattr(value, field.name), path_as) for field in fields}
    raise TypeError(f"JSON cannot hold {reprlib.repr(value)}")


def describe(wanted: Any) -> str:
    """A type in the words of a config file."""
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if _is_union(wanted):
        return " or ".join(dict.fromkeys(describe(each) for each in _members(wanted)))
    if _is_literal(wanted):
        return " or ".join(map(repr, arguments))
    if _is_sequence(wanted):
        item = describe(arguments[0]) if arguments else "value"
        return (
            f"a list of {item[2:]}s" if item.startswith("a ") and " or " not in item else "a list"
        )
    if _is_array(wanted):
        return "an array of numbers"
    if inspect.isclass(wanted) and issubclass(wanted, enum.Enum):
        return " or ".join(repr(member.value) for member in wanted)
    words = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}
    words |= {Path: "a path", dict: "a table", abc.Mapping: "a table", Any: "a value"}
    return words.get(origin or wanted) or f"a {getattr(wanted, '__name__', wanted)}"


@functools.cache
def _converter() -> "cattrs.Converter":
    import cattrs

    converter = cattrs.Converter(
        detailed_validation=False,
        structure_fallback_factory=lambda _: _instance,
    )
    converter.register_structure_hook(bool, _exactly(bool, np.bool_))
    converter.register_structure_hook(int, _exactly(int, numbers.Integral))
    converter.register_structure_hook(float, _exactly(float, numbers.Real))
    converter.register_structure_hook(str, _exactly(str, str))
    converter.register_structure_hook(bytes, _exactly(bytes, bytes))
    converter.register_structure_hook(Path, _path)
    converter.register_structure_hook_func(_is_literal, _literal)
    converter.register_structure_hook_func(_is_array, _array)
    converter.register_structure_hook_func(_is_sequence, _sequence)
    converter.register_structure_hook_func(_is_union, _union)
    converter.register_structure_hook_func(attrs.has, _component)
    converter.register_structure_hook_func(_is_table, _table)
    return converter


def _exactly(plain: type, accepted: type) -> abc.Callable[[Any, Any], Any]:
    def hook(value: Any, wanted: Any) -> Any:
        if isinstance(wanted, enum.EnumType):  # An enum of ints or strings checks for itself.
            return wanted(value)
        if not isinstance(value, plain | accepted) or (
            isinstance(value, bool) and plain is not bool
        ):
            raise TypeError(value)
        return plain(value)

    return hook


def _literal(value: Any, wanted: Any) -> Any:
    for allowed in typing.get_args(wanted):
        if isinstance(value, bool) == isinstance(allowed, bool) and value == allowed:
            return allowed
    raise ValueError(value)


def _instance(value: Any, wanted: Any) -> Any:
    cls = typing.get_origin(wanted) or wanted
    if inspect.isclass(cls) and not isinstance(value, cls):
        raise TypeError(value)
    return value


def _component(value: Any, wanted: Any) -> Any:
    if not isinstance(value, abc.Mapping):
        return _instance(value, wanted)
    known = {field.alias: field.type or Any for field in typed_fields(wanted)}
    if unknown := [str(key) for key in value if key not in known]:
        raise ConfigError(f"There is no key {unknown[0]!r}. {suggest(unknown[0], known)}")
    return wanted(**{key: convert(item, known[key], repr(key)) for key, item in value.items()})


def _path(value: Any, _: Any = Path) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise TypeError(value)
    # Absolute, so that it means the same in a worker or after a change of folder.
    path = (getattr(value, "folder", Path()) / Path(value).expanduser()).absolute()
    if ".." not in path.parts:
        return path
    # One file should have one path. Links after the last ".." stay: a name may decide a format.
    rest = path.parts[len(path.parts) - path.parts[::-1].index("..") :]
    return path.parents[len(rest) - 1].resolve().joinpath(*rest) if rest else path.resolve()


def _array(value: Any, _: Any) -> Any:
    array = np.asarray(value.tolist() if hasattr(value, "detach") else value)
    if array.ndim == 0 or array.dtype.kind not in "iuf":
        raise TypeError(value)
    return array


def _sequence(value: Any, wanted: Any) -> Any:
    origin, arguments = typing.get_origin(wanted) or wanted, typing.get_args(wanted) or (Any, ...)
    if arguments[0] is Path and isinstance(value, str | os.PathLike):
        value = [value]
    if isinstance(value, str | bytes | abc.Mapping) or not isinstance(value, abc.Collection):
        raise TypeError(value)
    one_each = origin is tuple and arguments[-1] is not ...
    item_types = arguments if one_each else [arguments[0]] * len(value)
    items = [_converter().structure(*pair) for pair in zip(value, item_types, strict=True)]
    return tuple(items) if origin is abc.Sequence else origin(items)


def _table(value: Any, wanted: Any) -> Any:
    if not isinstance(value, abc.Mapping):
        raise TypeError(value)
    key_type, item_type = typing.get_args(wanted) or (Any, Any)
    structure = _converter().structure
    return {structure(key, key_type): structure(item, item_type) for key, item in value.items()}


def _union(value: Any, wanted: Any) -> Any:
    if value is None and types.NoneType in typing.get_args(wanted):
        return None
    members = _members(wanted)
    if isinstance(value, str) and value and str in members and Path in members:
        # "A file, or the name of something else": the file wins where there is one.
        return _path(value) if os.path.exists(_path(value)) else str(value)  # noqa: PTH110
    for member in sorted(members, key=lambda member: member is not type(value)):
        with contextlib.suppress(ValueError, TypeError):
            return _converter().structure(value, member)
    raise TypeError(value)


def _members(union: Any) -> list[Any]:
    return [member for member in typing.get_args(union) if member is not types.NoneType]


def _is_literal(wanted: Any) -> bool:
    return typing.get_origin(wanted) is Literal


def _is_union(wanted: Any) -> bool:
    return typing.get_origin(wanted) in (typing.Union, types.UnionType)


def _is_sequence(wanted: Any) -> bool:
    return (typing.get_origin(wanted) or wanted) in _SEQUENCES


def _is_table(wanted: Any) -> bool:
    return (typing.get_origin(wanted) or wanted) in (dict, abc.Mapping)


def _is_array(wanted: Any) -> bool:
    origin = typing.get_origin(wanted) or wanted
    # Newer NumPy defines NDArray with a `type` statement, which hides the class one level down.
    return np.ndarray in (origin, typing.get_origin(getattr(origin, "__value__", None)))


def typed_fields(cls: type) -> list[Any]:
    """The fields that `__init__` takes, with their annotations evaluated."""
    fields = [field for field in attrs.fields(cls) if field.init]
    if any(isinstance(field.type, str) for field in fields):
        try:
            attrs.resolve_types(cls)
        except NameError as error:
            raise PluginError(
                f"The options of {cls.__name__} have a type that is not imported: {error}."
            ) from error
    return fields
