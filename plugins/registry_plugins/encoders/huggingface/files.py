"""Find a tokenizer's files, on disk or on the hub."""

import json
import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

import registry_core as rc

log = logging.getLogger(__name__)

TOKENIZER, _CONFIG = "tokenizer.json", "tokenizer_config.json"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


class Files(NamedTuple):
    tokenizer: dict[str, Any]
    config: dict[str, Any]


def read(source: str | Path, revision: str | None) -> Files:
    if isinstance(source, str) and _HUB_NAME.fullmatch(source) and not source.endswith(".json"):
        return _from_hub(source, revision)
    if revision is not None:
        raise rc.ConfigError(f"The option revision is for a name on the hub; {source} is a path.")
    path = Path(source, TOKENIZER) if Path(source).is_dir() else Path(source)
    config = path.with_name(_CONFIG)
    # The config beside a file of another name may well describe another tokenizer.
    has_config = path.name == TOKENIZER and config.is_file()
    return Files(read_json(path), read_json(config) if has_config else {})


def read_json(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_bytes())
    except OSError as error:
        raise rc.DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        hint = " A .model file goes to the encoder 'sentencepiece'." * (path.suffix == ".model")
        raise rc.DataError(f"{path} is not JSON, or is cut short: {error}.{hint}") from error
    if not isinstance(contents, dict):
        raise rc.DataError(f"{path} must hold a JSON object, not a {type(contents).__name__}.")
    return contents


def _from_hub(name: str, revision: str | None) -> Files:
    hub = rc.import_extra("huggingface_hub", "tokenizers")
    errors = rc.import_extra("huggingface_hub.errors", "tokenizers")

    def fetch(filename: str) -> dict[str, Any]:
        path = hub.hf_hub_download(name, filename, revision=revision, local_files_only=rc.offline())
        return read_json(Path(path))

    try:
        tokenizer = fetch(TOKENIZER)
        try:
            return Files(tokenizer, fetch(_CONFIG))
        except errors.EntryNotFoundError:
            log.warning("No %s of %s was found, so its EOS is found by name", _CONFIG, name)
            return Files(tokenizer, {})
    except rc.Error:
        raise
    except Exception as error:  # The client lets the errors of its HTTP library through.
        cause = "REGISTRY_CORE_OFFLINE forbids downloads" if rc.offline() else error
        raise rc.DownloadError(
            f"{name!r} is not a file here, and its {TOKENIZER} could not be fetched from the "
            f"Hugging Face hub: {cause}\nCheck the name and the revision, or give the file's path."
        ) from error
