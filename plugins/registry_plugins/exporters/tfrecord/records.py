"""Turn rows of ids and values into TFRecord's records, each holding a `tf.train.Example`.

All that surrounds the ids in a record depends only on lengths, so it is worked out once a length.
Without the three caches, an export takes four times as long.
"""

import functools
import itertools
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

import registry_core as rc

_FIRST_FIELD, _SECOND_FIELD, _THIRD_FIELD = 0x0A, 0x12, 0x1A
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = _FIRST_FIELD, _SECOND_FIELD, _THIRD_FIELD
_LENGTHS_REMEMBERED = 2**14


def records(features: Mapping[str, Any]) -> list[bytes]:
    """One record for each row of a split's block, with its features in name order."""
    import google_crc32c

    columns = [_features(name, features[name]) for name in sorted(features)]
    bodies = map(b"".join, zip(*columns, strict=True))
    payloads = [_example_head(len(body)) + body for body in bodies]
    checksums = _masked(np.fromiter(map(google_crc32c.value, payloads), np.uint32, len(payloads)))
    tails = checksums.view("V4").tolist()
    return [
        _record_head(len(payload)) + payload + tail
        for payload, tail in zip(payloads, tails, strict=True)
    ]


def _features(name: str, column: Any) -> list[bytes]:
    if isinstance(column, rc.Ragged):
        kind, (data, offsets) = _INT64_LIST, _varints(column)
    elif not isinstance(column, np.ndarray):
        texts = rc.Texts.of(column)
        kind, data, offsets = _BYTES_LIST, texts.buffer, texts.offsets.tolist()
    elif column.dtype.kind == "f":
        kind, data = _FLOAT_LIST, _as_float32(name, column).tobytes()
        offsets = list(range(0, len(data) + 1, 4))
    else:
        return _features(name, rc.Ragged(column, np.arange(len(column) + 1)))
    return [_feature_head(name, kind, b - a) + data[a:b] for a, b in itertools.pairwise(offsets)]


@np.errstate(over="ignore", under="ignore")
def _as_float32(name: str, column: npt.NDArray[Any]) -> npt.NDArray[Any]:
    rounded = column.astype("<f4")
    too_large = column[np.isinf(rounded) & np.isfinite(column)]
    if len(too_large):
        raise rc.DataError(
            f"The feature {rc.quote(name)} holds {too_large[0]}, which is too large for "
            "TFRecord's float32. Export to parquet instead."
        )
    return rounded


def _varints(rows: rc.Ragged) -> tuple[bytes, list[int]]:
    """The varints of all the ids, and where each row's begin."""
    # Protobuf spells a negative number as its two's complement.
    rest = rows.values.astype(np.uint64) if rows.values.dtype.kind == "i" else rows.values
    widest = len(_varint(int(rest.max(initial=0))))
    digits = np.empty((len(rows.values), widest), np.uint8)
    used = np.ones(digits.shape, np.bool_)
    sizes = np.ones(len(rows.values), np.uint8)
    for place in range(widest):
        low, rest = (rest & 0x7F).astype(np.uint8), rest >> 7
        more = rest > 0
        digits[:, place] = low | (more.view(np.uint8) << 7)
        if place + 1 < widest:
            used[:, place + 1] = more
            sizes += more
    return digits[used].tobytes(), rc.offsets_of(sizes)[rows.offsets].tolist()


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _opening(tag: int, head: bytes, following: int) -> bytes:
    """The start of a protobuf field that holds `head` and then `following` more bytes."""
    return bytes([tag]) + _varint(len(head) + following) + head


@functools.lru_cache(_LENGTHS_REMEMBERED)
def _feature_head(name: str, kind: int, size: int) -> bytes:
    listed = _opening(kind, _opening(_FIRST_FIELD, b"", size), size)
    key, value = _opening(_FIRST_FIELD, name.encode(), 0), _opening(_SECOND_FIELD, listed, size)
    return _opening(_FIRST_FIELD, key + value, size)


@functools.lru_cache(_LENGTHS_REMEMBERED)
def _example_head(feature_bytes: int) -> bytes:
    return _opening(_FIRST_FIELD, b"", feature_bytes)


@functools.lru_cache(_LENGTHS_REMEMBERED)
def _record_head(payload_bytes: int) -> bytes:
    import google_crc32c

    length = struct.pack("<Q", payload_bytes)
    return length + _masked(np.array([google_crc32c.value(length)], np.uint32)).tobytes()


def _masked(checksums: npt.NDArray[np.uint32]) -> npt.NDArray[np.uint32]:
    return ((checksums >> 15 | checksums << 17) + np.uint32(0xA282EAD8)).astype("<u4")
