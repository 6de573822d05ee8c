"""Find the characters that each token stands for, by `encode` and `decode` alone.

The decoded tokens are matched against the text, without regard to case and accents. Where that
fails, as at an unknown token, the tokens are counted word by word and matched within each word.
Those that still do not match share the rest of their word.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from registry_core.arrays import Ragged

Span = tuple[int, int]

_MOST_TOKENS_A_CHARACTER = 12  # An escape such as \128512; may be spelt digit by digit.
_SPACES = re.compile(r"\s*")
_WORD = re.compile(r"\S+(?:\s+\Z)?")


class _Folding(dict[int, str]):
    """For `str.translate`: lower case with no accents, one character for each."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code).lower())
        self[code] = parts[0] if all(map(unicodedata.combining, parts[1:])) else chr(code)
        return self[code]


class Aligner:
    def __init__(
        self, encode: Callable[[list[str]], Ragged], decode: Callable[[list[int]], str]
    ) -> None:
        self._encode, self._decode, self._folding = encode, decode, _Folding()
        self._spelt = functools.cache(self._spell)

    def spans(self, text: str, ids: list[int]) -> list[Span]:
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

    def _spell(self, *ids: int) -> str:
        try:
            return self._decode(list(ids)).translate(self._folding)
        except ValueError:  # A strict decoder refuses a part of a character.
            return "\ufffd" * len(ids)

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


def _find(piece: str, text: str, place: int, end: int) -> Span | None:
    """Where `piece` stands, if it is next in the text or next but for white space."""
    if not text.startswith(piece, place, end) and (spaces := _SPACES.match(text, place, end)):
        piece, place = piece.lstrip(), spaces.end()
    return (place, place + len(piece)) if piece and text.startswith(piece, place, end) else None
