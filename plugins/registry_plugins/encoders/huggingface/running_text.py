"""Send new words to the library as running text, which takes it half the time of a batch.

That needs a vocabulary in which the first token of a word can be told from the others.
"""

import string
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders.huggingface import cutting, definition
from registry_plugins.encoders.huggingface.library import Tokenizer

_WORDS_A_TEXT = 64


class Marking(NamedTuple):
    """How to tell where the words of `alphabet` start.

    Either no word has two tokens that start one, or none has no such token. So if there are as
    many starts as words, each word has its own.
    """

    alphabet: bytes
    starts_word: Callable[[str], bool]


def marking_of(tokenizer: Tokenizer) -> Marking | None:
    """For a tokenizer whose texts may be cut. None if its words cannot be told apart."""
    parts = tokenizer.definition
    if cutting.is_byte_level(parts):
        return Marking(cutting.PRINTABLE, lambda token: token.startswith("Ġ"))
    if cutting.matched_tokens(parts):
        return None
    if definition.is_word_piece(parts) and parts["model"].get("continuing_subword_prefix") == "##":
        return Marking(string.ascii_letters.encode(), lambda token: not token.startswith("##"))
    *before, last = definition.steps(parts.get("pre_tokenizer"))
    if (
        definition.has_list_of_pieces(parts)
        and all(step["type"] == "WhitespaceSplit" for step in before)
        and (last["type"], last.get("replacement")) == ("Metaspace", "▁")
        and tokenizer.id_of("▁") is not None
    ):
        return Marking(cutting.PRINTABLE, lambda token: token.startswith("▁"))
    return None


class RunningText:
    """`size` is above every id. With `keep_spaces`, a word comes with the space before it."""

    def __init__(self, library: Tokenizer, size: int, marking: Marking, keep_spaces: bool) -> None:
        self._library = library
        self._is_start = np.full(size, -1, np.int8)  # -1 for an id that has not been met.
        self._marking, self._keep_spaces = marking, keep_spaces
        self._is_odd_byte = ~np.isin(np.arange(256), list(marking.alphabet))

    def encode(self, texts: rc.Texts) -> rc.Ragged:
        """The ids of each text. Those that are not plain words are encoded apart."""
        apart = self._library.encode_batch
        is_plain = self._is_plain_word(texts)
        plain, others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
        if not len(plain):
            return apart(texts)
        words = rc.Ragged(texts.array, texts.offsets).take(plain)
        if not self._keep_spaces:
            spaced = np.insert(words.values, words.offsets[:-1], ord(" "))
            words = rc.Ragged(spaced, words.offsets + np.arange(len(words.offsets)))
        bounds = np.append(words.offsets[:-1:_WORDS_A_TEXT], len(words.values))
        ids = self._library.encode_batch(rc.Texts(words.values.tobytes(), bounds)).values
        starts = np.flatnonzero(self._starts_word(ids))
        if len(starts) != len(plain):
            return apart(texts)
        both = rc.Ragged(ids, np.append(starts, len(ids))), apart(texts.take(others))
        places = np.empty(len(texts), np.int64)
        places[np.append(plain, others)] = np.arange(len(texts))
        return rc.Ragged.concatenate(both).take(places)

    def _is_plain_word(self, texts: rc.Texts) -> npt.NDArray[np.bool_]:
        is_plain: npt.NDArray[np.bool_] = texts.lengths > (1 if self._keep_spaces else 0)
        is_odd = self._is_odd_byte.take(texts.array)
        if self._keep_spaces:
            firsts = texts.offsets[:-1][is_plain]
            is_odd[firsts] = texts.array[firsts] != ord(" ")
        is_plain[rc.Ragged(texts.array, texts.offsets).rows_where(is_odd)] = False
        return is_plain

    def _starts_word(self, ids: npt.NDArray[Any]) -> npt.NDArray[np.bool_]:
        # Only the ids that turn up are looked at, since most of a large vocabulary never does.
        for number in set(ids[self._is_start.take(ids) < 0].tolist()):
            token = self._library.token_of(number)
            self._is_start[number] = bool(token and self._marking.starts_word(token))
        return self._is_start.take(ids) > 0
