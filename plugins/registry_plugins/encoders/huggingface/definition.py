"""Adapt the contents of a tokenizer.json to our use, and run it with the library."""

import hashlib
import json
from typing import Any

import registry_core as rc

_WORD_STARTS = ("Ġ", "▁")


def for_whole_texts(tokenizer: dict[str, Any], origin: str) -> str:
    """The tokenizer as JSON, without the settings that would cut, pad or vary its ids."""
    model = tokenizer.get("model")
    if not isinstance(model, dict) or not model.get("vocab"):
        raise rc.DataError(
            f"{origin} is not a tokenizer.json: it has no model with a vocabulary. "
            "Files such as vocab.json and tokenizer_config.json are not enough."
        )
    if model.get("dropout"):
        model = model | {"dropout": None}
    return json.dumps(tokenizer | {"model": model, "truncation": None, "padding": None})


def hiding(definition: str, tokens: set[str]) -> str:
    """The same tokenizer, with the same ids, in which no text matches `tokens`."""
    tokenizer = json.loads(definition)
    model = tokenizer["model"]
    unlikely = hashlib.sha256(definition.encode()).hexdigest()

    def renamed(token: str) -> str:
        return f"{unlikely} {token}" if token in tokens else token

    for added in tokenizer.get("added_tokens", []):
        added["content"] = renamed(added["content"])
    if isinstance(model["vocab"], dict):
        model["vocab"] = {renamed(token): number for token, number in model["vocab"].items()}
    else:
        model["vocab"] = [[renamed(token), score] for token, score in model["vocab"]]
    if "merges" in model:
        pairs = [each.split(" ") if isinstance(each, str) else each for each in model["merges"]]
        prefix = model.get("continuing_subword_prefix") or ""
        model["merges"] = [
            [a, b] for a, b in pairs if tokens.isdisjoint((a, b, a + b.removeprefix(prefix)))
        ]
    return json.dumps(tokenizer)


def compiled(definition: str, origin: str) -> Any:
    library = _library()
    try:
        return library.Tokenizer.from_str(definition).compile()
    except ValueError as error:
        raise rc.DataError(f"{origin} is refused by the tokenizers library: {error}") from error


def encode(tokenizer: Any, texts: list[str]) -> rc.Ragged:
    """The ids of each text alone, on one thread: parallel work is the workers' business."""
    library = _library()
    threads = library.get_max_threads()
    library.set_max_threads(1)
    try:
        rows = tokenizer.encode_batch(texts, add_special_tokens=False, encode_special_tokens=True)
    except (ValueError, RuntimeError) as error:
        raise rc.DataError(f"The tokenizer cannot encode this text: {error}") from error
    finally:
        library.set_max_threads(threads)
    return rc.Ragged.from_rows(row.ids for row in rows)


def readable_tokens(tokenizer: Any, model: dict[str, Any], size: int) -> list[str]:
    tokens: list[str] = [tokenizer.id_to_token(number) or "" for number in range(size)]
    added = set(tokenizer.added_tokens)
    suffix = model.get("end_of_word_suffix")
    # WordPiece has its ## already, and a list of words needs nothing.
    marks_starts = not model.get("continuing_subword_prefix") and any(
        token.startswith(_WORD_STARTS) for token in tokens
    )

    def readable(number: int, token: str) -> str:
        if number in added or not (suffix or marks_starts):
            return token
        text: str = tokenizer.decode([number]).strip()
        if not text or "\ufffd" in text:  # White space, or a part of a character.
            return token
        if suffix:
            return text.removesuffix(suffix) if token.endswith(suffix) else f"{text}@@"
        return text.removeprefix("▁") if token.startswith(_WORD_STARTS) else f"##{text}"

    return [readable(number, token) for number, token in enumerate(tokens)]


def _library() -> Any:
    library = rc.import_extra("tokenizers", "tokenizers")
    if not hasattr(library, "CompiledTokenizer"):
        raise rc.ConfigError(
            f"This needs tokenizers 1.0 or later, not {library.__version__}. "
            'Install it with: pip install "registry-core[tokenizers]"'
        )
    return library
