"""Clean lines as Tensor2Tensor does: single spaces, and UNK for each word not in the list."""

from collections.abc import Iterable

import numpy as np

import registry_core as rc

_UNKNOWN = "UNK"


class Cleaner:
    def __init__(self, known: Iterable[str]) -> None:
        self._lexicon = tuple(dict.fromkeys([_UNKNOWN, *known]))
        self._table = rc.SpanTable({word: number for number, word in enumerate(self._lexicon)})

    def clean(self, lines: rc.Texts) -> rc.NumberedWords:
        lines = rc.io.collapse_spaces(lines)
        words = rc.find_words(lines)
        numbers = self._table.find(lines, words, missing=0)
        unknown = np.flatnonzero(numbers == 0)
        starts, ends = words.starts[unknown], words.ends[unknown]
        # Unknown words are rare, so the stretches between them are few and long.
        kept = zip([0, *ends.tolist()], [*starts.tolist(), None], strict=True)
        old = memoryview(lines.buffer)
        buffer = _UNKNOWN.encode().join([old[start:stop] for start, stop in kept])
        # How far the start of each word, and then the end of the buffer, has moved.
        growth = rc.offsets_of(len(_UNKNOWN) - (ends - starts))
        moved = np.repeat(growth, np.diff(unknown, prepend=-1, append=len(numbers)))
        spans = rc.Spans(words.starts + moved[:-1], words.ends + moved[1:], words.offsets)
        offsets = lines.offsets + moved[words.offsets]
        return rc.NumberedWords(buffer, offsets, spans, numbers, self._lexicon)
