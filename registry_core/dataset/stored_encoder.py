"""Keep an encoder in a folder: by its own `save`, or else as its settings in JSON."""

import json
import shutil
from pathlib import Path
from typing import Any

import attrs

from registry_core.dataset.checks import leads_outside
from registry_core.errors import DataError, PluginError, blaming
from registry_core.kinds.encoder import Encoder
from registry_core.registry.anchors import Anchored
from registry_core.registry.values import convert, to_plain, typed_fields

_SETTINGS = "settings.json"


def store_encoder(encoder: Encoder, folder: Path) -> list[Path]:
    """Write `encoder` into the new `folder`, and return the files."""
    cls = type(encoder)
    folder.mkdir()
    if _saves_itself(cls):
        try:
            encoder.save(folder)
        except OSError:
            raise  # A full disk is not the plugin's fault.
        except Exception:
            with blaming(f"The encoder {cls.__name__}", "to save itself"):
                raise
    else:
        (folder / _SETTINGS).write_text(json.dumps(_settings(encoder, folder)))
    return sorted(path for path in folder.rglob("*") if path.is_file())


def restore_encoder(cls: type[Encoder], folder: Path) -> Encoder:
    for path in folder.rglob("*"):
        _require_inside(path, folder)
    with blaming(f"The encoder {cls.__name__}", f"to load itself from {folder}"):
        if _saves_itself(cls):
            return cls.load(folder)
        stored = Anchored.throughout(folder, json.loads((folder / _SETTINGS).read_bytes()))
        settings = {
            field.alias: convert(stored[field.alias], field.type or Any, field.alias)
            for field in typed_fields(cls)
            if field.alias in stored
        }
        _check_paths(settings, folder)
        return cls(**settings)


def _saves_itself(cls: type[Encoder]) -> bool:
    return cls.save is not Encoder.save


def _settings(encoder: Encoder, folder: Path) -> dict[str, Any]:
    cls = type(encoder)
    copied: list[Path] = []

    def copy(path: Path) -> str:
        name = Path(f"file-{len(copied)}{''.join(path.suffixes[-2:])}")
        copied.append(name)
        if not path.exists():
            raise DataError(f"{path} does not exist.")
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, folder / name)
        return str(name)

    try:
        if not attrs.has(cls):
            raise TypeError("it is not an attrs class")
        return {f.alias: to_plain(getattr(encoder, f.name), copy) for f in typed_fields(cls)}
    except TypeError as error:
        raise PluginError(
            f"The encoder {cls.__name__} cannot be stored as its options: {error}. "
            "Give it save(folder) and the class method load(folder)."
        ) from error


def _check_paths(value: Any, folder: Path) -> None:
    if isinstance(value, Path):
        _require_inside(value, folder)
    elif attrs.has(type(value)):
        _check_paths(attrs.astuple(value), folder)
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            _check_paths(item, folder)


def _require_inside(path: Path, folder: Path) -> None:
    if leads_outside(path, folder):
        raise DataError(f"The encoder in {folder} points outside the dataset, at {path}.")
