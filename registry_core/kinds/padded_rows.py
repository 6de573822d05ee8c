"""Turn texts into padded rows of ids, and a model's rows back into text, with any encoder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ragged
from registry_core.errors import ConfigError, DataError, check_integer, quote
from registry_core.kinds.frame import Frame

if TYPE_CHECKING:
    from registry_core.kinds.encoder import Encoder

_DEFAULT_WIDTH = 32
_WIDEST, _MOST_PADDED_IDS = 2**24, 2**30


def encode_padded(
    encoder: Encoder,
    texts: Sequence[str],
    prepend_bos: bool,
    append_eos: bool,
    max_num_tokens: int | EllipsisType | None,
    keep_eos: bool,
) -> npt.NDArray[np.int32]:
    keep_eos, may_cut = keep_eos and append_eos, max_num_tokens is not ...
    if isinstance(max_num_tokens, EllipsisType):
        max_num_tokens = _DEFAULT_WIDTH
    if max_num_tokens is not None:
        check_integer("max_num_tokens", max_num_tokens, 1, _WIDEST)
        if max_num_tokens == 1 and prepend_bos and keep_eos:
            raise ConfigError("max_num_tokens=1 leaves no room for both BOS and a kept EOS.")
    rows = encoder.encode_batch(texts)
    if append_eos:
        eos = required_eos(encoder, "append_eos")
        rows = Ragged(rows.values.astype(np.int32), rows.offsets).ending_in(eos)
    skip = int(prepend_bos)
    lengths = rows.lengths + skip
    width = int(lengths.max(initial=0)) if max_num_tokens is None else max_num_tokens
    if not may_cut and (lengths > width).any():
        longest = int(lengths.argmax())
        raise ConfigError(
            f"The text {quote(list(texts)[longest])} has {lengths[longest]} tokens, and the "
            f"default width is {width}. Give max_num_tokens: a width to cut longer rows at, "
            "or None to fit the longest."
        )
    check_integer("The number of texts times the width", len(rows) * width, 0, _MOST_PADDED_IDS)
    pad = encoder.specials.pad
    if pad is None:
        pad = required_eos(encoder, "Padding without a pad id") if (lengths < width).any() else 0
    padded = np.full((len(rows), width), pad, np.int32)
    kept = np.minimum(lengths, width) - skip
    filled = np.arange(width - skip) < kept[:, None]
    padded[:, skip:][filled] = Ragged.gather(rows.values, rows.offsets[:-1], kept).values
    padded[:, :skip] = encoder.specials.bos or 0
    if keep_eos:
        padded[lengths > width, -1:] = eos
    return padded


def decode_batch(encoder: Encoder, rows: Iterable[Any]) -> list[str]:
    pad, eos, bos, unk = encoder.specials
    listed = list(map(_as_list, rows.tolist() if hasattr(rows, "tolist") else rows))
    start, reserved = encoder.start_id, {*encoder.reserved_ids()} - {unk}
    if start == eos and any(ids and ids[0] != eos for ids in listed):
        start = None
    frame = encoder.target_frame or Frame()
    markers = {each for each in (pad, bos) if each is not None and not encoder.is_ordinary(each)}
    markers |= {*reserved, *frame.before, *frame.after}
    texts = []
    for row in listed:
        ids = row[1:] if row and row[0] in (start, bos) else row
        ids = ids[: ids.index(eos)] if eos in ids else _without_padding(ids, pad)
        text = encoder.decode([number for number in ids if number not in markers])
        # The space that parted a tag from the text goes with the tag.
        texts.append(text.removeprefix(" ") if ids and ids[0] in reserved else text)
    return texts


def _without_padding(ids: list[int], pad: int | None) -> list[int]:
    end = len(ids)
    while end and ids[end - 1] == pad:
        end -= 1
    return ids[:end]


def _as_list(row: Any) -> list[Any]:
    ids = row.tolist() if hasattr(row, "tolist") else row
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise DataError(f"Expected rows of ids and got {quote(ids)}. Put a lone row in a list.")
    return list(ids)


def required_eos(encoder: Encoder, purpose: str) -> int:
    if encoder.specials.eos is None:
        where = "with its option `eos`" if hasattr(encoder, "eos") else "in its `specials`"
        raise ConfigError(
            f"{purpose} needs an EOS, and the encoder {type(encoder).__name__} marks none. "
            f"Name one {where}."
        )
    return encoder.specials.eos
