"""Check a plugin's options against its attrs fields, refusing every conversion that loses data.

An option is a field that `__init__` takes and whose name does not start with an underscore.
"""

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
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import attrs
import numpy as np

from registry_core.errors import ConfigError, Error, PluginError, suggest
from registry_core.registry.hooks import Factory
from registry_core.registry.plugins import class_of

if TYPE_CHECKING:
    import cattrs

_SEQUENCES = (tuple, list, set, frozenset, abc.Sequence)


class Anchored(str):
    """A string from a config file. If it turns out to be a path, it starts at that file."""

    folder: Path

    @classmethod
    def at(cls, folder: Path, text: str) -> Self:
        anchored = cls(text)
        anchored.folder = folder
        return anchored

    @classmethod
    def throughout(cls, folder: Path, value: Any) -> Any:
        """`value`, which was read from TOML or JSON, with each of its strings anchored."""
        return _map_strings(value, functools.partial(cls.at, folder))


def without_anchors(value: Any) -> Any:
    """A copy of `value` in which every string is a plain one."""
    return _map_strings(value, str)


def _map_strings(value: Any, change: abc.Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _map_strings(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value


class Option(NamedTuple):
    name: str
    type: Any
    default: Any  # attrs.NOTHING where the option is required.


@functools.cache
def options_of(factory: Factory) -> dict[str, Option]:
    cls = class_of(factory)
    preset = factory.keywords if isinstance(factory, functools.partial) else {}
    options = {}
    for field in typed_fields(cls):
        if not field.name.startswith("_"):
            default = preset.get(field.alias, field.default)
            if isinstance(default, typing.cast(Any, attrs.Factory)):
                default = None if default.takes_self else default.factory()
            options[field.alias] = Option(field.alias, field.type or Any, default)
    return options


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


def option_values(component: object) -> dict[str, Any]:
    """The value of each of a component's options."""
    cls = type(component)
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return {
        field.alias: getattr(component, field.name)
        for field in fields
        if field.init and not field.name.startswith("_")
    }


def check_options(
    factory: Factory, given: abc.Mapping[str, Any], owner: str, prefix: str = ""
) -> dict[str, Any]:
    """`given`, converted to the types of the options. Messages put `prefix` before each key."""
    options = options_of(factory)
    checked = {}
    for key, value in given.items():
        if key not in options:
            raise ConfigError(f"{owner} has no option '{prefix}{key}'. {suggest(key, options)}")
        checked[key] = convert(value, options[key].type, f"{owner}: the option '{prefix}{key}'")
    return checked


def build(factory: Factory, given: abc.Mapping[str, Any], owner: str, prefix: str = "") -> Any:
    checked = check_options(factory, given, owner, prefix)
    for option in options_of(factory).values():
        if option.default is attrs.NOTHING and option.name not in checked:
            raise ConfigError(
                f"{owner} needs the option '{prefix}{option.name}', {describe(option.type)}."
            )
    with refusing_values(owner):
        return factory(**checked)


@contextlib.contextmanager
def refusing_values(owner: str) -> abc.Iterator[None]:
    """Report what attrs' own validators raise as a bad setting."""
    try:
        yield
    except Error:
        raise
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{owner}: {error.args[0] if error.args else error!r}") from error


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
    if isinstance(value, abc.Mapping):
        return build(wanted, value, wanted.__name__)
    return _instance(value, wanted)


def _path(value: Any, _: Any = Path) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise TypeError(value)
    # Absolute, so that it means the same in a worker or after a change of folder.
    return (getattr(value, "folder", Path()) / Path(value).expanduser()).absolute()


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
