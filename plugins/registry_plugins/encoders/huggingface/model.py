"""Gather what is known of a tokenizer from its files, and keep that in a dataset."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import msgspec

import registry_core as rc
from registry_plugins.encoders._vocabulary_files import read_if_there, write_files
from registry_plugins.encoders.huggingface import files
from registry_plugins.encoders.huggingface.files import Files
from registry_plugins.encoders.huggingface.library import Tokenizer, framed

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

_Framed = tuple[Sequence[int], Sequence[int]]  # Ids and token types.


@attrs.frozen
class Usage:
    """How the model uses its tokens. None of this changes the ids of a text."""

    frame: rc.Frame
    target_frame: rc.Frame
    chat_templates: dict[str, str] = attrs.field(hash=False)
    named_tokens: dict[str, str] = attrs.field(hash=False)
    config: dict[str, Any] = attrs.field(hash=False)  # What an exported one keeps.


class Model(NamedTuple):
    tokenizer: Tokenizer
    specials: rc.Specials
    decoder_start: int | None
    usage: Usage
    python_files: tuple[tuple[str, bytes], ...] = ()  # Of a tokenizer that only transformers runs.


def described(found: Files, frames: tuple[rc.Frame, rc.Frame] | None = None) -> Model:
    """What the files say. `frames`, those of a source and a target, come from transformers."""
    tokenizer = Tokenizer.of(found.tokenizer | {"truncation": None, "padding": None}, found.origin)
    usual = _usual_tokens(tokenizer)
    declared = {k: t for k, t in found.named_tokens.items() if tokenizer.id_of(t) is not None}
    ids = {name: tokenizer.id_of(token) for name, token in (usual | declared).items()}
    # Only the model's own counts: a config often names one that is never produced.
    unknown = found.tokenizer["model"].get("unk_token")
    unk = tokenizer.id_of(unknown) if unknown else found.tokenizer["model"].get("unk_id")
    specials = rc.Specials(ids.get("pad_token"), ids.get("eos_token"), ids.get("bos_token"), unk)
    if frames is None:
        frame = frame_of_file(found)
        frames = frame, frame
    # Only the tokenizer's own class can add language tags, or run without a tokenizer.json.
    has_class = found.python_files or "tgt_lang" in found.config
    config = {k: v for k, v in found.config.items() if has_class or k in _KEPT_SETTINGS}
    # A config that names any token names all. Otherwise transformers takes the usual ones.
    usage = Usage(*frames, found.chat_templates, declared or usual, config)
    start = _decoder_start(tokenizer, specials, found.model_config)
    return Model(tokenizer, specials, start, usage, found.python_files)


def save(model: Model, folder: Path, **options: object) -> None:
    contents = {
        files.TOKENIZER: model.tokenizer.file,
        _SPECIALS: model.specials._asdict(),
        _OPTIONS: {"decoder_start": model.decoder_start, **options},
        _USAGE: attrs.asdict(model.usage),
    }
    write_files(folder, contents | {f"{_PYTHON}/{name}": data for name, data in model.python_files})


def load(folder: Path) -> tuple[Model, dict[str, Any]]:
    """The model and the encoder's options. Older releases stored fewer files."""
    path = folder / files.TOKENIZER
    bare = described(Files(str(path), files.read_tokenizer(path)))
    options = read_if_there(folder, _OPTIONS) or {}
    usage = read_if_there(folder, _USAGE)
    model = Model(
        bare.tokenizer,
        rc.Specials(**files.read_json(folder / _SPECIALS)),
        options.get("decoder_start", bare.decoder_start),
        msgspec.convert(usage, Usage) if usage else bare.usage,
        files.contents(folder / _PYTHON),
    )
    names = [name for name in ("reserved", "allow_loss") if options.get(name, False) is not False]
    return model, {name: options[name] for name in names}


def frame_of(single: _Framed, pair: _Framed, text: list[int], truncates_left: bool) -> rc.Frame:
    """From what a tokenizer gives for a text whose ids are `text`, and for a pair of that text."""

    def items(ids: Sequence[int], types: Sequence[int]) -> tuple[Any, Any]:
        items: list[int | None] = []
        places, place = [], 0
        while place < len(ids):
            is_text = list(ids[place : place + len(text)]) == text
            places.append(place)
            items.append(None if is_text else ids[place])
            place += len(text) if is_text else 1
        return tuple(items), tuple(types[place] for place in places if types)

    (single_ids, single_types), (pair_ids, pair_types) = items(*single), items(*pair)
    return rc.Frame(single_ids, pair_ids, single_types, pair_types, truncates_left)


def frame_of_file(found: Files) -> rc.Frame:
    """Run the file's post-processor, in a tokenizer of one word that no frame holds."""
    processor = found.tokenizer.get("post_processor")
    number = 1 + max(map(int, re.findall(r"\b\d+\b", json.dumps(processor))), default=0)
    word = {"type": "WordLevel", "vocab": {"a": number}, "unk_token": "a"}
    tiny = json.dumps({"added_tokens": [], "post_processor": processor, "model": word})
    direction = (found.tokenizer.get("truncation") or {}).get("direction", "right").lower()
    is_left = found.config.get("truncation_side", direction) == "left"
    try:
        frame = frame_of(framed(tiny, ["a"]), framed(tiny, ["a", "a"]), [number], is_left)
    except ValueError as error:
        raise rc.DataError(f"{found.origin} has a post-processor that cannot be used.") from error
    if inputs := found.config.get("model_input_names"):
        has_types = "token_type_ids" in inputs
    else:
        # Every tokenizer numbers the second text 1, but a decoder must not be told so.
        has_types = not found.is_generic and bool(frame.after) and any(frame.pair_types)
    return frame if has_types else attrs.evolve(frame, single_types=(), pair_types=())


def _usual_tokens(tokenizer: Tokenizer) -> dict[str, str]:
    # A byte-level vocabulary may have learned "<s>" from HTML, so marked tokens come first.
    marked = tokenizer.special_tokens
    return {
        f"{role}_token": name
        for role, names in _USUAL.items()
        for name in reversed(names)
        if (name in marked or not marked) and tokenizer.id_of(name) is not None
    }


def _decoder_start(
    tokenizer: Tokenizer, specials: rc.Specials, config: dict[str, Any]
) -> int | None:
    start = config.get("decoder_start_token_id")
    if start is None:
        # With no config to ask, T5 and its relatives are known by their sentinels.
        sentinels = map(tokenizer.id_of, ("<extra_id_0>", "▁<extra_id_0>"))
        return 0 if specials[:3] == (0, 1, None) and any(sentinels) else None
    if type(start) is not int or not 0 <= start < 2**32 or not tokenizer.token_of(start):
        raise rc.DataError(
            f"config.json gives {rc.quote(start)} as decoder_start_token_id, which is not an id "
            "of the tokenizer. Correct it, or use a copy of tokenizer.json in another folder."
        )
    return start
