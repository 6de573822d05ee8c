"""Check text before it goes to a tokenizer library."""

import itertools
from collections.abc import Sequence

import registry_core as rc


def utf8_rows(texts: Sequence[str]) -> list[bytes]:
    """Each text as UTF-8. Libraries would replace or trip over a text that has no such form."""
    texts = rc.Texts.of(texts)
    buffer = texts.buffer
    rows = [buffer[a:b] for a, b in itertools.pairwise(texts.offsets.tolist())]
    if b"\xed" in buffer:  # The first byte of every surrogate.
        for number, row in enumerate(rows):
            try:
                row.decode()
            except UnicodeDecodeError as error:
                raise rc.DataError(
                    f"The text {texts[number][:80]!r} holds half a surrogate pair, which is not "
                    "a character. Remove it from the text."
                ) from error
    return rows
