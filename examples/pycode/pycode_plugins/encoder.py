"""The encoder `pytokens`."""

import collections
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Self

import attrs

import registry_core as rc

_TOKEN = re.compile(r" ?\w+| +|.", re.DOTALL)
_EOS = 0


@attrs.frozen
class PyTokens(rc.Encoder):
    """The `num_tokens` commonest names, signs and indents, then a byte for each id after them."""

    num_tokens: int = attrs.field(default=1000, validator=attrs.validators.ge(0))
    _tokens: tuple[str, ...] | None = None

    specials = rc.Specials(eos=_EOS)

    @property
    def needs_fit(self) -> bool:
        return self._tokens is None

    @property
    def vocab_size(self) -> int:
        return len(self._pieces)

    def fit(self, blocks: Iterable[rc.Block]) -> Self:
        counts: collections.Counter[str] = collections.Counter()
        for block in blocks:
            for texts in block.values():
                counts.update(token for text in texts for token in _TOKEN.findall(text))
        ranked = sorted(counts, key=lambda token: (-counts[token], token))
        return attrs.evolve(self, tokens=tuple(ranked[: self.num_tokens]))

    def encode(self, text: str) -> list[int]:
        first_byte = self.vocab_size - 256
        ids = []
        for token in _TOKEN.findall(text):
            known = self._ids.get(token)
            ids += [first_byte + byte for byte in token.encode()] if known is None else [known]
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return b"".join(self._pieces[n] for n in self.check_ids(ids)).decode(errors="replace")

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self._tokens or (), _EOS + 1)}

    @functools.cached_property
    def _pieces(self) -> list[bytes]:
        return [b"", *(token.encode() for token in self._ids), *(bytes([n]) for n in range(256))]


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"pytokens": PyTokens}
