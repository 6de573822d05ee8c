"""Tell which of a tokenizer's ids are special. A tokenizer.json does not say."""

from typing import Any

import registry_core as rc

_USUAL = {
    "pad": ("<pad>", "[PAD]", "<PAD>", "<|pad|>", "<|padding|>"),
    "eos": ("</s>", "<|end_of_text|>", "<|endoftext|>", "<eos>", "<EOS>", "[EOS]", "[SEP]"),
    "bos": (
        *("<s>", "<|begin_of_text|>", "<|startoftext|>", "<bos>", "<BOS>", "[BOS]", "[CLS]"),
        "<|endoftext|>",  # GPT-2 starts a text with the token that ends the one before.
    ),
}


def find_specials(compiled: Any, model: dict[str, Any], config: dict[str, Any]) -> rc.Specials:
    # A byte-level vocabulary may have learned "<s>" from HTML, so marked tokens come first.
    marked = {token.content for token in compiled.added_tokens.values() if token.special}
    found: dict[str, int | None] = {}
    for role, usual in _USUAL.items():
        declared = config.get(f"{role}_token")
        declared = declared.get("content") if isinstance(declared, dict) else declared
        names = [declared] if isinstance(declared, str) else []
        names += [name for name in usual if name in marked or not marked]
        found[role] = next((n for n in map(compiled.token_to_id, names) if n is not None), None)
    # Only the model's own counts: a config often names one that is never produced.
    unknown = model.get("unk_token")
    unk = compiled.token_to_id(unknown) if unknown else model.get("unk_id")
    return rc.Specials(unk=unk, **found)


def id_of(compiled: Any, option: str, token: str | int) -> int:
    """The id that the user means by `token`."""
    vocabulary: dict[str, int] = compiled.get_vocab()
    if isinstance(token, int) and token in vocabulary.values():
        return token
    if isinstance(token, str) and token in vocabulary:
        return vocabulary[token]
    special = [each.content for each in compiled.added_tokens.values() if each.special]
    hint = f" Its special tokens include {', '.join(special[:10])}." if special else ""
    raise rc.ConfigError(f"The option {option} is {token!r}, which the tokenizer lacks.{hint}")
