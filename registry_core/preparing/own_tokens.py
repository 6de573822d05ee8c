"""Give each labelled span a token of its own, where an encoder would join or drop it."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from registry_core.arrays import Ragged, Texts
from registry_core.kernels.token_finder import Tokens
from registry_core.kinds.encoder import Encoder
from registry_core.rows.tracks import Track


def with_own_tokens(
    encoder: Encoder, texts: Texts, tokens: Tokens, track: Track, spans: Sequence[Sequence[Any]]
) -> Tokens:
    """`tokens`, where the rows that have a span with no token of its own are encoded again."""
    marked = track.from_spans([[(*span[:2], 0) for span in row] for row in spans], *tokens[1:])
    found = np.diff(np.flatnonzero(marked.values == 0).searchsorted(marked.offsets))
    rows = np.flatnonzero(found < list(map(len, spans)))
    if not len(rows):
        return tokens
    again = [_in_pieces(encoder, texts[row], spans[row]) for row in rows.tolist()]
    ids, starts, ends = (
        old.replacing(rows, Ragged.from_rows(new))
        for old, new in zip(tokens, zip(*again, strict=True), strict=True)
    )
    return ids, starts, ends


def _in_pieces(encoder: Encoder, text: str, spans: Sequence[Any]) -> list[list[int]]:
    """Ids, starts and ends, with the text cut at each space between spans that share a token.

    A span that the encoder drops gets the unknown id.
    """
    bounds = np.array(sorted(span[:2] for span in spans))
    cuts = [0, len(text)]
    while True:
        ids, *edges = encoder.encode_offsets([text[a:b] for a, b in itertools.pairwise(cuts)])
        starts, ends = (each.values + np.repeat(cuts[:-1], ids.lengths) for each in edges)
        firsts = np.maximum.accumulate(ends).searchsorted(bounds[:, 0], "right")
        has_token = np.append(starts, len(text))[firsts] < bounds[:, 1]
        is_shared = has_token[:-1] & (firsts[:-1] == firsts[1:])
        more = {end for end in bounds[:-1, 1][is_shared].tolist() if text[end : end + 1].isspace()}
        if more <= set(cuts):
            break
        cuts = sorted({*cuts, *more})
    unk = encoder.specials.unk
    if unk is None or unk == encoder.specials.eos:
        return [ids.values.tolist(), starts.tolist(), ends.tolist()]
    lost = ~has_token & (bounds[:, 0] < bounds[:, 1])
    return [
        np.insert(ids.values, firsts[lost], unk).tolist(),
        np.insert(starts, firsts[lost], bounds[lost, 0]).tolist(),
        np.insert(ends, firsts[lost], bounds[lost, 1]).tolist(),
    ]
