"""Find the characters that each token stands for, by `encode` and `decode` alone.

The decoded tokens are matched against the text, without regard to case and accents. Where that
fails, as at an unknown token, the tokens are counted word by word and matched within each word.
Those that still do not match share the rest of their word. Most rows are plain enough to be
matched all at once, with array operations.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from registry_core.arrays import Ints, Ragged, offsets_of

Span = tuple[int, int]

_MOST_TOKENS_A_CHARACTER = 12  # An escape such as \128512; may be spelt digit by digit.
_MOST_SPELLINGS = 2**18
_SPACES = re.compile(r"\s*")
_WORD = re.compile(r"\S+(?:\s+\Z)?")


class _CaseFolding(dict[int, str]):
    """For `str.translate`: lower case with no accents, one character for each."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code).lower())
        self[code] = parts[0] if all(map(unicodedata.combining, parts[1:])) else chr(code)
        return self[code]


class Aligner:
    def __init__(
        self, encode: Callable[[list[str]], Ragged], decode: Callable[[list[int]], str]
    ) -> None:
        self._encode, self._decode, self._folding = encode, decode, _CaseFolding()
        self._spellings: dict[tuple[int, ...], str] = {}

    def offsets(self, texts: list[str], ids: Ragged) -> tuple[Ragged, Ragged]:
        """Where each token starts, and where it ends."""
        if len(self._spellings) > _MOST_SPELLINGS:
            self._spellings = {}
        spans = np.zeros((len(ids.values), 2), np.int64)
        plain = self._match_plain(texts, ids, spans)
        for row in np.setdiff1d(np.flatnonzero(ids.lengths), plain).tolist():
            first, stop = ids.offsets[row : row + 2]
            spans[first:stop] = self._spans(texts[row], ids[row].tolist())
        return Ragged(spans[:, 0], ids.offsets), Ragged(spans[:, 1], ids.offsets)

    def _match_plain(self, texts: list[str], ids: Ragged, spans: Ints) -> Ints:
        """Fill `spans` for the rows whose tokens spell all but white space, and give those rows."""
        text = _codes([each.translate(self._folding) for each in texts])
        places = np.flatnonzero(~np.strings.isspace(text.values.view("<U1")))
        wanted = Ragged(text.values[places], places.searchsorted(text.offsets))
        distinct, numbers = np.unique(ids.values, return_inverse=True)
        by_token = _codes(list(map(self._plain_piece, distinct.tolist()))).take(numbers)
        spelt = Ragged(by_token.values, by_token.offsets[ids.offsets])
        rows = np.flatnonzero((spelt.lengths == wanted.lengths) & (ids.lengths > 0))
        rows = rows[by_token.lengths[ids.offsets[rows + 1] - 1] > 0]
        found = spelt.take(rows)
        rows = np.delete(rows, found.rows_where(found.values != wanted.take(rows).values))
        tokens = Ragged(np.arange(len(numbers)), ids.offsets).take(rows)
        # A token that is only a word's opening space takes the span of the next.
        filled = np.flatnonzero(by_token.lengths)
        spelling = filled[filled.searchsorted(tokens.values)]
        owners = np.repeat(rows, tokens.lengths)
        firsts = by_token.offsets[spelling] + (wanted.offsets - spelt.offsets)[owners]
        bounds = places[firsts], places[firsts + by_token.lengths[spelling] - 1] + 1
        spans[tokens.values] = np.column_stack(bounds) - text.offsets[owners, None]
        return rows

    def _plain_piece(self, number: int) -> str:
        """Its text, less any mark such as ##. If it is not plain, a space, which cannot match."""
        alone = self._spelt(number)
        if alone.split() == [alone]:
            return self._spelt(number, number).removeprefix(alone).lstrip() or " "
        is_opening = not alone and self._spelt(*self._word, number) != self._spelt(*self._word)
        return "" if is_opening else " "

    @functools.cached_property
    def _word(self) -> list[int]:
        return self._encode(["a"]).tolist()[0]

    def _spans(self, text: str, ids: list[int]) -> list[Span]:
        folded = text.translate(self._folding)
        spans = self._match(folded, 0, len(text), ids)
        if len(spans) == len(ids) and not (spans and text[spans[-1][1] :].strip()):
            return spans
        words = [word.span() for word in _WORD.finditer(text)] or [(0, len(text))]
        spans, done = [], 0
        for (start, end), stop in zip(words, self._counts(text, words, len(ids)), strict=True):
            matched = self._match(folded, done, end, ids[len(spans) : stop])
            rest = max(start, min(matched[-1][1], end - 1)) if matched else start
            spans += matched + [(rest, end)] * (stop - len(spans) - len(matched))
            done = end
        return spans

    def _spelt(self, *ids: int) -> str:
        if (text := self._spellings.get(ids)) is None:
            try:
                text = self._decode(list(ids)).translate(self._folding)
            except ValueError:  # A strict decoder refuses a part of a character.
                text = "\ufffd" * len(ids)
            self._spellings[ids] = text
        return text

    def _match(self, text: str, place: int, end: int, ids: list[int]) -> list[Span]:
        """The spans of as many of `ids` as spell the text from `place` on."""
        spans: list[Span] = []
        first = 0
        for stop in range(1, len(ids) + 1):
            piece = self._spelt(*ids[first:stop])
            span = _find(piece, text, place, end)
            if span is None and first:
                # A token such as ##ing is spelt as text only after another.
                before, both = self._spelt(ids[first - 1]), self._spelt(*ids[first - 1 : stop])
                if both == before:  # It only marks the end of a word.
                    span = spans[-1]
                elif piece:
                    span = _find(both.removeprefix(before), text, place, end)
            if span:
                spans += [span] * (stop - first)
                first, place = stop, span[1]
            elif stop - first == _MOST_TOKENS_A_CHARACTER:
                break
        return spans

    def _counts(self, text: str, words: Sequence[Span], total: int) -> list[int]:
        """How many tokens the text has up to the end of each word."""
        alone = self._encode([text[start:end] for start, end in words[:-1]]).lengths
        pairs = [text[start:end] for (start, _), (_, end) in itertools.pairwise(words)]
        added = self._encode([text[: words[0][1]], *pairs]).lengths - np.append(0, alone)
        counts = np.cumsum(added)
        if counts[-1] != total:  # A word's tokens depend on more than the word before.
            counts = np.array([len(self._encode([text[:end]]).values) for _, end in words])
        rising: list[int] = np.maximum.accumulate(counts.clip(0, total)).tolist()
        return [*rising[:-1], total]


def encode_around(
    texts: Sequence[str],
    found: Sequence[Sequence[Span]],
    ids: Mapping[str, int],
    encode: Callable[[list[str]], tuple[Ragged, Ragged, Ragged]],
) -> tuple[Ragged, Ragged, Ragged]:
    """Ids and offsets, where the spans `found` are tokens of `ids` and `encode` does the rest."""
    between: list[str] = []
    firsts, tokens = [], []
    for text, spans in zip(texts, found, strict=True):
        cuts = [0, *itertools.chain(*spans), len(text)]
        tokens += [(len(between) + n, ids[text[a:b]], a, b) for n, (a, b) in enumerate(spans, 1)]
        between += [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
        firsts += cuts[::2]
    next_piece, *inserted = np.array(tokens, np.int64).reshape(-1, 4).T
    numbers, starts, ends = encode(between)
    shifts = np.repeat(np.array(firsts, np.int64), numbers.lengths)
    columns = numbers.values.astype(np.int64), starts.values + shifts, ends.values + shifts
    tokens_before = offsets_of(list(map(len, found)))
    offsets = numbers.offsets[tokens_before + np.arange(len(texts) + 1)] + tokens_before
    numbers, starts, ends = (
        Ragged(np.insert(column, numbers.offsets[next_piece], more), offsets)
        for column, more in zip(columns, inserted, strict=True)
    )
    return numbers, starts, ends


def _codes(strings: list[str]) -> Ragged:
    data = "".join(strings).encode("utf-32-le", "surrogatepass")
    return Ragged(np.frombuffer(data, "<u4"), offsets_of(list(map(len, strings))))


def _find(piece: str, text: str, place: int, end: int) -> Span | None:
    """Where `piece` stands, if it is next in the text or next but for white space."""
    if not text.startswith(piece, place, end) and (spaces := _SPACES.match(text, place, end)):
        piece, place = piece.lstrip(), spaces.end()
    return (place, place + len(piece)) if piece and text.startswith(piece, place, end) else None
