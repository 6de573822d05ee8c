"""Run a tokenizer.json with the tokenizers library, whose versions 0.23 and 1.0 differ in use."""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import msgspec

import registry_core as rc
from registry_plugins.encoders.huggingface.definition import Definition, parse

_PARALLELISM = "TOKENIZERS_PARALLELISM"
# Version 0.23 takes a quarter less time for words in small batches than in large ones.
_TEXTS_A_CALL = 100
_threads_lock = threading.Lock()
_in_use: weakref.WeakValueDictionary[bytes, "Tokenizer"] = weakref.WeakValueDictionary()


class Tokenizer:
    """Encodes with no frame, and takes a special token in the text for plain characters."""

    def __init__(self, file: bytes, origin: str) -> None:
        self.file, self._origin = file, origin
        self._library = rc.import_extra("tokenizers", "tokenizers")
        self._is_old = not hasattr(self._library, "CompiledTokenizer")
        self._options = {"add_special_tokens": False}
        if not self._is_old:
            self._options["encode_special_tokens"] = True

    @staticmethod
    def of(definition: Definition, origin: str = "The tokenizer") -> "Tokenizer":
        return _shared(msgspec.json.encode(definition), origin)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self.file,)

    @functools.cached_property
    def definition(self) -> Definition:
        return parse(self.file)

    @functools.cached_property
    def compiled(self) -> Any:
        """The library's own object."""
        try:
            inner = self._library.Tokenizer.from_str(self.file.decode())
            if not self._is_old:
                return inner.compile()
        except Exception as error:  # Version 0.23 raises nothing more specific.
            raise rc.DataError(
                f"{self._origin} is refused by the tokenizers library: {error}"
            ) from error
        inner.encode_special_tokens = True
        inner.post_processor = None  # With no frame, it would only trim offsets.
        return inner

    @functools.cached_property
    def added_tokens(self) -> dict[int, Any]:
        inner = self.compiled
        return dict(inner.get_added_tokens_decoder() if self._is_old else inner.added_tokens)

    @property
    def special_tokens(self) -> dict[str, int]:
        return {token.content: n for n, token in self.added_tokens.items() if token.special}

    def id_of(self, token: str) -> int | None:
        number: int | None = self.compiled.token_to_id(token)
        return number

    def token_of(self, number: int) -> str:
        """Empty for an id that it lacks."""
        # The library gives an added token in its normalised form, such as ▁</s>, which has no id.
        added = self.added_tokens.get(number)
        return str(added.content if added else self.compiled.id_to_token(number) or "")

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self.compiled.encode(text, **self._options).ids
        return ids

    def encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        encode = self.compiled.encode_batch_fast if self._is_old else self.compiled.encode_batch
        strings, rows = list(texts), []
        try:
            with _threads_lock, self._one_thread():
                for first in range(0, len(strings), _TEXTS_A_CALL):
                    batch = strings[first : first + _TEXTS_A_CALL]
                    rows += [row.ids for row in encode(batch, **self._options)]
        except Exception as error:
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


def _shared(file: bytes, origin: str = "The tokenizer") -> Tokenizer:
    """Compiling a large one takes a second, so encoders with the same file share it."""
    return _in_use.setdefault(file, Tokenizer(file, origin))


def framed(file: str, texts: list[str]) -> tuple[list[int], list[int]]:
    """The ids and token types of one text or a pair, with the post-processor on."""
    inner = rc.import_extra("tokenizers", "tokenizers").Tokenizer.from_str(file)
    if hasattr(inner, "compile"):
        row = inner.compile().encode(texts if len(texts) == 2 else texts[0])
    else:
        row = inner.encode(*texts)
    return row.ids, row.type_ids
