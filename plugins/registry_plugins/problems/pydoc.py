"""The problem `pydoc`."""

import re
from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np

import registry_core as rc

_HELD_OUT = {0: "valid", 1: "test"}
_SHARES = 20


@attrs.frozen
class Pydoc(rc.Problem):
    """The language reference that ships with Python, so it needs no download.

    An example is one distinct paragraph of prose from `pydoc_data.topics`, on one line. A twentieth
    goes to valid and another to test. The text, and so the ids, depend on the Python version.
    """

    splits = ("train", "valid", "test")
    task = "language modelling"
    languages = ("en",)
    checked = "All of them, since they come with Python."
    citation = "Python Software Foundation. The Python Language Reference."
    license = "Python Software Foundation License Version 2"

    def files(self, split: str) -> list[Path]:
        from pydoc_data import topics

        return [Path(topics.__file__)]

    def read(self, split: str) -> Iterator[rc.Block]:
        paragraphs = _paragraphs()
        shares = (rc.stable_hash(np.arange(len(paragraphs))) % _SHARES).tolist()
        homes = [_HELD_OUT.get(share, "train") for share in shares]
        yield {
            "text": [text for text, home in zip(paragraphs, homes, strict=True) if home == split]
        }


def _paragraphs() -> list[str]:
    from pydoc_data.topics import topics

    blocks = (block for name in sorted(topics) for block in re.split(r"\n\s*\n", topics[name]))
    texts = (" ".join(block.split()) for block in blocks)
    # Topics overlap, and a repeated paragraph would leak from train into the held-out splits.
    return list(dict.fromkeys(text for text in texts if _is_prose(text)))


def _is_prose(text: str) -> bool:
    """Headings, tables, grammar rules and code are not."""
    is_markup = re.search(r"::=|>>>|[-=*~]{4}", text)
    return text.count(" ") >= 4 and text.endswith((".", ":", ")")) and not is_markup


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"pydoc": Pydoc}
