"""The encoder `t5`."""

import itertools
from typing import ClassVar

import attrs

import registry_core as rc
from registry_plugins.encoders._piece_model import PieceModel

MODEL = rc.Download(
    [
        f"https://huggingface.co/google-t5/t5-small/resolve/{revision}/spiece.model"
        for revision in ("df1b051c49625cf57a3d0d8d3863ed4d13564fe4", "main")
    ],
    sha256="d60acb128cf7b7f2536e8f38a5b18a05535c9e14c7a355904270e15b0945ea86",
    size=791_656,
)
_PIECES = 32_000
_SENTINELS = [f"<extra_id_{number}>" for number in reversed(range(100))]


@attrs.frozen
class T5(PieceModel):
    """T5's SentencePiece model with its 100 sentinels, downloaded once (0.8 MB).

    Pad is 0, EOS 1 and unknown 2. Decoding starts from 0, unless `bos_id` names a BOS.
    <extra_id_N> is id 32099 - N, and a text encodes to it only if `reserved` lists it. The model
    knows English, German, French and Romanian; most other scripts become unknown.
    """

    vocab_size = _PIECES + len(_SENTINELS)
    frame = rc.Frame((None, 1), (None, 1, None, 1))
    _extra_tokens: ClassVar = {token: _PIECES + number for number, token in enumerate(_SENTINELS)}

    @property
    def specials(self) -> rc.Specials:
        return rc.Specials(pad=0, eos=1, bos=self.bos_id, unk=2)

    @property
    def decoder_start(self) -> int | None:
        return 0 if self.bos_id is None else None

    def serialized(self) -> bytes:
        return self._proto or MODEL.fetch().read_bytes()

    def _decode(self, ids: list[int]) -> str:
        if max(ids, default=0) < _PIECES:
            return super()._decode(ids)
        parts: list[str] = []
        for is_piece, run in itertools.groupby(ids, lambda number: number < _PIECES):
            if is_piece:
                parts.append(self._processor.decode(list(run)))
            else:
                parts += [_SENTINELS[number - _PIECES] for number in run]
        return " ".join(filter(None, parts))


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"t5": T5}
