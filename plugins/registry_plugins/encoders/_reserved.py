"""The option `reserved`: strings that are always one id, wherever they stand in a text."""

import abc
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import attrs
import numpy as np

import registry_core as rc


class Reserved:
    """Cuts texts at the strings of `ids`, and has what lies between them encoded separately."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = ids
        # Where two start at one place, the longer wins.
        self._pattern = re.compile(f"({'|'.join(map(re.escape, sorted(ids, key=len)[::-1]))})")

    def encode(self, text: str, encode: Callable[[str], list[int]]) -> list[int]:
        if not self.ids:
            return encode(text)
        parts = self._pattern.split(text)
        ids = encode(parts[0])
        for string, after in zip(parts[1::2], parts[2::2], strict=True):
            ids += [self.ids[string], *encode(after)]
        return ids

    def encode_batch(self, texts: rc.Texts, encode: Callable[[rc.Texts], rc.Ragged]) -> rc.Ragged:
        if not self._may_be_in(texts):
            return encode(texts)
        rows = list(map(self._pattern.split, texts))
        parts = encode(rc.Texts.of([part for row in rows for part in row[::2]]))
        found = [self.ids[string] for row in rows for string in row[1::2]]
        firsts = rc.offsets_of([len(row) // 2 + 1 for row in rows])
        # A reserved string stands before each part that is not the first of its row.
        places = np.delete(parts.offsets, firsts)
        values = np.insert(parts.values.astype(np.int64), places, found)
        return rc.Ragged(values, parts.offsets[firsts] + firsts - np.arange(len(firsts)))

    def removed_from(self, texts: rc.Texts) -> rc.Texts:
        if not self._may_be_in(texts):
            return texts
        return rc.Texts.of([part for text in texts for part in self._pattern.split(text)[::2]])

    def _may_be_in(self, texts: rc.Texts) -> bool:
        return any(string.encode() in texts.buffer for string in self.ids)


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
    cut = Reserved(dict.fromkeys(reserved or (), 0))
    return (cut.removed_from(rc.Texts.of(column)) for block in blocks for column in block.values())


@attrs.frozen
class ReservingEncoder(rc.Encoder):
    """An encoder with the field `reserved`, which encodes what lies between those strings."""

    @abc.abstractmethod
    def _encode(self, text: str) -> list[int]: ...

    @abc.abstractmethod
    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged: ...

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

    def special_tokens(self) -> dict[str, int]:
        return {**self._markers, **self._reserved_ids}

    def markup(self) -> list[str]:
        return [token for token in self._markers if token not in self._reserved_ids]

    def reserved_ids(self) -> list[int]:
        return list(self._reserved_ids.values())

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
    def _cut_out(self) -> Reserved:
        return Reserved(self._reserved_ids)
