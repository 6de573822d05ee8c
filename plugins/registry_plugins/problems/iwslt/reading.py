"""Read pairs from training files, which hold metadata too, and from the segments of XML."""

import itertools
import re
from collections.abc import Iterator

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
    for sides in rc.io.in_step(source, target):
        sources, targets = ([line.strip(_TRIMMED) for line in lines] for lines in sides)
        is_sentence, in_target = (
            [line[-1:] != ">" or not _TAG.match(line) for line in lines]
            for lines in (sources, targets)
        )
        if is_sentence != in_target:
            row = next(row for row, each in enumerate(in_target) if each != is_sentence[row])
            tagged, plain = (target, source) if is_sentence[row] else (source, target)
            raise tagged.fault(
                done + row,
                f"this is metadata, but the same line of {plain.source} is a sentence, so the "
                "files are not aligned. Take both from one copy of the corpus.",
            )
        block = {"source": sources, "target": targets}
        if talk_id:
            block["talk_id"] = []
            for row, line in enumerate(sources):
                if not is_sentence[row] and (found := _TALK_ID.match(line)):
                    talk = found[1] or found[2]
                elif is_sentence[row] and not talk:
                    raise source.fault(done + row, "no talkid comes before this sentence.")
                block["talk_id"].append(talk)
        yield {name: list(itertools.compress(rows, is_sentence)) for name, rows in block.items()}
        done += len(sources)


def read_segments(
    one_side: rc.io.FileRange, other_side: rc.io.FileRange, talk_id: bool
) -> Iterator[rc.Block]:
    source, target = one_side.source, other_side.source
    sources, targets = rc.io.read_segments(source), rc.io.read_segments(target)
    for one, other in itertools.zip_longest(sources, targets):
        if not one or not other or one.key != other.key:
            raise rc.DataError(
                f"The files are not aligned: {_place(source, one)} where {_place(target, other)}. "
                "Take both from one copy of the corpus."
            )
    block = {"source": [each.text for each in sources], "target": [each.text for each in targets]}
    yield block | {"talk_id": [each.key[0] for each in sources]} if talk_id else block


def _place(file: rc.io.Source, segment: rc.io.Segment | None) -> str:
    if not segment:
        return f"{file} has run out"
    talk, number = map(rc.quote, segment.key)
    return f"{file}, line {segment.line}, has segment {number} of talk {talk}"
