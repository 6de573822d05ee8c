"""The option `reserved`: strings that are always one id, wherever they stand in a text."""

import abc
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

import registry_core as rc


def checked(reserved: Iterable[str] | None) -> tuple[str, ...] | None:
    """The converter of the option."""
    if reserved is None:
        return None
    strings = rc.Texts.of(reserved).refuse_surrogates(lambda row: "The option reserved")
    if "" in strings:
        raise rc.ConfigError("The option reserved cannot hold an empty string.")
    return tuple(dict.fromkeys(strings))


def between(reserved: Iterable[str] | None, blocks: Iterable[rc.Block]) -> Iterator[rc.Texts]:
    """What lies between the reserved strings in each column, to learn a vocabulary from."""
    finder = rc.TokenFinder(dict.fromkeys(reserved or (), 0))
    return (finder.between(rc.Texts.of(column)) for block in blocks for column in block.values())


@attrs.frozen
class ReservingEncoder(rc.Encoder):
    """An encoder with the field `reserved`, which encodes what lies between those strings."""

    @abc.abstractmethod
    def _encode(self, text: str) -> list[int]: ...

    @abc.abstractmethod
    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged: ...

    @abc.abstractmethod
    def _decode(self, ids: list[int]) -> str:
        """The text of ids that have been checked."""

    @abc.abstractmethod
    def _find(self, string: str) -> int | None:
        """The id of a string that may be reserved."""

    @property
    @abc.abstractmethod
    def _markers(self) -> Mapping[str, int]:
        """The special tokens that no text becomes unless they are reserved."""

    def encode(self, text: str) -> list[int]:
        return self._cut_out.encode(text, self._encode)

    def encode_batch(self, texts: Sequence[str]) -> rc.Ragged:
        return self._cut_out.encode_batch(rc.Texts.of(texts), self._encode_batch)

    def decode(self, ids: Sequence[int]) -> str:
        return self._decode(self.check_ids(ids))

    def decode_rows(self, rows: rc.Ragged) -> list[str]:
        self.check_ids([rows.values.min(initial=0), rows.values.max(initial=0)])
        return self._decode_rows(rows)

    def special_tokens(self) -> dict[str, int]:
        return {**self._markers, **self._reserved_ids}

    def markup(self) -> list[str]:
        return [token for token in self._markers if token not in self._reserved_ids]

    def reserved_ids(self) -> list[int]:
        return list(self._reserved_ids.values())

    def _decode_rows(self, rows: rc.Ragged) -> list[str]:
        return list(map(self._decode, rows.tolist()))

    @property
    def _listed(self) -> Sequence[str]:
        return self.reserved if isinstance(self.reserved, tuple) else ()

    @functools.cached_property
    def _reserved_ids(self) -> dict[str, int]:
        ids = {}
        for string in self._listed:
            if (number := self._find(string)) is None:
                raise rc.ConfigError(
                    f"The option reserved names {rc.quote(string)}, which the vocabulary has no id "
                    "for. Only a vocabulary that is being learned can add one, as the encoders "
                    "'bpe', 'sentencepiece', 'subword' and 'word' do when they are given no file."
                )
            ids[string] = number
        return ids

    @functools.cached_property
    def _cut_out(self) -> rc.TokenFinder:
        return rc.TokenFinder(self._reserved_ids)
