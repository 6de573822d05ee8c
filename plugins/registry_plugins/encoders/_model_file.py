"""Read the few facts of a SentencePiece model that the library does not tell.

The file is a protocol buffer, defined in the library's sentencepiece_model.proto.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

# The numbers of fields: of the model; of its trainer, and a piece's type; and of its normaliser.
_PIECES, _TRAINER, _NORMALIZER = 1, 2, 3
_TYPE, _SPACE_IS_SUFFIX = 3, 24
_RULES, _ADDS_SPACE, _ESCAPES_SPACES = 1, 3, 5
_UNIGRAM, _BPE = 1, 2
_USER_DEFINED = b"\x18\x04"  # The field `type`, with which a piece of that type ends.
_USUAL_RULES = (b"nmt_nfkc", b"nfkc", b"nmt_nfkc_cf", b"nfkc_cf", b"identity")
_CROSSING = re.compile(" |▁(?<=[^▁\0]▁)")


class ModelFacts:
    def __init__(self, proto: bytes, processor: Any) -> None:
        fields = list(_fields(proto))
        trainer = dict(_fields(dict(fields).get(_TRAINER, b"")))
        normalizer = dict(_fields(dict(fields).get(_NORMALIZER, b"")))
        pieces = enumerate(value for number, value in fields if number == _PIECES)
        self.user_defined = {
            n
            for n, piece in pieces
            if piece.endswith(_USER_DEFINED) and _TYPE in dict(_fields(piece))
        }
        ids = list(range(len(processor)))
        self.pieces: list[str] = processor.id_to_piece(ids)
        self.scores: list[float] = processor.get_score(ids)
        kinds = (processor.is_control, processor.is_unknown, processor.is_unused, processor.is_byte)
        self.is_normal = ~np.any([is_kind(ids) for is_kind in kinds], axis=0)
        self.is_normal[list(self.user_defined)] = False
        algorithm = trainer.get(_TYPE, _UNIGRAM)
        self.is_unigram = algorithm == _UNIGRAM
        # Each word gets a ▁ in front, as a whole text does, and no piece reaches into the next.
        self.has_separate_words = bool(
            algorithm in (_UNIGRAM, _BPE)
            and normalizer.get(_RULES) in _USUAL_RULES
            and normalizer.get(_ADDS_SPACE, True)
            and normalizer.get(_ESCAPES_SPACES, True)
            and not trainer.get(_SPACE_IS_SUFFIX)
            and self.is_normal[processor.piece_to_id("▁")]
            and not _CROSSING.search("\0".join(self.pieces))
        )


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, and its value as an integer or as bytes."""
    place = 0
    while place < len(message):
        key, place = _varint(message, place)
        if key & 7 in (0, 2):
            value, place = _varint(message, place)
        else:
            value = 4 if key & 7 == 5 else 8
        if key & 7 == 0:
            yield key >> 3, value
        else:
            yield key >> 3, message[place : place + value]
            place += value


def _varint(message: bytes, place: int) -> tuple[int, int]:
    if (byte := message[place]) < 0x80:
        return byte, place + 1
    rest, place = _varint(message, place + 1)
    return byte & 0x7F | rest << 7, place
