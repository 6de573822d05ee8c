"""Notice text that spells a special token of the encoder, which is encoded as plain characters."""

import json
import re
from collections.abc import Iterable, Mapping

import numpy as np

from registry_core.arrays import Ints, Texts
from registry_core.errors import DataError, quote
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.store.shard_records import SplitRecord

MARKUP = "examples that spell a special token, which is kept as plain text"


class MarkupFinder:
    def __init__(self, encoder: Encoder) -> None:
        tokens = sorted({token.encode() for token in encoder.markup() if token})
        self._by_first_byte = {
            first: re.compile(b"|".join(re.escape(t) for t in tokens if t[:1] == first))
            for first in {token[:1] for token in tokens}
        }

    def rows(self, texts: Texts) -> Ints:
        """Those that hold a token. A search for one byte clears most blocks at no cost."""
        present = [each for first, each in self._by_first_byte.items() if first in texts.buffer]
        spans = [match.span() for pattern in present for match in pattern.finditer(texts.buffer)]
        starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
        rows = texts.offsets.searchsorted(starts, "right") - 1
        return np.unique(rows[ends <= texts.offsets[rows + 1]]) if spans else rows


def refuse_markup(
    problem: Problem, splits: Mapping[str, SplitRecord], encoders: Iterable[Encoder]
) -> None:
    """Refuse text of which a third or more has markup, unless the user has said what it is."""
    marked = {name: split.tallies.get(MARKUP, 0) for name, split in splits.items()}
    count, examples = sum(marked.values()), sum(split.examples for split in splits.values())
    tokens = {token for each in encoders if each.reserved is None for token in each.markup()}
    if not tokens or 3 * count < examples:
        return
    rows = problem.examples(max(marked, key=marked.__getitem__), num_samples=1000)
    text = "\n".join(str(cell) for row in rows for cell in row.values())
    spelt = (sorted(token for token in tokens if token in text) or sorted(tokens))[:8]
    raise DataError(
        f"{count:,} of the {examples:,} examples spell a special token of the encoder, such as "
        f"{' or '.join(map(quote, spelt))}, which would be encoded as plain characters. List those "
        "that are meant as tokens in the encoder's option `reserved`, as in "
        f"--set 'encoder.reserved={json.dumps(spelt)}', or set it to [] for none."
    )
