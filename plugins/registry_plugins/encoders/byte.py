"""The encoder `byte`."""

from collections.abc import Sequence

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders._reserved import ReservingEncoder, checked

_SPECIAL = {"<pad>": 0, "<EOS>": 1}
_PIECES = (*map(str.encode, _SPECIAL), *(bytes([value]) for value in range(256)))


@attrs.frozen
class Byte(ReservingEncoder):
    """Each byte of UTF-8, plus 2, as in Tensor2Tensor. Id 0 is pad and 1 is EOS.

    `reserved` may list <pad> and <EOS>, which then get those ids in a text too.
    """

    reserved: tuple[str, ...] | None = attrs.field(default=None, kw_only=True, converter=checked)

    vocab_size = len(_PIECES)
    specials = rc.Specials(pad=0, eos=1)
    _markers = _SPECIAL

    def __attrs_post_init__(self) -> None:
        self.reserved_ids()

    def byte_lengths(self) -> npt.NDArray[np.int64]:
        return np.array(list(map(len, _PIECES)))

    def encode_offsets(self, texts: Sequence[str]) -> tuple[rc.Ragged, rc.Ragged, rc.Ragged]:
        if self.reserved:
            return super().encode_offsets(texts)
        # Each id is one byte. With `byte_lengths` alone, conversations take 13% longer to prepare.
        texts = rc.Texts.of(texts)
        ids = self.encode_batch(texts)
        begun = rc.offsets_of(texts.array & 0xC0 != 0x80)  # The characters before each byte.
        ends = begun[1:] - np.repeat(begun[ids.offsets[:-1]], ids.lengths)
        return ids, rc.Ragged(ends - 1, ids.offsets), rc.Ragged(ends, ids.offsets)

    def _decode(self, ids: list[int]) -> str:
        return b"".join([_PIECES[number] for number in ids]).decode("utf-8", "replace")

    def _decode_rows(self, rows: rc.Ragged) -> list[str]:
        """With arrays, exporting 10 MB of text takes 0.1 s and not 0.9."""
        if (rows.values < len(_SPECIAL)).any():
            return super()._decode_rows(rows)
        texts = rc.Texts((rows.values - len(_SPECIAL)).astype(np.uint8).tobytes(), rows.offsets)
        return [data.decode("utf-8", "replace") for data in texts.as_bytes()]

    def _encode(self, text: str) -> list[int]:
        try:
            data = text.encode()
        except UnicodeEncodeError:
            data = rc.Texts.of([text]).refuse_surrogates().buffer
        return [byte + len(_SPECIAL) for byte in data]

    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        ids = np.add(texts.refuse_surrogates().array, len(_SPECIAL), dtype=np.uint16)
        return rc.Ragged(ids, texts.offsets)

    def _find(self, string: str) -> int | None:
        return _SPECIAL.get(string)


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"byte": Byte}
