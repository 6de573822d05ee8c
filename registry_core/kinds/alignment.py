"""Find the characters that each token stands for, by `encode` and `decode` alone.

The decoded tokens are matched against the text, without regard to case and accents. Where that
fails, as at an unknown token, the tokens are counted word by word and matched within each word.
Those that still do not match share the rest of their word. In most rows the tokens add up to the
text's bytes or letters, and their lengths give the same answer with array operations.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from registry_core.arrays import Flags, Ints, Ragged, Texts, offsets_of
from registry_core.kernels.token_finder import Span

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
        self,
        encode: Callable[[list[str]], Ragged],
        decode: Callable[[list[int]], str],
        byte_lengths: Ints | None = None,
    ) -> None:
        self._encode, self._decode, self._byte_lengths = encode, decode, byte_lengths
        self._folding = _CaseFolding()
        self._spellings: dict[tuple[int, ...], str] = {}

    def offsets(self, texts: Sequence[str], ids: Ragged) -> tuple[Ragged, Ragged]:
        """Where each token starts, and where it ends."""
        if len(self._spellings) > _MOST_SPELLINGS:
            self._spellings = {}
        if self._byte_lengths is None:
            starts, ends, is_done = self._by_letters(texts, ids)
        else:
            starts, ends, is_done = _by_bytes(Texts.of(texts), ids, self._byte_lengths)
        for row in np.flatnonzero(~is_done & (ids.lengths > 0)).tolist():
            here = slice(*ids.offsets[row : row + 2])
            starts[here], ends[here] = np.array(self._spans(texts[row], ids[row].tolist())).T
        return Ragged(starts, ids.offsets), Ragged(ends, ids.offsets)

    def _by_letters(self, texts: Sequence[str], ids: Ragged) -> tuple[Ints, Ints, Flags]:
        """Starts and ends, and the rows for which they hold: those spelt but for white space.

        Without it, preparing 300,000 tagged words for BERT takes 2.2 s and not 1.7.
        """
        text = _codes([each.translate(self._folding) for each in texts])
        places = np.flatnonzero(~np.strings.isspace(text.values.view("<U1")))
        letters = Ragged(text.values[places], places.searchsorted(text.offsets))
        distinct, numbers = np.unique(ids.values, return_inverse=True)
        pieces = _codes(list(map(self._plain_piece, distinct.tolist()))).take(numbers)
        firsts, is_done = _laid_out(pieces.lengths, ids, letters.offsets)
        rows = np.flatnonzero(is_done)
        spelt = Ragged(pieces.values, pieces.offsets[ids.offsets]).take(rows)
        is_done[rows[spelt.rows_where(spelt.values != letters.take(rows).values)]] = False
        # A token that is only a word's opening space takes the span of the next in its row.
        following = np.append(pieces.lengths[1:], 0)
        following[ids.offsets[1:] - 1] = 0
        sizes = np.where(pieces.lengths > 0, pieces.lengths, following)
        is_done[ids.rows_where(sizes == 0)] = False
        bounds = np.append(places, 0).take([firsts, firsts + sizes - 1], mode="clip")
        starts, lasts = bounds - np.repeat(text.offsets[:-1], ids.lengths)
        return starts, lasts + 1, is_done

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


def _by_bytes(texts: Texts, ids: Ragged, byte_lengths: Ints) -> tuple[Ints, Ints, Flags]:
    """Starts and ends, and the rows for which they hold: those that no normaliser has changed.

    Without it, preparing conversations for SmolLM2 takes 1.7 times as long.
    """
    sizes = byte_lengths.take(ids.values)
    firsts, is_done = _laid_out(sizes, ids, texts.offsets)
    begun = offsets_of(texts.array & 0xC0 != 0x80)  # How many characters start before each byte.
    row_starts = np.repeat(begun[texts.offsets[:-1]], ids.lengths)
    starts, ends = begun.take(firsts + 1, mode="clip"), begun.take(firsts + sizes, mode="clip")
    starts -= row_starts + 1
    ends -= row_starts
    return starts, ends, is_done


def _laid_out(sizes: Ints, ids: Ragged, offsets: Ints) -> tuple[Ints, Flags]:
    """Where tokens of these sizes start in the rows `offsets`, and which rows they fill exactly."""
    before = offsets_of(sizes)
    by_row = before[ids.offsets]
    starts = before[:-1] + np.repeat(offsets[:-1] - by_row[:-1], ids.lengths)
    return starts, np.diff(by_row) == np.diff(offsets)


def _codes(strings: list[str]) -> Ragged:
    data = "".join(strings).encode("utf-32-le", "surrogatepass")
    return Ragged(np.frombuffer(data, "<u4"), offsets_of(list(map(len, strings))))


def _find(piece: str, text: str, place: int, end: int) -> Span | None:
    """Where `piece` stands, if it is next in the text or next but for white space."""
    if not text.startswith(piece, place, end) and (spaces := _SPACES.match(text, place, end)):
        piece, place = piece.lstrip(), spaces.end()
    return (place, place + len(piece)) if piece and text.startswith(piece, place, end) else None
