"""Tell whether a tokenizer's texts may be cut into words for `rc.WordCache`.

Only what is known to be safe passes. Any other tokenizer is given whole texts.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import registry_core as rc
from registry_plugins.encoders.huggingface.definition import Definition, steps

_KEYS = {
    *("version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer"),
    *("post_processor", "decoder", "model"),
}
# These keep a space a space and printable ASCII printable, and join nothing across a space.
_LOCAL_NORMALIZERS = {
    *("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer", "Nmt"),
    "Precompiled",
}
_DROPPING_SPACES = {"WhitespaceSplit", "Whitespace", "BertPreTokenizer"}
_LOCAL_SPLITTERS = {"Digits", "Punctuation", "ByteLevel", "Metaspace", "Split", *_DROPPING_SPACES}
# The patterns of Llama 3 and of Qwen, in which a space after a non-space always starts a match.
_PATTERNS = [
    {
        "Regex": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
        + digits
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    }
    for digits in (r"\p{N}{1,3}", r"\p{N}")
]
_LONE_SPACE = re.compile(r"(?<!\s)\s(?!\s)")
PRINTABLE = bytes(range(ord("!"), ord("~") + 1))
# The first bytes of U+00C0 to U+05FF, from Latin to Hebrew, which hold no space and no digit.
_LETTERS = bytes(range(0xC3, 0xD8))


def keeps_spaces(definition: Definition) -> bool | None:
    """Whether a word must bring the space before it along; None if texts may not be cut."""
    added = definition.get("added_tokens") or ()
    splitters = steps(definition.get("pre_tokenizer"))
    while splitters and splitters[0].get("type") == "Digits":
        del splitters[0]
    if (
        not splitters
        or not _KEYS.issuperset(definition)
        or not all(map(_is_local, steps(definition.get("normalizer"))))
        or any(step.get("type") not in _LOCAL_SPLITTERS for step in splitters)
        or any(step.get("prepend_scheme") == "first" for step in splitters[1:])
        or any(_LONE_SPACE.search(token["content"]) for token in added)
        # A normaliser may turn a character of such a token into a space.
        or any(_is_normalized(t, definition) and not t["content"].isascii() for t in added)
    ):
        return None
    if splitters[0]["type"] in _DROPPING_SPACES:
        return False
    takes_next_space = any(token.get("rstrip") for token in added)
    return True if _splits_before_spaces(splitters[0]) and not takes_next_space else None


def spells_bytes(definition: Definition) -> bool:
    """Whether its tokens spell the bytes of a text in NFC, with no space added."""
    splitters = steps(definition.get("pre_tokenizer"))
    return (
        _first_splitter(definition) in ("ByteLevel", "Split")
        and splitters[-1]["type"] == "ByteLevel"
        and all(step["type"] == "NFC" for step in steps(definition.get("normalizer")))
        and not any(step.get("add_prefix_space") for step in splitters)
    )


def is_byte_level(definition: Definition) -> bool:
    """Whether it spells bytes, and no added token takes in a space or has other spellings."""
    return spells_bytes(definition) and not any(
        token["lstrip"] or re.search(r"\s", token["content"]) or _is_normalized(token, definition)
        for token in matched_tokens(definition)
    )


def _is_normalized(token: dict[str, Any], definition: Definition) -> bool:
    """Whether the added token is sought in its normalised form, which may have other bytes."""
    return bool(token["normalized"] and definition.get("normalizer"))


def finer_split(definition: Definition) -> Callable[[rc.Texts], rc.Spans]:
    """More cuts for a byte-level tokenizer: around indentation, and between words such as мир.

    Source code then takes half the time.
    """
    # Before a digit or an added token, a run of spaces may stay whole.
    kept_apart = b"0123456789" + bytes(
        token["content"].encode()[0] for token in matched_tokens(definition)
    )
    word_starts = (PRINTABLE + _LETTERS).translate(None, kept_apart)
    # In Llama 3's pattern, punctuation takes the line breaks after it.
    spaces = b" \n" if _first_splitter(definition) == "ByteLevel" else b" "
    # Each byte becomes four bits, one for each kind: 1, 2, 4 and 8.
    kinds = (b" ", word_starts, spaces, PRINTABLE)
    table = bytes(sum((b in kind) << bit for bit, kind in enumerate(kinds)) for b in range(256))
    return functools.partial(_split, table=table)


def _first_splitter(definition: Definition) -> str | None:
    kinds = (step["type"] for step in steps(definition.get("pre_tokenizer")))
    return next((kind for kind in kinds if kind != "Digits"), None)


def matched_tokens(definition: Definition) -> list[dict[str, Any]]:
    """The added tokens that are looked for in texts."""
    return [token for token in definition.get("added_tokens") or () if not token["special"]]


def _split(texts: rc.Texts, table: bytes) -> rc.Spans:
    kinds = np.frombuffer(texts.buffer.translate(table), np.uint8)
    # Cut before a space that a word follows, and before white space that follows printable ASCII.
    # Halving moves the next byte's bit 2 onto a space's 1, and the last byte's 8 onto the 4.
    is_bound = np.zeros(len(kinds) + 1, np.bool_)
    is_bound[1:-2] = kinds[1:-1] & ((kinds[2:] & 2 | kinds[:-2] & 8) // 2) != 0
    is_bound[texts.offsets - 1] = False  # What follows a row's last byte is another row.
    is_bound[texts.offsets] = True
    bounds = np.flatnonzero(is_bound)
    return rc.Spans(bounds[:-1], bounds[1:], bounds.searchsorted(texts.offsets))


def _is_local(normalizer: dict[str, Any]) -> bool:
    kind = normalizer.get("type")
    if kind == "Replace":
        return normalizer.get("pattern") == {"Regex": " {2,}"}
    return kind in _LOCAL_NORMALIZERS or (kind == "Strip" and not normalizer.get("strip_left"))


def _splits_before_spaces(splitter: dict[str, Any]) -> bool:
    if splitter["type"] == "Split":
        isolates = splitter.get("behavior") == "Isolated" and not splitter.get("invert")
        return isolates and splitter.get("pattern") in _PATTERNS
    flag = {"ByteLevel": "use_regex", "Metaspace": "split"}.get(splitter["type"])
    return flag is not None and splitter.get(flag) is not False
