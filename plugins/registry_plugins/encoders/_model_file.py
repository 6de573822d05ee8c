"""Read the few facts of a SentencePiece model that the library does not tell.

The file is a protocol buffer, defined in the library's sentencepiece_model.proto.
"""

import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

NORMAL, USER_DEFINED = 1, 4

_UNIGRAM, _BPE = 1, 2
_USUAL_RULES = (b"nmt_nfkc", b"nfkc", b"nmt_nfkc_cf", b"nfkc_cf", b"identity")
_USUAL_PIECE = re.compile(rb"\n[\x00-\x7f].*\x15....", re.DOTALL)
_CROSSING = re.compile(" |[^▁\0]▁")


class Piece(NamedTuple):
    text: str
    score: float
    type: int


class Model(NamedTuple):
    pieces: list[Piece]
    is_unigram: bool
    # Each word gets a ▁ in front, as a whole text does, and no piece reaches into the next word.
    has_separate_words: bool


def parse(proto: bytes) -> Model:
    fields = list(_fields(proto))
    trainer, normalizer = (dict(_fields(dict(fields).get(number, b""))) for number in (2, 3))
    pieces = [_piece(value) for number, value in fields if number == 1]
    algorithm, has_space_last = trainer.get(3, _UNIGRAM), trainer.get(24, False)
    rules, adds_space, escapes_spaces = (
        normalizer.get(1),
        normalizer.get(3, 1),
        normalizer.get(5, 1),
    )
    has_separate_words = (
        algorithm in (_UNIGRAM, _BPE)
        and rules in _USUAL_RULES
        and bool(adds_space and escapes_spaces and not has_space_last)
        and any(piece.text == "▁" and piece.type == NORMAL for piece in pieces)
        and not _CROSSING.search("\0".join(piece.text for piece in pieces))
    )
    return Model(pieces, algorithm == _UNIGRAM, has_separate_words)


def _piece(message: bytes) -> Piece:
    # Nearly all have a short text and a score, and nothing else.
    is_usual = _USUAL_PIECE.fullmatch(message) and message[1] == len(message) - 7
    fields: dict[int, Any] = (
        {1: message[2:-5], 2: message[-4:]} if is_usual else dict(_fields(message))
    )
    (score,) = struct.unpack("<f", fields.get(2, bytes(4)))
    return Piece(fields[1].decode(errors="replace"), score, fields.get(3, NORMAL))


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
