"""Tell the words and parts of words that a tokenizer's tokens stand for."""

import numpy as np
import numpy.typing as npt

from registry_plugins.encoders.huggingface.library import Tokenizer

_WORD_STARTS = ("Ġ", "▁")
_BREAKS = ("Ċ", "ĉ", "č", "\n", "\t", "<0x0A>", "<0x09>")

_Flags = npt.NDArray[np.bool_]


def word_marks(tokenizer: Tokenizer, size: int) -> tuple[_Flags, _Flags]:
    """For each id: whether it joins the token before it in one word, and the token after it."""
    return _marks_of(tokenizer, list(map(tokenizer.token_of, range(size))))


def _marks_of(tokenizer: Tokenizer, tokens: list[str]) -> tuple[_Flags, _Flags]:
    model = tokenizer.definition["model"]
    previous, following = np.zeros((2, len(tokens)), np.bool_)
    if suffix := model.get("end_of_word_suffix"):
        following[:] = [not token.endswith(suffix) for token in tokens]
    elif prefix := model.get("continuing_subword_prefix"):
        previous[:] = [token.startswith(prefix) and token != prefix for token in tokens]
    elif any(token.startswith(_WORD_STARTS) for token in tokens):
        previous[:] = [not token.startswith(_WORD_STARTS + _BREAKS) for token in tokens]
    added = [number for number in tokenizer.added_tokens if number != model.get("unk_id")]
    previous[added] = following[added] = False
    return previous, following


def readable_tokens(tokenizer: Tokenizer, size: int) -> list[str]:
    model, tokens = tokenizer.definition["model"], list(map(tokenizer.token_of, range(size)))
    previous, following = _marks_of(tokenizer, tokens)
    # WordPiece has its ## already, and a list of words needs nothing.
    if model.get("continuing_subword_prefix") or not (previous | following).any():
        return tokens

    def readable(number: int, token: str) -> str:
        text = tokenizer.compiled.decode([number], True).strip()
        # White space and parts of a character have no other spelling.
        if number in tokenizer.added_tokens or not text or "\ufffd" in text:
            return token
        text = text.removeprefix("▁").removesuffix(model.get("end_of_word_suffix") or "")
        if previous[number]:
            return f"##{text}"
        return f"{text}@@" if following[number] else text

    return [readable(number, token) for number, token in enumerate(tokens)]
