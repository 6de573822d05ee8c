"""Put `rc.WordCache` in front of a SentencePiece model, if the model allows it."""

import functools
from collections.abc import Callable

import registry_core as rc
from registry_plugins.encoders._model_file import Model
from registry_plugins.encoders._ties import Ties

# Reading the pieces and building their tables takes longer than encoding this much text.
FIRST_BYTES = 2**19


class PieceCache:
    def __init__(self, encode: Callable[[rc.Texts], rc.Ragged], model: Callable[[], Model]) -> None:
        self._encode, self._model, self._bytes_seen = encode, model, 0

    def encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        self._bytes_seen += len(texts.buffer)
        return self._cached(texts) if self._bytes_seen > FIRST_BYTES else self._encode(texts)

    @functools.cached_property
    def _cached(self) -> Callable[[rc.Texts], rc.Ragged]:
        if not (model := self._model()).has_separate_words:
            return self._encode
        longest_row = Ties(model.pieces).longest_row if model.is_unigram else None
        return rc.WordCache(self._encode, keep_spaces=False, longest_row=longest_row).encode_batch
