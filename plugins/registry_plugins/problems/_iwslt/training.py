"""Read the training files, whose sentences are mixed with lines of metadata."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

import registry_core as rc

# Not str.strip's own choice, which would take U+00A0 and U+3000 too.
_TRIMMED = " \t\r\n"
_TAG = re.compile(
    r"</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)[ />]"
)
_TALK_ID = re.compile(r'<talkid>\s*([^<\s]+)|<doc [^>]*docid="([^"]+)')


def read_training(
    source: rc.io.FileRange, target: rc.io.FileRange, talk_id: bool
) -> Iterator[rc.Block]:
    done, talk = 0, ""
    for source_lines, target_lines in rc.io.in_step(source, target):
        sources, source_metadata = _trimmed(source_lines)
        targets, target_metadata = _trimmed(target_lines)
        if source_metadata != target_metadata:
            row = min(set(source_metadata) ^ set(target_metadata))
            tagged, plain = (source, target) if row in source_metadata else (target, source)
            raise tagged.fault(
                done + row,
                f"this is metadata, but the same line of {plain.source} is a sentence, so the "
                "files are not aligned. Take both from one copy of the corpus.",
            )
        block = {"source": sources, "target": targets}
        if talk_id:
            block["talk_id"], metadata = [], set(source_metadata)
            for row, line in enumerate(sources):
                if row in metadata and (found := _TALK_ID.match(line)):
                    talk = found[1] or found[2]
                elif row not in metadata and not talk:
                    raise source.fault(done + row, "no talkid comes before this sentence.")
                block["talk_id"].append(talk)
        for column, row in itertools.product(block.values(), reversed(source_metadata)):
            del column[row]
        yield block
        done += len(source_lines)


def _trimmed(lines: rc.Texts) -> tuple[list[str], list[int]]:
    """The trimmed lines, and the numbers of those that are metadata."""
    rows = list(lines)
    # An empty line is given a neighbour's bytes, at worst for a needless look.
    data = np.append(lines.array, np.uint8(0))
    firsts, lasts = data[lines.offsets[:-1]], data[lines.offsets[1:] - 1]
    for row in np.flatnonzero((firsts <= 0x20) | (lasts <= 0x20)).tolist():
        rows[row] = rows[row].strip(_TRIMMED)
    candidates = np.flatnonzero((lasts == ord(">")) | (lasts <= 0x20)).tolist()
    return rows, [row for row in candidates if rows[row].endswith(">") and _TAG.match(rows[row])]
