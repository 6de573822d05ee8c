"""Keep an encoder in a folder: by its own `save`, or else as the JSON of its fields.

JSON alone would turn tuples into lists and number keys into strings, so all but lists and plain
values are written as `{tag: content}`. Unlike `to_plain`, that needs no annotation to read back.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from registry_core.errors import DataError, NotFoundError, PluginError, blaming
from registry_core.kinds.encoder import Encoder, Specials
from registry_core.registry.components import entry_of
from registry_core.registry.identity import named_files
from registry_core.registry.kinds import class_of
from registry_core.registry.lookup import find, kind_named, kind_of
from registry_core.registry.options import leaves
from registry_core.registry.settings import ConfigText
from registry_core.registry.values import convert, to_plain, typed_fields
from registry_core.store.checks import require_inside

_SETTINGS = "settings.json"
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}


def saves_itself(cls: type[Encoder]) -> bool:
    return issubclass(cls, Encoder) and cls.save is not Encoder.save


def store_encoder(encoder: Encoder, folder: Path) -> list[Path]:
    """Write `encoder` into the new `folder`, and return the files."""
    folder.mkdir()
    if saves_itself(type(encoder)):
        # A full disk is not the plugin's fault.
        with blaming(f"The encoder {type(encoder).__name__}", "to save itself", sparing=OSError):
            encoder.save(folder)
    else:
        _write_settings(encoder, folder)
    return sorted(path for path in folder.rglob("*") if path.is_file())


def restore_encoder(cls: type[Encoder], folder: Path) -> Encoder:
    for path in folder.rglob("*"):
        require_inside(path, folder)
    with blaming(f"The encoder {cls.__name__}", f"to load itself from {folder}"):
        return cls.load(folder) if saves_itself(cls) else _read_settings(cls, folder)


def _write_settings(encoder: Encoder, folder: Path) -> None:
    cls = type(encoder)
    try:
        if not attrs.has(cls):
            raise TypeError("it is not an attrs class")
        settings = {f.alias: _field(getattr(encoder, f.name), folder) for f in typed_fields(cls)}
    except TypeError as error:
        raise PluginError(
            f"The encoder {cls.__name__} cannot be stored as its options: {error}. "
            "Give it save(folder) and the class method load(folder)."
        ) from error
    (folder / _SETTINGS).write_text(json.dumps(settings))


def _read_settings(cls: type[Encoder], folder: Path) -> Encoder:
    stored = json.loads((folder / _SETTINGS).read_bytes())
    settings = {}
    for field in typed_fields(cls):
        if isinstance(value := stored.get(field.alias), dict) and "annotated" in value:
            plain = ConfigText.throughout(folder, value["annotated"])
            settings[field.alias] = convert(plain, field.type or Any, field.alias)
        elif field.alias in stored:
            settings[field.alias] = _untagged(value, folder)
    for path in (p for value in leaves(settings) for p in (value, *named_files(value))):
        if isinstance(path, Path):
            require_inside(path, folder)
    return cls(**settings)


def _field(value: object, folder: Path) -> object:
    try:
        return _tagged(value, folder)
    except TypeError:  # An enum or an attrs class, which the field's annotation can rebuild.
        return {"annotated": to_plain(value, lambda path: _copied(path, folder))}


def _tagged(value: Any, folder: Path) -> object:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, Path):
        return {"path": _copied(value, folder)}
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind is Specials:
        return {"specials": list(value)}
    if kind is np.ndarray and value.dtype.kind in "biuf":
        return {"array": [value.dtype.str, value.tolist()]}
    if attrs.has(kind) and (its_kind := kind_of(kind)):
        inner = folder / f"part-{len(list(folder.iterdir()))}"
        store_encoder(value, inner)
        name = entry.name if (entry := entry_of(value)) else kind.__qualname__
        return {"component": [its_kind.name, name, inner.name]}
    if kind is not list and kind not in _CONTAINERS.values():
        raise TypeError(kind)
    if kind is dict:
        value = map(list, value.items())
    elif kind in (set, frozenset):
        value = sorted(value, key=repr)
    content = [_tagged(item, folder) for item in value]
    return content if kind is list else {kind.__name__: content}


def _untagged(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_untagged(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    match tag:
        case "path":
            return folder / content
        case "component":
            require_inside(folder / content[2], folder)
            return restore_encoder(_class_named(*content[:2]), folder / content[2])
        case "bytes":
            return bytes.fromhex(content)
        case "specials":
            return Specials(*content)
        case "array":
            return np.array(content[1], content[0])
    return _CONTAINERS[tag](_untagged(content, folder))


def _class_named(kind: str, name: str) -> type:
    """A plugin, or else a class that this program has defined. Nothing is imported by name."""
    try:
        return class_of(find(kind, name).factory)
    except NotFoundError:
        classes = [kind_named(kind).base]
        for cls in classes:
            classes += cls.__subclasses__()
        if named := [cls for cls in classes if cls.__qualname__ == name]:
            return named[-1]
        raise


def _copied(path: Path, folder: Path) -> str:
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    name = f"file-{len(list(folder.iterdir()))}{''.join(path.suffixes[-2:])}"
    (shutil.copytree if path.is_dir() else shutil.copyfile)(path, folder / name)
    return name
