"""Find the characters of each token with array operations, where tokens spell a text's bytes."""

from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders.huggingface import cutting
from registry_plugins.encoders.huggingface.definition import Definition
from registry_plugins.encoders.huggingface.library import LibraryTokenizer

Offsets = tuple[rc.Ragged, rc.Ragged, rc.Ragged]
_Encode = Callable[[Sequence[str]], Offsets]
_Ints = npt.NDArray[np.int64]


def byte_lengths(definition: Definition, library: LibraryTokenizer, size: int) -> _Ints | None:
    """How many bytes of text each id stands for. None unless the tokenizer is byte-level."""
    if not cutting.spells_bytes(definition):
        return None
    vocabulary, lengths = library.get_vocab(), np.zeros(size, np.int64)
    lengths[list(vocabulary.values())] = list(map(len, vocabulary))
    for number, token in library.added_tokens.items():
        lengths[number] = len(token.content.encode())
    return lengths


def from_byte_lengths(texts: rc.Texts, ids: rc.Ragged, lengths: _Ints, other: _Encode) -> Offsets:
    """Rows whose tokens do not add up to their bytes, as after a normaliser, go to `other`."""
    sizes = lengths.take(ids.values)
    ends = rc.offsets_of(sizes)
    odd = np.flatnonzero(np.diff(ends[ids.offsets]) != texts.lengths)
    ends = ends[1:] + np.repeat(texts.offsets[:-1] - ends[ids.offsets[:-1]], ids.lengths)
    # A place in characters is that in bytes, less the continuation bytes before it.
    inner = np.flatnonzero(texts.array & 0xC0 == 0x80)
    firsts = np.repeat(texts.offsets[:-1] - inner.searchsorted(texts.offsets[:-1]), ids.lengths)
    starts = ends - sizes - inner.searchsorted(ends - sizes, "right") - firsts
    ends -= inner.searchsorted(ends) + firsts
    found = ids, rc.Ragged(starts, ids.offsets), rc.Ragged(ends, ids.offsets)
    return replacing(found, odd, other(texts.take(odd))) if len(odd) else found


def with_insertions(
    texts: Sequence[str], spans: Sequence[Sequence[tuple[int, int]]], extra: str, encode: _Encode
) -> Offsets:
    """Encode the texts with `extra` before each of their spans, and give places without it."""
    longer, moved = [], []
    for text, some in zip(texts, spans, strict=True):
        cuts = [start for start, _ in some]
        longer.append(extra.join(text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)))
        moved.append(np.array(cuts, np.int64) + len(extra) * np.arange(len(cuts)))

    def restored(places: rc.Ragged) -> rc.Ragged:
        rows = zip(places, moved, strict=True)
        values = np.concatenate([row - len(extra) * cuts.searchsorted(row) for row, cuts in rows])
        return rc.Ragged(values, places.offsets)

    ids, starts, ends = encode(longer)
    return ids, restored(starts), restored(ends)


def replacing(found: Offsets, rows: _Ints, others: Offsets) -> Offsets:
    ids, starts, ends = (a.replacing(rows, b) for a, b in zip(found, others, strict=True))
    return ids, starts, ends
