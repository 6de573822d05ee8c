"""Read and write `manifest.json`. It may be a stranger's, so every type and path is checked."""

import functools
import json
from pathlib import Path
from typing import Any

import attrs
import msgspec

from registry_core.errors import DataError, os_errors
from registry_core.io.outputs import DATASET_MARK
from registry_core.store.manifest import FORMAT, FORMAT_VERSION, Manifest
from registry_core.version import __version__

MANIFEST = "manifest.json"


class NewerFormatError(DataError):
    """A manifest that this version cannot judge, let alone replace."""


def to_json(record: Any) -> bytes:
    as_dict = functools.partial(attrs.asdict, recurse=False)
    return json.dumps(record, indent=1, default=as_dict).encode() + b"\n"


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    with os_errors(f"read {path}"):
        try:
            data = path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            raise DataError(
                f"{folder} holds no finished dataset: it has no {MANIFEST}. "
                "Run `registry-core prepare`, which also resumes a run that was cut short."
            ) from None
    return parse_manifest(data, path)


def parse_manifest(data: bytes, path: object) -> Manifest:
    try:
        top = json.loads(data)
        if not isinstance(top, dict) or top.get("format") != FORMAT:
            raise DataError("registry-core did not write it.")
        if top.get("format_version") in range(1, FORMAT_VERSION + 1):
            return msgspec.convert(top, Manifest)
    except (msgspec.ValidationError, DataError, ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a valid manifest: {error}") from error
    raise NewerFormatError(
        f"{path} has format version {top.get('format_version')!r}, and registry-core "
        f"{__version__} reads only up to version {FORMAT_VERSION}. Upgrade registry-core to open "
        "it."
    )


def looks_like_ours(folder: Path) -> bool:
    """Whether a manifest that cannot be read is a damaged one of ours, and so may be replaced."""
    with (folder / MANIFEST).open("rb") as file:
        head = file.read(256)
    cut_short = f'{{\n "format": "{FORMAT}'.encode().startswith(head)
    return FORMAT.encode() in head or (cut_short and (folder / DATASET_MARK).is_dir())
