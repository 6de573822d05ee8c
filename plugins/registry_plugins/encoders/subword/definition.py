"""Tensor2Tensor's subword scheme, one string at a time. The fast path must agree with this."""

import functools
import itertools
import re
from collections.abc import Container, Iterable, Sequence

import registry_core as rc

ESCAPE_CHARACTERS = frozenset("\\_u;0123456789")
END = "_"

# `\w` without the underscore is exactly Unicode's categories L and N, as is str.isalnum.
_RUN = re.compile(r"[^\W_]+|[\W_]+")
_ESCAPE = re.compile(r"\\(u|\\|[0-9]+;)")


def split(text: str) -> list[str]:
    """Runs of alphanumeric and of other characters, less the single spaces between two runs."""
    runs = _RUN.findall(text)
    return [run for place, run in enumerate(runs) if run != " " or place in (0, len(runs) - 1)]


def join(tokens: Iterable[str]) -> str:
    parts, after_word = [], False
    for token in tokens:
        is_word = token[0].isalnum()
        parts.append(" " + token if is_word and after_word else token)
        after_word = is_word
    return "".join(parts)


def escape(token: str, alphabet: frozenset[str]) -> str:
    if token.isalnum() and alphabet.issuperset(token):
        return token + END
    return "".join([_escape_character(character, alphabet) for character in token]) + END


def _escape_character(character: str, alphabet: Container[str]) -> str:
    if character == "\\":
        return "\\\\"
    if character == "_":
        return "\\u"
    return character if character in alphabet and character != "\n" else f"\\{ord(character)};"


def unescape(escaped: str) -> str:
    return _ESCAPE.sub(_unescape_match, escaped)


def _unescape_match(match: re.Match[str]) -> str:
    body = match.group(1)
    if not body.endswith(";"):
        return "_" if body == "u" else "\\"
    code = int(body[:-1].lstrip("0")[:8] or "0")
    return chr(code) if code <= 0x10FFFF else "\u3013"


class SubwordVocabulary:
    """A list of entries; an id is a place in it."""

    def __init__(self, entries: Sequence[str]) -> None:
        self.entries = entries
        self.alphabet = frozenset("".join(entries)) | ESCAPE_CHARACTERS

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return dict(zip(self.entries, itertools.count()))

    @functools.cached_property
    def _longest(self) -> dict[str, int]:
        """The length of the longest entry that starts with each character."""
        return {entry[:1]: len(entry) for entry in sorted(self.entries, key=len)}

    def encode(self, text: str) -> list[int]:
        return [number for token in split(text) for number in self.encode_token(token)]

    def encode_token(self, token: str) -> list[int]:
        """From the left, the longest entry that matches, and on from its end."""
        escaped, known = escape(token, self.alphabet), self._ids.get
        if (whole := known(escaped)) is not None:
            return [whole]
        ids: list[int] = []
        start, size = 0, len(escaped)
        while start < size:
            for end in range(min(size, start + self._longest.get(escaped[start], 0)), start, -1):
                if (number := known(escaped[start:end])) is not None:
                    break
            else:
                raise rc.DataError(
                    f"The vocabulary cannot spell {rc.quote(token)}: it has no entry for the "
                    f"single character {escaped[start]!r}. It is damaged, or of another kind."
                )
            ids.append(number)
            start = end
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        escaped = "".join([self.entries[number] for number in ids])
        parts = filter(None, escaped.split(END))
        return join(map(unescape, parts) if "\\" in escaped else parts)
