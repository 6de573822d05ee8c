"""Read the few facts of a SentencePiece model that the library does not tell.

The file is a protocol buffer, defined in the library's sentencepiece_model.proto.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

_UNIGRAM, _BPE = 1, 2
_USER_DEFINED = b"\x18\x04"  # The field `type`, with which a piece of that type ends.
_USUAL_RULES = (b"nmt_nfkc", b"nfkc", b"nmt_nfkc_cf", b"nfkc_cf", b"identity")
_CROSSING = re.compile(" |▁(?<=[^▁\0]▁)")


class ModelFacts(NamedTuple):
    pieces: list[str]
    scores: list[float]
    is_normal: npt.NDArray[np.bool_]
    user_defined: set[int]
    is_unigram: bool
    # Each word gets a ▁ in front, as a whole text does, and no piece reaches into the next word.
    has_separate_words: bool


def parse(proto: bytes, processor: Any) -> ModelFacts:
    fields = list(_fields(proto))
    trainer, normalizer = (dict(_fields(dict(fields).get(number, b""))) for number in (2, 3))
    messages = enumerate(value for number, value in fields if number == 1)
    user_defined = {n for n, m in messages if m.endswith(_USER_DEFINED) and 3 in dict(_fields(m))}
    ids = list(range(len(processor)))
    kinds = (processor.is_control, processor.is_unknown, processor.is_unused, processor.is_byte)
    is_normal = ~np.any([is_kind(ids) for is_kind in kinds], axis=0)
    is_normal[list(user_defined)] = False
    pieces, algorithm = processor.id_to_piece(ids), trainer.get(3, _UNIGRAM)
    adds_space, escapes_spaces = normalizer.get(3, True), normalizer.get(5, True)
    has_separate_words = bool(
        algorithm in (_UNIGRAM, _BPE)
        and normalizer.get(1) in _USUAL_RULES
        and adds_space
        and escapes_spaces
        and not trainer.get(24)  # The space comes last.
        and is_normal[processor.piece_to_id("▁")]
        and not _CROSSING.search("\0".join(pieces))
    )
    scores, is_unigram = processor.get_score(ids), algorithm == _UNIGRAM
    return ModelFacts(pieces, scores, is_normal, user_defined, is_unigram, has_separate_words)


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
