"""The transform `quality`."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.transforms._fields import OnFields
from registry_plugins.transforms.quality import measures
from registry_plugins.transforms.quality.tokens import Document

_Rules = Literal["repetition", "gopher", "fineweb"]


@attrs.frozen(kw_only=True)
class Quality(OnFields):
    """Drops English documents that break Gopher's or FineWeb's rules. It is not for sentences.

    `rules` are any of repetition, gopher and fineweb, which apply in that order to every field or
    to `fields`. Each other option is a limit, and a row on a limit is kept. The summary counts each
    dropped row under the first limit that it breaks. Words include punctuation marks.

    repetition: the share of paragraphs and of lines that are duplicates, by number and by
    characters; the share of characters in the commonest run of 2 to 4 words, and in repeated runs
    of 5 to 10.

    gopher: the number and mean length of words other than marks; # signs and ellipses for each
    word; the shares of lines that open with a bullet or end in an ellipsis, and of words with a
    letter; how many of eight common English words there are.

    fineweb: the shares of lines that end a sentence, of lines with up to `short_line` characters,
    and of characters in repeated lines; line breaks for each word.
    """

    rules: tuple[_Rules, ...] = attrs.field(
        default=("repetition", "gopher", "fineweb"), validator=attrs.validators.min_len(1)
    )

    max_duplicate_paragraphs: float = 0.3
    max_duplicate_paragraph_chars: float = 0.2
    max_duplicate_lines: float = 0.3
    max_duplicate_line_chars: float = 0.2
    max_top_2grams: float = 0.2
    max_top_3grams: float = 0.18
    max_top_4grams: float = 0.16
    max_repeated_5grams: float = 0.15
    max_repeated_6grams: float = 0.14
    max_repeated_7grams: float = 0.13
    max_repeated_8grams: float = 0.12
    max_repeated_9grams: float = 0.11
    max_repeated_10grams: float = 0.1

    min_words: int = 50
    max_words: int = 100_000
    min_word_length: float = 3.0
    max_word_length: float = 10.0
    max_hash_signs: float = 0.1
    max_ellipses: float = 0.1
    max_bullet_lines: float = 0.9
    max_ellipsis_lines: float = 0.3
    min_letter_words: float = 0.8
    min_stop_words: int = 2

    min_sentence_lines: float = 0.12
    max_short_lines: float = 0.67
    short_line: int = 30
    max_repeated_line_chars: float = 0.01
    max_line_breaks: float = 0.3

    drops_rows = True
    advice = "Its rules are for English documents. For other text, change that option or `rules`."

    def __attrs_post_init__(self) -> None:
        for option, limit in attrs.asdict(self).items():
            if isinstance(limit, int | float) and not 0 <= limit <= math.inf:
                raise rc.ConfigError(f"{option} must be at least 0, not {limit}.")

    def flag(self, block: rc.Block, finding: None, first_row: int) -> dict[str, Any]:
        rows = zip(*self.texts(block), strict=True)
        broken = [next((r for text in row for r in self.broken_by(text)), "") for row in rows]
        return {rule: np.array(broken) == rule for rule in sorted(set(broken)) if rule}

    def broken_by(self, text: str) -> Iterator[str]:
        """The options whose limits `text` breaks, in order. Each is measured when it is reached."""
        if not text or text.isspace():
            yield "empty"
            return
        document = Document(text)
        sets = {
            "repetition": measures.repetition(document),
            "gopher": measures.gopher(document),
            "fineweb": measures.fineweb(document, self.short_line),
        }
        for option, value in (each for name in sets if name in self.rules for each in sets[name]):
            limit = getattr(self, option)
            if value < limit if option.startswith("min_") else value > limit:
                yield option


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"quality": Quality}
