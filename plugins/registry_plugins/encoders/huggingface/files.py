"""Find a tokenizer's files, on disk or on the hub."""

import contextlib
import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

import attrs

import registry_core as rc
from registry_plugins.encoders.huggingface import definition

TOKENIZER, CONFIG, TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
MORE_TEMPLATES = "additional_chat_templates"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt")


class _AddedToken(TypedDict):
    content: str


class _NamedTemplate(TypedDict):
    name: str
    template: str


class _TokenizerConfig(TypedDict, total=False):
    """The parts of a tokenizer_config.json whose shape we rely on."""

    added_tokens_decoder: dict[str, _AddedToken]
    chat_template: str | list[_NamedTemplate] | None
    model_input_names: list[str] | None


@attrs.frozen
class Files:
    origin: str  # What the user gave.
    tokenizer: definition.Definition | None
    config: dict[str, Any] = attrs.field(factory=dict)
    model_config: dict[str, Any] = attrs.field(factory=dict)
    chat_templates: dict[str, str] = attrs.field(factory=dict)
    place: str = ""  # The folder, or the name on the hub.
    revision: str | None = None
    # These come from transformers, if it is asked.
    frames: tuple[rc.Frame, rc.Frame] | None = None
    python_files: tuple[tuple[str, bytes], ...] = ()

    @property
    def named_tokens(self) -> dict[str, str]:
        """The tokens that the config names, such as `eos_token`."""
        extra = self.config.get("extra_special_tokens")
        named = {k: v for k, v in self.config.items() if k.endswith("_token")}
        named |= extra if isinstance(extra, dict) else {}
        spelt = {k: v.get("content") if isinstance(v, dict) else v for k, v in named.items()}
        return {name: token for name, token in spelt.items() if isinstance(token, str)}


def read(source: str | Path, revision: str | None) -> Files:
    path, name = Path(source), str(source)
    is_file = path.suffix == ".json" or path.name in _VOCABULARIES
    if isinstance(source, str) and _HUB_NAME.fullmatch(source) and not is_file:
        find = functools.partial(_cached_or_fetched, name, revision, _snapshot(name, revision))
        # Of the named templates, only this one is ever chosen unasked.
        return _read(name, name, revision, find, ["tool_use"], rc.DownloadError)
    if revision is not None:
        raise rc.ConfigError(f"The option revision is for a name on the hub; {source} is a path.")
    if not path.is_dir() and not (path.name in (TOKENIZER, *_VOCABULARIES) and path.exists()):
        # The configs beside a file of another name may well describe another tokenizer.
        return Files(name, definition.parse(read_text(path), name), place=name)
    folder = path if path.is_dir() else path.parent
    templates = sorted(each.stem for each in (folder / MORE_TEMPLATES).glob("*.jinja"))
    find_here = functools.partial(_on_disk, folder)
    return _read(name, str(folder), None, find_here, templates, rc.DataError)


def _read(
    origin: str,
    place: str,
    revision: str | None,
    find: Callable[[str], Path | None],
    more_templates: list[str],
    error: type[rc.Error],
) -> Files:
    import msgspec

    def table(name: str) -> dict[str, Any]:
        return read_json(path) if (path := find(name)) else {}

    path, config, model_config = find(TOKENIZER), table(CONFIG), table("config.json")
    if not (path or "tokenizer_class" in config or "model_type" in model_config):
        raise error(
            f"{place} has no {TOKENIZER}, and no {CONFIG} or config.json that says how to read "
            "its other files. Give the model's own folder or name. A .model file, such as "
            "spiece.model, may go to the encoder 'sentencepiece'."
        )
    try:
        msgspec.convert(config, _TokenizerConfig)
    except msgspec.ValidationError as cause:
        raise rc.DataError(f"The {CONFIG} of {place} is malformed: {cause}.") from cause
    if "added_tokens_decoder" not in config:  # With it, transformers ignores the older file.
        config |= table("special_tokens_map.json")
    listed = config.get("chat_template") or []
    listed = [{"name": "default", "template": listed}] if isinstance(listed, str) else listed
    paths = {"default": find(TEMPLATE)}
    if paths["default"] or Path(place).is_dir():
        paths |= {name: find(f"{MORE_TEMPLATES}/{name}.jinja") for name in more_templates}
    # As transformers reads them, with any kind of line end as a line feed.
    own = {name: re.sub(r"\r\n?", "\n", read_text(each)) for name, each in paths.items() if each}
    templates = own or {each["name"]: each["template"] for each in listed}
    tokenizer = definition.parse(read_text(path), str(path)) if path else None
    return Files(origin, tokenizer, config, model_config, templates, place, revision)


def contents(folder: Path) -> tuple[tuple[str, bytes], ...]:
    return tuple((p.name, p.read_bytes()) for p in sorted(folder.glob("*")) if p.is_file())


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise rc.DataError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        hint = " Give it to the encoder 'sentencepiece'." if path.suffix == ".model" else ""
        raise rc.DataError(f"{path} is not JSON: {error}.{hint}") from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise rc.DataError(f"{path} is not JSON, or is cut short: {error}.") from error
    if not isinstance(contents, dict):
        raise rc.DataError(f"{path} must hold a JSON object, not a {type(contents).__name__}.")
    return contents


def _on_disk(folder: Path, filename: str) -> Path | None:
    path = folder / filename
    return path if path.exists() or path.is_symlink() else None


def _snapshot(name: str, revision: str | None) -> Path | None:
    """The folder of the model's commit in the client's cache."""
    # Offline, a tokenizer.json that the model lacks looks like one that was never fetched.
    with contextlib.suppress(*[rc.DownloadError] if rc.offline() else []):
        if path := _fetch(name, revision, TOKENIZER):
            return path.parent
    path = _fetch(name, revision, "config.json")
    return path.parent if path else None


def _cached_or_fetched(
    name: str, revision: str | None, snapshot: Path | None, filename: str
) -> Path | None:
    """None if the model has no such file."""
    if snapshot is None:
        return _fetch(name, revision, filename)
    # The cache has REPO/snapshots/COMMIT/FILE for a file, REPO/.no_exist/COMMIT/FILE for a lack.
    path, lack = snapshot / filename, snapshot.parents[1] / ".no_exist" / snapshot.name / filename
    if path.exists() or lack.exists():
        return path if path.exists() else None
    fetched = _fetch(name, revision, filename)
    if fetched is None:
        # The client records only the hub's own answer, not a mirror's, and offline use needs it.
        with contextlib.suppress(OSError):
            lack.parent.mkdir(parents=True, exist_ok=True)
            lack.touch()
    return fetched


def _fetch(name: str, revision: str | None, filename: str) -> Path | None:
    """None only if the hub answers that the model has no such file."""
    hub = rc.import_extra("huggingface_hub", "tokenizers")
    errors = rc.import_extra("huggingface_hub.errors", "tokenizers")
    try:
        offline = rc.offline()
        return Path(
            hub.hf_hub_download(name, filename, revision=revision, local_files_only=offline)
        )
    except Exception as error:  # The client lets the errors of its HTTP library through.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.GatedRepoError):
            reason = "the model is gated. Accept its terms on the hub, and set HF_TOKEN"
        elif isinstance(cause, errors.RevisionNotFoundError):
            reason = f"the model has no revision {rc.quote(revision)}"
        elif isinstance(cause, errors.RepositoryNotFoundError) or status in (401, 403):
            reason = (
                "there is no such model, or it is private or gated. Check the name, or set "
                "HF_TOKEN. It is not the path of a file here either"
            )
        elif status == 404:
            return None
        elif rc.offline():
            reason = "it is not in the cache, and REGISTRY_CORE_OFFLINE forbids downloads"
        else:
            # Not the client's own message, whose address may hold the password of a mirror.
            failure = f"HTTP {status}" if status else type(cause or error).__name__
            reason = f"the request failed ({failure}). Try again, or give the path of a copy"
        raise rc.DownloadError(
            f"Cannot fetch {filename} of {name!r} from the Hugging Face hub: {reason}."
        ) from error
