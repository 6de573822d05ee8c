"""Gather what is known of a tokenizer from its files, and keep that in a dataset."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs

import registry_core as rc
from registry_plugins.encoders._vocabulary_files import read_if_there, write_files
from registry_plugins.encoders.huggingface import definition, files
from registry_plugins.encoders.huggingface.files import Files
from registry_plugins.encoders.huggingface.library import LibraryTokenizer, compiled, framed

_SPECIALS, _OPTIONS, _USAGE, _PYTHON = "specials.json", "options.json", "model.json", "python"
_KEPT_SETTINGS = ("model_max_length", "padding_side")
_USUAL = {
    "pad": ("<pad>", "[PAD]", "<PAD>", "<|pad|>", "<|padding|>"),
    "eos": ("</s>", "<|end_of_text|>", "<|endoftext|>", "<eos>", "<EOS>", "[EOS]", "[SEP]"),
    "bos": (
        *("<s>", "<|begin_of_text|>", "<|startoftext|>", "<bos>", "<BOS>", "[BOS]", "[CLS]"),
        "<|endoftext|>",  # GPT-2 starts a text with the token that ends the one before.
    ),
    "mask": ("[MASK]", "<mask>"),
    "unk": ("<|endoftext|>",),  # As GPT-2 has it, though no text becomes that.
}


class Model(NamedTuple):
    definition: str  # A tokenizer.json.
    specials: rc.Specials
    decoder_start: int | None
    usage: str  # A `Usage` as JSON.
    python_files: tuple[tuple[str, bytes], ...] = ()  # Of a tokenizer that only transformers runs.


@attrs.frozen
class Usage:
    """How the model uses its tokens. None of this changes the ids of a text."""

    frame: rc.Frame | None = None
    target_frame: rc.Frame | None = None
    chat_templates: dict[str, str] = attrs.field(factory=dict)
    named_tokens: dict[str, str] = attrs.field(factory=dict)
    config: dict[str, Any] = attrs.field(factory=dict)  # What an exported one keeps.

    @classmethod
    def from_json(cls, text: str) -> Self:
        import msgspec

        return msgspec.json.decode(text, type=cls)

    def to_json(self) -> str:
        return json.dumps(attrs.asdict(self))


def described(
    found: Files,
    tokenizer: definition.Definition,
    frames: tuple[rc.Frame, rc.Frame] | None = None,
    python_files: tuple[tuple[str, bytes], ...] = (),
) -> tuple[Model, LibraryTokenizer]:
    """`tokenizer` with what the configs of `found` say. The rest comes from transformers."""
    text = definition.text_of(tokenizer | {"truncation": None, "padding": None})
    library = compiled(text, found.origin)
    usual = _usual_tokens(library)
    declared = {k: t for k, t in found.named_tokens.items() if library.token_to_id(t) is not None}
    ids = {name: library.token_to_id(token) for name, token in (usual | declared).items()}
    # Only the model's own counts: a config often names one that is never produced.
    unknown = tokenizer["model"].get("unk_token")
    unk = library.token_to_id(unknown) if unknown else tokenizer["model"].get("unk_id")
    specials = rc.Specials(ids.get("pad_token"), ids.get("eos_token"), ids.get("bos_token"), unk)
    frame, target_frame = frames or [frame_of_file(found, tokenizer)] * 2
    # A config that names any token names all. Otherwise transformers takes the usual ones.
    named = declared or usual
    # Only the tokenizer's own class can add language tags, or run without a tokenizer.json.
    has_class = python_files or "tgt_lang" in found.config
    config = {k: v for k, v in found.config.items() if has_class or k in _KEPT_SETTINGS}
    usage = Usage(frame, target_frame, found.chat_templates, named, config)
    start = _decoder_start(library, specials, found.model_config)
    return Model(text, specials, start, usage.to_json(), python_files), library


def save(model: Model, folder: Path, **options: object) -> None:
    contents = {
        files.TOKENIZER: model.definition,
        _SPECIALS: model.specials._asdict(),
        _OPTIONS: {"decoder_start": model.decoder_start, **options},
        _USAGE: model.usage,
    }
    write_files(folder, contents | {f"{_PYTHON}/{name}": data for name, data in model.python_files})


def load(folder: Path) -> tuple[Model, dict[str, Any]]:
    """The model and the encoder's options. Older releases stored fewer files."""
    path = folder / files.TOKENIZER
    model, _ = described(Files(str(path)), definition.parse(files.read_text(path), str(path)))
    options = read_if_there(folder, _OPTIONS) or {}
    model = Model(
        model.definition,
        rc.Specials(**files.read_json(folder / _SPECIALS)),
        options.get("decoder_start", model.decoder_start),
        files.read_text(folder / _USAGE) if (folder / _USAGE).exists() else model.usage,
        files.contents(folder / _PYTHON),
    )
    names = [name for name in ("reserved", "allow_loss") if options.get(name, False) is not False]
    return model, {name: options[name] for name in names}


def frame_of(
    encode: Callable[[int], tuple[Sequence[int], Sequence[int]]], text: list[int], is_left: bool
) -> rc.Frame:
    """`encode` gives the framed ids and types of one and of two texts whose ids are `text`."""

    def items(texts: int) -> tuple[tuple[int | None, ...], tuple[int, ...]]:
        ids, types = encode(texts)
        places, items, place = [], list[int | None](), 0
        while place < len(ids):
            is_text = list(ids[place : place + len(text)]) == text
            places.append(place)
            items.append(None if is_text else ids[place])
            place += len(text) if is_text else 1
        return tuple(items), tuple(types[place] for place in places if types)

    (single, single_types), (pair, pair_types) = items(1), items(2)
    return rc.Frame(single, pair, single_types, pair_types, is_left)


def frame_of_file(found: Files, tokenizer: definition.Definition) -> rc.Frame:
    """Run the file's post-processor, in a tokenizer of one word that no frame holds."""
    processor = tokenizer.get("post_processor")
    number = 1 + max(map(int, re.findall(r"\b\d+\b", json.dumps(processor))), default=0)
    word = {"type": "WordLevel", "vocab": {"a": number}, "unk_token": "a"}
    tiny = json.dumps({"added_tokens": [], "post_processor": processor, "model": word})
    direction = (tokenizer.get("truncation") or {}).get("direction", "right").lower()
    is_left = found.config.get("truncation_side", direction) == "left"
    try:
        frame = frame_of(lambda texts: framed(tiny, ["a"] * texts), [number], is_left)
    except ValueError as error:
        raise rc.DataError(f"{found.origin} has a post-processor that cannot be used.") from error
    if inputs := found.config.get("model_input_names"):
        has_types = "token_type_ids" in inputs
    else:
        # Every tokenizer numbers the second text 1, but a decoder must not be told so.
        has_types = not found.is_generic and bool(frame.after) and any(frame.pair_types)
    return frame if has_types else attrs.evolve(frame, single_types=(), pair_types=())


def _usual_tokens(library: LibraryTokenizer) -> dict[str, str]:
    # A byte-level vocabulary may have learned "<s>" from HTML, so marked tokens come first.
    marked = {token.content for token in library.added_tokens.values() if token.special}
    return {
        f"{role}_token": name
        for role, names in _USUAL.items()
        for name in reversed(names)
        if (name in marked or not marked) and library.token_to_id(name) is not None
    }


def _decoder_start(
    library: LibraryTokenizer, specials: rc.Specials, config: dict[str, Any]
) -> int | None:
    start = config.get("decoder_start_token_id")
    if start is None:
        # With no config to ask, T5 and its relatives are known by their sentinels.
        sentinels = map(library.token_to_id, ("<extra_id_0>", "▁<extra_id_0>"))
        return 0 if specials[:3] == (0, 1, None) and any(sentinels) else None
    if type(start) is not int or not 0 <= start < 2**32 or library.id_to_token(start) is None:
        raise rc.DataError(
            f"config.json gives {rc.quote(start)} as decoder_start_token_id, which is not an id "
            "of the tokenizer. Correct it, or use a copy of tokenizer.json in another folder."
        )
    return start
