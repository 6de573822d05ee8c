"""Clean lines as Tensor2Tensor does: single spaces, and UNK for each word not in the list."""

import numpy as np

import registry_core as rc

_UNKNOWN = b"UNK"


def clean(lines: rc.Texts, known: rc.SpanTable) -> rc.Texts:
    words = rc.find_words(lines)
    if not _single_spaced(lines, words):
        lines = rc.Texts.of([" ".join(line.split()) for line in lines])
        words = rc.find_words(lines)
    unknown = np.flatnonzero(known.find(lines, words) < 0)
    starts, ends = words.starts[unknown], words.ends[unknown]
    # Unknown words are rare, so the stretches between them are few and long.
    kept = zip([0, *ends.tolist()], [*starts.tolist(), None], strict=True)
    buffer = _UNKNOWN.join([lines.buffer[start:stop] for start, stop in kept])
    growth = rc.offsets_of(len(_UNKNOWN) - (ends - starts))
    return rc.Texts(buffer, lines.offsets + growth[unknown.searchsorted(words.offsets)])


def _single_spaced(lines: rc.Texts, words: rc.Spans) -> bool:
    """Whether all that is not a word is one plain space between two words of a line."""
    gaps = len(words.starts) - np.count_nonzero(np.diff(words.offsets))
    other_bytes = len(lines.buffer) - int(words.ends.sum() - words.starts.sum())
    return bool(other_bytes == gaps == np.count_nonzero(lines.array == 0x20))
