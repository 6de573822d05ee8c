"""Read and edit the contents of a tokenizer.json.

Its vocabulary and merges, which may be many megabytes, are parsed only for the edits that need it.
"""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

Definition = dict[str, Any]

# A noncharacter and a random string, so that no text holds it.
UNMATCHABLE = "\uffff4f1c9a7e20b6d835"
# The bytes that UTF-8 uses, and the character that stands for each byte in a byte-level vocabulary.
_BYTES = [byte for byte in range(0xF5) if byte not in (0xC0, 0xC1)]
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
BYTE_CHARACTERS = [chr(256 + _UNPRINTABLE.index(b) if b in _UNPRINTABLE else b) for b in range(256)]


def parse(text: str | bytes) -> Definition:
    """The definition, without the dropout that would vary its ids."""
    whole = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    model: dict[str, Any] = {}
    if _opens_with(whole.get("model", b""), "{"):
        for key, raw in msgspec.json.decode(whole["model"], type=dict[str, msgspec.Raw]).items():
            model[key] = raw if key in ("vocab", "merges") else msgspec.json.decode(raw)
    if model.get("dropout"):
        model["dropout"] = None
    return {key: model if key == "model" else msgspec.json.decode(whole[key]) for key in whole}


def _opens_with(raw: Any, bracket: str) -> bool:
    return bytes(memoryview(raw)[:1]) == bracket.encode()


def vocab_of(definition: Definition, shape: Any = Any) -> Any:
    """The model's ids by token, or its list of pieces with their scores."""
    return msgspec.json.decode(definition["model"]["vocab"], type=shape)


def steps(component: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A normaliser or a pre-tokeniser as a flat list."""
    if not component or component.get("type") != "Sequence":
        return [component] if component else []
    inner = component.get("normalizers") or component.get("pretokenizers") or ()
    return [step for each in inner for step in steps(each)]


def has_list_of_pieces(definition: Definition) -> bool:
    """Whether ids are places in a list, as in a unigram model, and so have no gaps."""
    return _opens_with(definition["model"]["vocab"], "[")


def is_word_piece(definition: Definition) -> bool:
    return "max_input_chars_per_word" in definition["model"]  # Older files name no type.


class _Piece(msgspec.Struct, array_like=True, gc=False):  # There may be 250,000.
    text: str
    score: float


def with_whole_scores(definition: Definition) -> Definition:
    """The same unigram model, with scores that the library reads exactly. Others are unchanged.

    Its JSON parser may get the last bit of a fraction wrong, and so break a tie between two ways
    to cut a word such as -------. Times a power of two, scores are whole and compare as before.
    """
    try:
        pieces = vocab_of(definition, list[_Piece])
    except msgspec.ValidationError:
        return definition
    for piece in pieces:
        piece.score *= 2**32
    return _with_vocab(definition, pieces)


def _with_vocab(definition: Definition, vocab: object, **settings: object) -> Definition:
    settings["vocab"] = msgspec.Raw(msgspec.json.encode(vocab))
    return definition | {"model": definition["model"] | settings}


def added_token(content: str, number: int, special: bool) -> dict[str, Any]:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": content, **flags, "special": special}


def may_drop_text(definition: Definition, has_token: Callable[[str], bool]) -> bool:
    """A BPE model with no unknown token skips what it cannot spell."""
    model = definition["model"]
    if "merges" not in model or model.get("unk_token") is not None:
        return False
    last = steps(definition.get("pre_tokenizer"))[-1:]
    has_affix = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if model.get("byte_fallback"):
        return not all(has_token(f"<0x{byte:02X}>") for byte in _BYTES)
    if last and last[0].get("type") == "ByteLevel" and not has_affix:
        return not all(has_token(BYTE_CHARACTERS[byte]) for byte in _BYTES)
    return True


def with_unknown(definition: Definition, vocabulary: dict[str, int], number: int) -> Definition:
    """The same BPE model, which gives the id `number` for each character that it would skip."""
    # With the added tokens, or the library would number them anew after the longer vocabulary.
    vocab = vocabulary | {UNMATCHABLE: number}
    return _with_vocab(definition, vocab, unk_token=UNMATCHABLE, fuse_unk=False)


def matching(definition: Definition, tokens: Mapping[str, int]) -> Definition:
    """The same tokenizer, which gives their ids for `tokens` wherever a text spells them."""
    if not tokens:
        return definition
    added = {token["content"]: token for token in definition.get("added_tokens") or ()}
    for token, number in tokens.items():
        added[token] = added.get(token, added_token(token, number, False)) | {"special": False}
    return definition | {"added_tokens": list(added.values())}


def hiding(definition: Definition, tokens: set[str]) -> Definition:
    """The same tokenizer, with the same ids, in which no text matches `tokens`."""

    def renamed(token: str) -> str:
        return UNMATCHABLE + token if token in tokens else token

    model, vocab = definition["model"], vocab_of(definition)
    settings = {}
    if isinstance(vocab, dict):
        vocab = {renamed(token): number for token, number in vocab.items()}
    else:
        vocab = [[renamed(token), score] for token, score in vocab]
    if "merges" in model:
        merges = msgspec.json.decode(model["merges"])
        pairs = [each.split(" ") if isinstance(each, str) else each for each in merges]
        prefix = model.get("continuing_subword_prefix") or ""
        settings["merges"] = [
            [a, b] for a, b in pairs if tokens.isdisjoint((a, b, a + b.removeprefix(prefix)))
        ]
    added = [t | {"content": renamed(t["content"])} for t in definition.get("added_tokens") or ()]
    return _with_vocab(definition, vocab, **settings) | {"added_tokens": added}
