"""Run a tokenizer.json with the tokenizers library, whose versions 0.23 and 1.0 differ in use."""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import registry_core as rc

_PARALLELISM = "TOKENIZERS_PARALLELISM"
# Version 0.23 takes a quarter less time for words in small batches than in large ones.
_TEXTS_A_CALL = 100
_threads_lock = threading.Lock()
_in_use: weakref.WeakValueDictionary[str, "LibraryTokenizer"] = weakref.WeakValueDictionary()


class LibraryTokenizer:
    """Encodes with no template, and takes a special token in the text for plain characters."""

    def __init__(self, definition: str) -> None:
        self._library = rc.import_extra("tokenizers", "tokenizers")
        self._is_old = not hasattr(self._library, "CompiledTokenizer")
        inner, options = self._library.Tokenizer.from_str(definition), {"add_special_tokens": False}
        if self._is_old:
            inner.encode_special_tokens = True
            inner.post_processor = None  # With templates off, it would only trim offsets.
            self.added_tokens: dict[int, Any] = inner.get_added_tokens_decoder()
        else:
            inner, options["encode_special_tokens"] = inner.compile(), True
            self.added_tokens = inner.added_tokens
        batch = inner.encode_batch_fast if self._is_old else inner.encode_batch
        self._encode_batch = functools.partial(batch, **options)
        self.encode: Callable[[str], Any] = functools.partial(inner.encode, **options)
        self.decode: Callable[[Any, bool], str] = inner.decode
        self.get_vocab: Callable[[], dict[str, int]] = inner.get_vocab
        self.get_vocab_size: Callable[[bool], int] = inner.get_vocab_size
        self._id_to_token: Callable[[int], str | None] = inner.id_to_token
        self.token_to_id: Callable[[str], int | None] = inner.token_to_id

    def id_to_token(self, number: int) -> str | None:
        # The library gives an added token in its normalised form, such as ▁</s>, which has no id.
        added = self.added_tokens.get(number)
        return added.content if added else self._id_to_token(number)

    def encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        strings = list(texts)
        try:
            with _threads_lock, self._one_thread():
                firsts = range(0, len(strings), _TEXTS_A_CALL)
                batches = (strings[first : first + _TEXTS_A_CALL] for first in firsts)
                rows = [row.ids for batch in batches for row in self._encode_batch(batch)]
        except Exception as error:  # Version 0.23 raises nothing more specific.
            raise rc.DataError(f"The tokenizer cannot encode this text: {error}") from error
        return rc.Ragged.from_rows(rows)

    @contextlib.contextmanager
    def _one_thread(self) -> Iterator[None]:
        """Parallel work is left to the workers. Both versions hold this setting for the process."""
        with contextlib.ExitStack() as undo:
            if not self._is_old:
                undo.callback(self._library.set_max_threads, self._library.get_max_threads())
                self._library.set_max_threads(1)
            elif _PARALLELISM not in os.environ:
                undo.callback(os.environ.pop, _PARALLELISM)
                os.environ[_PARALLELISM] = "false"
            yield


def compiled(definition: str, origin: str = "The tokenizer") -> LibraryTokenizer:
    """Compiling a large one takes a second, so encoders with the same definition share it."""
    tokenizer = _in_use.get(definition)
    if tokenizer is None:
        try:
            tokenizer = _in_use[definition] = LibraryTokenizer(definition)
        except rc.Error:
            raise
        except Exception as error:
            raise rc.DataError(f"{origin} is refused by the tokenizers library: {error}") from error
    return tokenizer


def framed(definition: str, texts: list[str]) -> tuple[list[int], list[int]]:
    """The ids and token types of one text or a pair, with the post-processor on."""
    inner = rc.import_extra("tokenizers", "tokenizers").Tokenizer.from_str(definition)
    if hasattr(inner, "compile"):
        row = inner.compile().encode(texts if len(texts) == 2 else texts[0])
    else:
        row = inner.encode(*texts)
    return row.ids, row.type_ids
