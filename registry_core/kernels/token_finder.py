"""Find special tokens in texts, and encode what lies between them."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Ragged, Texts, offsets_of

Span = tuple[int, int]
Tokens = tuple[Ragged, Ragged, Ragged]  # Ids, and the characters at which each starts and ends.


class TokenFinder:
    """Finds the strings of `ids`, which are one id each. Of two at one place, the longer wins."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = ids
        """The id of each string."""

    def spans(self, text: str, plain: Sequence[Span] = ()) -> list[Span]:
        """The start and end of each token in `text`, but for those that touch a span of `plain`."""
        found = (match.span() for match in self._pattern.finditer(text))
        return [(a, b) for a, b in found if not any(a < end and start < b for start, end in plain)]

    def rows(self, texts: Texts) -> Ints:
        """The numbers of the texts that hold a token."""
        starts, ends = np.array(list(self._in_buffer(texts)), np.int64).reshape(-1, 2).T
        rows = texts.offsets.searchsorted(starts, "right") - 1
        return np.flatnonzero(np.bincount(rows[ends <= texts.offsets[rows + 1]]))

    def between(self, texts: Texts) -> Texts:
        """The parts of the texts that lie before, between and after the tokens."""
        if not any(self._in_buffer(texts)):
            return texts
        return Texts.of([part for text in texts for part in self._pattern.split(text)[::2]])

    def encode(self, text: str, encode: Callable[[str], list[int]]) -> list[int]:
        """The ids of `text`, where `encode` gives those of each part between the tokens."""
        if not self.ids:
            return encode(text)
        parts = self._pattern.split(text)
        ids = encode(parts[0])
        for token, after in zip(parts[1::2], parts[2::2], strict=True):
            ids += [self.ids[token], *encode(after)]
        return ids

    def encode_batch(self, texts: Texts, encode: Callable[[Texts], Ragged]) -> Ragged:
        """The same for many texts."""
        if not any(self._in_buffer(texts)):
            return encode(texts)
        rows = list(map(self._pattern.split, texts))
        parts = encode(Texts.of([part for row in rows for part in row[::2]]))
        found = [self.ids[token] for row in rows for token in row[1::2]]
        return _joined(parts, found, [len(row) // 2 for row in rows])

    def encode_offsets(
        self,
        texts: Sequence[str],
        plain: Sequence[Sequence[Span]],
        encode: Callable[[list[str]], Tokens],
    ) -> Tokens:
        """The same with offsets. A token that touches one of its text's spans `plain` is text."""
        parts, part_starts, found, counts = [], [], [], []
        for text, spans in zip(texts, map(self.spans, texts, plain), strict=True):
            cuts = [0, *itertools.chain(*spans), len(text)]
            parts += [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
            part_starts += cuts[::2]
            found += [(self.ids[text[start:end]], start, end) for start, end in spans]
            counts.append(len(spans))
        ids, starts, ends = encode(parts)
        shifts = np.repeat(np.array(part_starts, np.int64), ids.lengths)
        found_ids, found_starts, found_ends = np.array(found, np.int64).reshape(-1, 3).T
        return (
            _joined(ids, found_ids, counts),
            _joined(Ragged(starts.values + shifts, ids.offsets), found_starts, counts),
            _joined(Ragged(ends.values + shifts, ids.offsets), found_ends, counts),
        )

    def _in_buffer(self, texts: Texts) -> Iterator[Span]:
        """Matches in bytes, which may cross rows. A search for one byte clears most blocks."""
        for first, pattern in self._by_first_byte.items():
            if first in texts.buffer:
                yield from (match.span() for match in pattern.finditer(texts.buffer))

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(f"({_any_of(self.ids)})")

    @functools.cached_property
    def _by_first_byte(self) -> dict[int, re.Pattern[bytes]]:
        groups = itertools.groupby(sorted(filter(None, self.ids)), lambda token: token.encode()[0])
        return {first: re.compile(_any_of(tokens).encode()) for first, tokens in groups}


def _any_of(tokens: Iterable[str]) -> str:
    longest_first = sorted(filter(None, tokens), key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"


def _joined(parts: Ragged, tokens: npt.ArrayLike, counts: Sequence[int]) -> Ragged:
    """Rows of parts with a token between each two. `counts` has each row's number of tokens."""
    tokens_before = offsets_of(counts)
    first_parts = tokens_before + np.arange(len(tokens_before))
    values = np.insert(parts.values.astype(np.int64), np.delete(parts.offsets, first_parts), tokens)
    return Ragged(values, parts.offsets[first_parts] + tokens_before)
