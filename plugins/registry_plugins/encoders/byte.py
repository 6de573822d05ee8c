"""The encoder `byte`."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.encoders._reserved import Reserved, checked, ids_of

_SPECIAL = {"<pad>": 0, "<EOS>": 1}
_PIECES = (*map(str.encode, _SPECIAL), *(bytes([value]) for value in range(256)))
_UNSHIFTED = bytes((number - len(_SPECIAL)) % 256 for number in range(256))


@attrs.frozen
class Byte(rc.Encoder):
    """Each byte of UTF-8, plus 2, as in Tensor2Tensor. Id 0 is pad and 1 is EOS.

    `reserved` may list <pad> and <EOS>, which then get those ids in a text too.
    """

    reserved: tuple[str, ...] | None = attrs.field(default=None, kw_only=True, converter=checked)

    vocab_size = len(_PIECES)
    specials = rc.Specials(pad=0, eos=1)

    def __attrs_post_init__(self) -> None:
        self.reserved_ids()

    def encode(self, text: str) -> list[int]:
        return self._reserved.encode(text, _shifted)

    def encode_batch(self, texts: Sequence[str]) -> rc.Ragged:
        return self._reserved.encode_batch(rc.Texts.of(texts).refuse_surrogates(), _all_shifted)

    def decode(self, ids: Sequence[int]) -> str:
        listed = ids if type(ids) is list and ids and type(ids[0]) is int else self.check_ids(ids)
        try:
            # This refuses every bad id, and the two highest, which UTF-8 never gives.
            data = bytes(listed)
            if 0 not in data and 1 not in data:
                return data.translate(_UNSHIFTED).decode("utf-8", "replace")
        except (TypeError, ValueError):
            pass
        return b"".join([_PIECES[n] for n in self.check_ids(listed)]).decode("utf-8", "replace")

    def markup(self) -> list[str]:
        return [token for token in _SPECIAL if token not in self._reserved.ids]

    def reserved_ids(self) -> list[int]:
        return list(self._reserved.ids.values())

    @functools.cached_property
    def _reserved(self) -> Reserved:
        return Reserved(ids_of(self.reserved, _SPECIAL.get, "the encoder 'byte'"))


def _shifted(text: str) -> list[int]:
    try:
        data = text.encode()
    except UnicodeEncodeError:
        data = rc.Texts.of([text]).refuse_surrogates().buffer
    shift = len(_SPECIAL)
    return [byte + shift for byte in data]


def _all_shifted(texts: rc.Texts) -> rc.Ragged:
    return rc.Ragged(np.add(texts.array, len(_SPECIAL), dtype=np.uint16), texts.offsets)


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"byte": Byte}
