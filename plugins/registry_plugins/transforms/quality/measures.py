"""What the three sets of rules measure, each value after the option that limits it."""

import functools
import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.transforms._words import Numbers
from registry_plugins.transforms.quality.tokens import FLAG_BITS, HAS_LETTER, IS_REAL, Document

Measures = Iterator[tuple[str, float]]

_BASE = 0x1E3779B97F4A7C15
_ENDS_SENTENCE = re.compile(
    "FULL STOP|QUESTION MARK|EXCLAMATION MARK|INTERROBANG|DANDA|SECTION$|KHAN"
)


def repetition(document: Document) -> Measures:
    text = document.text
    for unit, pieces in {
        "paragraph": re.split(r"\n\n\n*", text.strip()),
        "line": re.split(r"\n\n*", text),
    }.items():
        count, characters = _duplicates(pieces)
        yield f"max_duplicate_{unit}s", count / len(pieces)
        yield f"max_duplicate_{unit}_chars", characters / len(text)
    runs, ends = document.hashes, rc.offsets_of(document.lengths)
    for size in range(2, min(10, len(runs)) + 1):
        runs = runs[:-1] * _BASE + document.hashes[size - 1 :]
        ordered = np.sort(runs)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if size <= 4:
            first, count = _commonest(runs, repeated)
            characters = ends[first + size] - ends[first] + size - 1
            yield f"max_top_{size}grams", characters * count / len(text)
        elif len(repeated):
            yield f"max_repeated_{size}grams", _repeated(runs, repeated, size, ends) / len(text)
        else:
            return  # No longer run comes twice either.


def gopher(document: Document) -> Measures:
    text, kinds, words = document.text, document.kinds, len(document.kinds)
    real = document.lengths[kinds & IS_REAL > 0]
    yield from (("min_words", len(real)), ("max_words", len(real)))
    mean = real.sum() / max(1, len(real))
    yield from (("min_word_length", mean), ("max_word_length", mean))
    yield "max_hash_signs", text.count("#") / words
    yield "max_ellipses", (text.count("...") + text.count("…")) / words
    lines = [line.strip() for line in text.splitlines()]
    yield "max_bullet_lines", sum(line.startswith(("•", "-")) for line in lines) / len(lines)
    yield "max_ellipsis_lines", sum(line.endswith(("...", "…")) for line in lines) / len(lines)
    yield "min_letter_words", np.count_nonzero(kinds & HAS_LETTER) / words
    yield "min_stop_words", (int(np.bitwise_or.reduce(kinds)) >> FLAG_BITS).bit_count()


def fineweb(document: Document, short_line: int) -> Measures:
    text, breaks = document.text, document.text.count("\n")
    # A file from Windows ends its lines in CR LF, and its sentences all the same.
    lines = [line.removesuffix("\r") for line in text.split("\n") if line.strip()]
    yield "min_sentence_lines", sum(_ends_sentence(line[-1]) for line in lines) / len(lines)
    yield "max_short_lines", sum(len(line) <= short_line for line in lines) / len(lines)
    yield "max_repeated_line_chars", _duplicates(lines)[1] / (len(text) - breaks)
    yield "max_line_breaks", breaks / len(document.kinds)


def _duplicates(pieces: list[str]) -> tuple[int, int]:
    """How many come after their first, and their characters."""
    distinct = set(pieces)
    return len(pieces) - len(distinct), sum(map(len, pieces)) - sum(map(len, distinct))


def _commonest(runs: Numbers, repeated: Numbers) -> tuple[int, int]:
    """The first place of any run that no other outnumbers, and its count."""
    if not len(repeated):
        return 0, 1
    counts = repeated.searchsorted(repeated, "right") - repeated.searchsorted(repeated) + 1
    most = counts.max()
    return int(_are_among(runs, repeated[counts == most]).argmax()), int(most)


def _repeated(runs: Numbers, repeated: Numbers, size: int, ends: Numbers) -> int:
    """The characters of the runs that were seen before, none of which may overlap the last."""
    places = np.flatnonzero(_are_among(runs, repeated))
    seen, counted, free = set(), [], 0
    for place, run in zip(places.tolist(), runs[places].tolist(), strict=True):
        if place >= free and run in seen:
            counted.append(place)
            free = place + size
        elif place >= free:
            seen.add(run)
    return int((ends[size:][counted] - ends[counted]).sum())


def _are_among(runs: Numbers, ordered: Numbers) -> npt.NDArray[np.bool_]:
    return np.asarray(ordered.take(ordered.searchsorted(runs), mode="clip") == runs)


@functools.cache
def _ends_sentence(character: str) -> bool:
    name = unicodedata.name(character, "")
    is_mark = unicodedata.category(character) == "Po" and "INVERTED" not in name
    return is_mark and _ENDS_SENTENCE.search(name) is not None
