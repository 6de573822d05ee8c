"""Refuse a vocabulary file of another kind, which would be read without error into wrong ids."""

import itertools
import re
from pathlib import Path

import registry_core as rc

_LINES_EXAMINED = 20_000
_NUMBER = r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?"
_TOKENIZER = "Give the model's folder, or its name, to the encoder 'huggingface'"
_PIECES = "Give the .model file to the encoder 'sentencepiece'"
# What a file is if more than this share of its lines match, and what to do with it.
_OTHER_KINDS = [
    (r'^(\{\s*)?"[^"]+"\s*:\s*[\d"{\[]|^\["[^"]+",', 0.5, "JSON", _TOKENIZER),
    (r"^#version", 0, "a list of BPE merges", _TOKENIZER),
    (r"^▁", 0.1, "a list of SentencePiece pieces", _PIECES),
    (
        rf"(?:\s|\D[,;:|]){_NUMBER}$|^{_NUMBER}\s|^\d+[,;]\D",
        0.5,
        "a list with counts or other numbers",
        "Keep one word a line, without counts, and give that to the encoder 'word'",
    ),
]
_QUOTED = re.compile(r"'.*'|\".*\"")


def require_kind(path: Path, encoder: str) -> None:
    """`encoder` is 'word' or 'subword'."""
    if found := _other_kind(path, encoder):
        raise rc.DataError(f"{path} is no vocabulary for the encoder {encoder!r}, but {found}.")


def _other_kind(path: Path, encoder: str) -> str | None:
    if path.suffix.lower() == ".model" and path.is_file() and b"\0" in path.read_bytes():
        return f"a binary file. {_PIECES}"
    every = itertools.chain.from_iterable(rc.read_lines(path))
    lines = [
        *filter(None, (line.strip()[:1000] for line in itertools.islice(every, _LINES_EXAMINED)))
    ]
    if "[UNK]" in lines and any(re.match(r"##\w", line) for line in lines):
        return f"a WordPiece vocabulary, as BERT's vocab.txt is. {_TOKENIZER}"
    for pattern, share, kind, advice in _OTHER_KINDS:
        if len(found := [*filter(re.compile(pattern).search, lines)]) > share * len(lines):
            return f"{kind}, as in {rc.quote(found[-1])}. {advice}"
    quoted = [line for line in lines if _QUOTED.fullmatch(line)]
    if encoder == "word":
        is_subword = len(quoted) > len(lines) / 2 and any(line[-2] == "_" for line in quoted)
        return "a list of quoted pieces. Give it to the encoder 'subword'" if is_subword else None
    pieces = [line for line in lines[2:] if len(line) > 1]
    ends_tokens = (
        lines[:1] == quoted[:1] or sum(p.endswith("_") for p in pieces) >= len(pieces) / 10
    )
    if pieces and not (ends_tokens and all(re.match("['\"]?<.+>", line) for line in lines[:2])):
        return (
            "a list that does not start with <pad> and <EOS>, or has no pieces that end in _. "
            "If it has whole words, give it to the encoder 'word'"
        )
    return None
