"""Find each source file's partner among the target files."""

import collections
import functools
import operator
import re
from collections.abc import Sequence

import registry_core as rc


def paired(
    sources: Sequence[list[rc.io.Source]], targets: Sequence[list[rc.io.Source]], split: str
) -> list[tuple[rc.io.Source, rc.io.Source]]:
    """Each side has the files of every entry of its option. Equally long lists keep their order."""
    if len(sources) == len(targets):
        entries = zip(sources, targets, strict=True)
        return [pair for entry in entries for pair in _by_name(*entry, split)]
    flat = [[file for entry in side for file in entry] for side in (sources, targets)]
    pairs = _by_name(flat[0], flat[1], split)
    places = {target: place for place, target in enumerate(flat[1])}
    return sorted(pairs, key=lambda pair: places[pair[1]]) if len(sources) == 1 else pairs


def _by_name(
    sources: list[rc.io.Source], targets: list[rc.io.Source], split: str
) -> list[tuple[rc.io.Source, rc.io.Source]]:
    if len(sources) != len(targets):
        raise rc.DataError(
            f"{split}_source and {split}_target have {len(sources)} and {len(targets)} files, "
            f"starting with {sources[0]} and {targets[0]}. Each file needs one partner."
        )
    keys, partners = _keys(sources), dict(zip(_keys(targets), targets, strict=True))
    uses = collections.Counter(keys)
    for key, source in zip(keys, sources, strict=True):
        if key not in partners or uses[key] > 1:
            raise rc.DataError(
                f"The names do not tell which file of {split}_target belongs with {source}. Give "
                "both options as lists of files, which are paired in their order."
            )
    return [(source, partners[key]) for key, source in zip(keys, sources, strict=True)]


def _keys(files: list[rc.io.Source]) -> list[tuple[str, ...]]:
    """What tells each file from the others of its side: "extra" for news.extra.de among *.de."""
    names = [re.findall(r"\d+|[^\W\d_]+", rc.io.plain_name(str(file)).casefold()) for file in files]
    shared = functools.reduce(operator.and_, map(collections.Counter, names))
    keys = []
    for words in names:
        for word in shared.elements():
            words.remove(word)
        keys.append(tuple(words))
    return keys
