"""Read a tokenizer.json, with the configs and chat templates that lie beside it."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

import attrs
import msgspec

import registry_core as rc
from registry_plugins.encoders.huggingface import definition, hub

TOKENIZER, _CONFIG, _MODEL_CONFIG = "tokenizer.json", "tokenizer_config.json", "config.json"
_OLD_CONFIG, _TEMPLATE = "special_tokens_map.json", "chat_template.jinja"
_MORE_TEMPLATES = "additional_chat_templates"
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
    tokenizer: definition.Definition = attrs.field(factory=dict)  # Empty if there is none.
    config: dict[str, Any] = attrs.field(factory=dict)
    model_config: dict[str, Any] = attrs.field(factory=dict)
    chat_templates: dict[str, str] = attrs.field(factory=dict)
    place: str = ""  # The folder, or the name on the hub.
    revision: str | None = None
    python_files: tuple[tuple[str, bytes], ...] = ()

    @property
    def kind(self) -> str | None:
        """The tokenizer's class in transformers, or else the type of model that chooses one."""
        name = self.config.get("tokenizer_class") or self.model_config.get("model_type")
        return str(name).removesuffix("Fast") if name else None

    @property
    def is_generic(self) -> bool:
        """Whether its class takes the tokenizer.json as it is."""
        return self.kind in ("PreTrainedTokenizer", "TokenizersBackend")

    @property
    def named_tokens(self) -> dict[str, str]:
        """The tokens that the config names, such as `eos_token`."""
        extra = self.config.get("extra_special_tokens")
        named = {k: v for k, v in self.config.items() if k.endswith("_token")}
        named |= extra if isinstance(extra, dict) else {}
        spelt = {k: v.get("content") if isinstance(v, dict) else v for k, v in named.items()}
        return {name: token for name, token in spelt.items() if isinstance(token, str)}


def read(source: str | Path, revision: str | None = None) -> Files:
    path, name = Path(source), str(source)
    is_file = path.suffix == ".json" or path.name in _VOCABULARIES
    if isinstance(source, str) and _HUB_NAME.fullmatch(source) and not is_file:
        return _read_from_hub(name, revision)
    if revision is not None:
        raise rc.ConfigError(f"The option revision is for a name on the hub; {source} is a path.")
    if not path.is_dir() and not (path.name in (TOKENIZER, *_VOCABULARIES) and path.exists()):
        # The configs beside a file of another name may well describe another tokenizer.
        return Files(name, read_tokenizer(path), place=name)
    return _read_folder(path if path.is_dir() else path.parent, name, templates="*.jinja")


def _read_from_hub(name: str, revision: str | None) -> Files:
    main = [TOKENIZER, _CONFIG, _MODEL_CONFIG]
    if not (folder := hub.snapshot(name, revision, main)):
        raise rc.DownloadError(_no_tokenizer(name))
    hub.complete(folder, name, revision, [*main, _OLD_CONFIG, _TEMPLATE])
    tool_use = "tool_use.jinja"  # Of the named templates, only this one is ever chosen unasked.
    if (folder / _TEMPLATE).exists():
        hub.complete(folder, name, revision, [f"{_MORE_TEMPLATES}/{tool_use}"])
    return attrs.evolve(_read_folder(folder, name, tool_use), place=name, revision=revision)


def _read_folder(folder: Path, origin: str, templates: str) -> Files:
    there = {path.name: path for path in folder.glob("*")}

    def table(name: str, shape: type = dict) -> dict[str, Any]:
        return read_json(there[name], shape) if name in there else {}

    config = table(_CONFIG, _TokenizerConfig)
    if "added_tokens_decoder" not in config:  # With it, transformers ignores the older file.
        config |= table(_OLD_CONFIG)
    listed = config.get("chat_template") or []
    listed = [{"name": "default", "template": listed}] if isinstance(listed, str) else listed
    paths = {"default": there.get(_TEMPLATE)}
    paths |= {path.stem: path for path in sorted((folder / _MORE_TEMPLATES).glob(templates))}
    # As transformers reads them, with any kind of line end as a line feed.
    own = {name: re.sub(r"\r\n?", "\n", _text(each)) for name, each in paths.items() if each}
    chat_templates = own or {each["name"]: each["template"] for each in listed}
    tokenizer = read_tokenizer(there[TOKENIZER]) if TOKENIZER in there else {}
    found = Files(origin, tokenizer, config, table(_MODEL_CONFIG), chat_templates, str(folder))
    if not (tokenizer or found.kind):
        raise rc.DataError(_no_tokenizer(origin))
    return found


def _no_tokenizer(origin: str) -> str:
    return (
        f"{origin} has no {TOKENIZER}, and no {_CONFIG} or {_MODEL_CONFIG} that says how to read "
        "its other files. Give the model's own folder or name. A .model file, such as "
        "spiece.model, may go to the encoder 'sentencepiece'."
    )


def contents(folder: Path) -> tuple[tuple[str, bytes], ...]:
    return tuple((p.name, p.read_bytes()) for p in sorted(folder.glob("*")) if p.is_file())


def read_tokenizer(path: Path) -> definition.Definition:
    tokenizer: definition.Definition = _parsed(path, definition.parse)
    if len(tokenizer.get("model", {}).get("vocab", "")) <= len("null"):
        raise rc.DataError(
            f"{path} is not a tokenizer.json: it has no model with a vocabulary. "
            "Files such as vocab.json and tokenizer_config.json are not enough."
        )
    return tokenizer


def read_json(path: Path, shape: type = dict) -> Any:
    def parse(text: str) -> Any:
        table = json.loads(text)  # It takes the Infinity that transformers may write.
        msgspec.convert(table, shape)
        return table

    return _parsed(path, parse)


def _parsed(path: Path, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(_text(path))
    except msgspec.ValidationError as error:
        raise rc.DataError(f"{path} must hold a JSON object of its usual form: {error}.") from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise rc.DataError(f"{path} is not JSON, or is cut short: {error}.") from error


def _text(path: Path) -> str:
    with rc.io.open_file(path) as file:
        data = file.read()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        hint = " Give it to the encoder 'sentencepiece'." if path.suffix == ".model" else ""
        raise rc.DataError(f"{path} is not text in UTF-8: {error}.{hint}") from error
