"""Cut a document into the words that the rules count. Punctuation marks are words too.

The rules' limits were set for spaCy's English tokens, so the pattern cuts where it usually does.
"""

import re
import string
import struct
import unicodedata
import zlib

import numpy as np

IS_REAL, HAS_LETTER, FLAG_BITS = 1, 2, 2  # After these bits, each stop word has its own.

_STOP_WORDS = ("the", "be", "to", "of", "and", "that", "have", "with")
_STOP_BITS = {word: 1 << (FLAG_BITS + number) for number, word in enumerate(_STOP_WORDS)}
_MOST_KNOWN, _LONGEST_KNOWN = 2**18, 64
_PIECE = re.compile(r"(?s).{1,1000000}\S*")  # So that a huge text is not split all at once.
_TOKEN = re.compile(
    r"""
    (?:https?://|www\.) \S{0,2000} [\w/]
    | \.{2,} | -{2,} | …+
    | (?:[A-Za-z]\.){2,} | [A-Z]\.(?!\w)
    | (?:Mrs?|Ms|Dr|Prof|St|Jr|Mt|Inc|Ltd|Corp|Co|vs|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\.
    | [A-Za-z]{1,6} (?=n['’]t\b) | n['’]t\b | (?<=\w)['’](?:[sSdm]|re|ve|ll)\b
    | \d{1,9} (?=(?:[kcm]?m|k?g|ft|[KMGT]B?|[ap]m)\b) | and/or
    | (?:^[-@])? \w+ (?:
        (?: [&@+] | \.(?![A-Z]) | (?<=\d)[,:/](?=\d) | (?<!\d)-(?=\d)
            | ['’](?!(?:[sSdm]|re|ve|ll)\b) ) \w+
    )* (?:-$)?
    | \S
    """,
    re.VERBOSE,
)


class Document:
    def __init__(self, text: str) -> None:
        self.text = text
        pieces = (b"".join(map(_tokens.__getitem__, p.split())) for p in _PIECE.findall(text))
        records = np.frombuffer(b"".join(pieces), "<u4").reshape(-1, 3)
        self.hashes, self.lengths, self.kinds = records.T.astype(np.int64)


class _Tokens(dict[str, bytes]):
    """For what stands between white space, the hash, length and kind of each of its words."""

    def __missing__(self, chunk: str) -> bytes:
        records = b"".join(map(_record, [chunk] if chunk.isalpha() else _TOKEN.findall(chunk)))
        if len(self) >= _MOST_KNOWN:
            self.clear()
        return self.setdefault(chunk, records) if len(chunk) <= _LONGEST_KNOWN else records


_tokens = _Tokens()


def _record(word: str) -> bytes:
    if any(map(str.isalpha, word)):
        kind = IS_REAL | HAS_LETTER | _STOP_BITS.get(word, 0)
    else:
        kind = 0 if all(map(_is_mark, word)) else IS_REAL
    return struct.pack("<3I", zlib.crc32(word.encode(errors="surrogatepass")), len(word), kind)


def _is_mark(character: str) -> bool:
    category = unicodedata.category(character)
    return character in string.punctuation or category[0] == "P" or category == "Cc"
