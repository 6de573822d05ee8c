"""Refuse a vocabulary file of another kind, which would be read without error into wrong ids."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path

import registry_core as rc

# From a file's first lines, those that show it to be of some kind. If it is not, there are none.
_Test = Callable[[list[str]], list[str]]

_LINES_EXAMINED = 20_000
_NUMBER = r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?"
_QUOTED = r"""^(['"]).*\1$"""
_TOKENIZER = "Give the model's folder, or its name, to the encoder 'huggingface'"
_PIECES = "Give the .model file to the encoder 'sentencepiece'"


def _matching(pattern: str, share: float = 0) -> _Test:
    """The lines that match `pattern`, if they are more than `share` of all."""

    def test(lines: list[str]) -> list[str]:
        found = list(filter(re.compile(pattern).search, lines))
        return found if len(found) > share * len(lines) else []

    return test


def _word_pieces(lines: list[str]) -> list[str]:
    return _matching(r"^##\w")(lines) if "[UNK]" in lines else []


def _quoted_pieces(lines: list[str]) -> list[str]:
    return [line for line in _matching(_QUOTED, 0.5)(lines) if line[-2] == "_"]


def _not_subwords(lines: list[str]) -> list[str]:
    pieces = [line for line in lines[2:] if len(line) > 1]
    is_quoted = _matching(_QUOTED)(lines[:1])
    ends_tokens = is_quoted or sum(piece.endswith("_") for piece in pieces) >= len(pieces) / 10
    opens_with_specials = all(re.match("['\"]?<.+>", line) for line in lines[:2])
    return [] if ends_tokens and opens_with_specials else pieces


# Each kind's test and name, what to do with such a file, and the one encoder that takes it, if any.
_KINDS: list[tuple[_Test, str, str, str | None]] = [
    (_word_pieces, "a WordPiece vocabulary, such as BERT's vocab.txt", _TOKENIZER, None),
    (_matching(r'^(\{\s*)?"[^"]+"\s*:\s*[\d"{\[]|^\["[^"]+",', 0.5), "JSON", _TOKENIZER, None),
    (_matching(r"^#version"), "a list of BPE merges", _TOKENIZER, None),
    (_matching(r"^▁", 0.1), "a list of SentencePiece pieces", _PIECES, None),
    (
        _matching(rf"(?:\s|\D[,;:|]){_NUMBER}$|^{_NUMBER}\s|^\d+[,;]\D", 0.5),
        "a list with counts or other numbers",
        "Keep one word a line, without counts, and give that to the encoder 'word'",
        None,
    ),
    (_quoted_pieces, "a list of quoted pieces", "Give it to the encoder 'subword'", "subword"),
    (
        _not_subwords,
        "a list that does not start with <pad> and <EOS>, or has no pieces that end in _",
        "If it has whole words, give it to the encoder 'word'",
        "word",
    ),
]


def require_kind(path: Path, encoder: str) -> None:
    """`encoder` is 'word' or 'subword'."""
    refusal = f"{path} is no vocabulary for the encoder {encoder!r}, but"
    if path.suffix.lower() == ".model" and path.is_file() and b"\0" in path.read_bytes():
        raise rc.DataError(f"{refusal} a binary file. {_PIECES}.")
    first = itertools.islice(itertools.chain.from_iterable(rc.read_lines(path)), _LINES_EXAMINED)
    lines = [line.strip()[:1000] for line in first if line.strip()]
    for test, kind, advice, taken_by in _KINDS:
        if encoder != taken_by and (found := test(lines)):
            raise rc.DataError(f"{refusal} {kind}, as in {rc.quote(found[-1])}. {advice}.")
