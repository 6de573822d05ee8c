"""Refuse text that often spells a special token of the encoder without `reserved`."""

import json
from collections.abc import Iterable, Mapping

from registry_core.errors import DataError, quote
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.store.shard_records import SplitRecord

MARKUP = "examples that spell a special token, which is kept as plain text"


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
