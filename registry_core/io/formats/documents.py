"""Read examples of several lines: paragraphs, whole files, or what lies between separators."""

import itertools
import operator
import re
from collections.abc import Iterator

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.errors import DataError
from registry_core.io import lines
from registry_core.io.formats.columns import RawBlock
from registry_core.io.lines import FileRange

_LINE_ENDS = itertools.repeat("\n")


def read(
    file: FileRange, blocks: Iterator[bytes], unit: str, separator: str | None
) -> Iterator[RawBlock]:
    """A range gives the examples that follow the separators in it, so it reads on past its end."""
    # Each line is taken with the line end before it, so that a separator starts with a literal.
    mark = re.escape(separator.strip()) if separator else ""
    pattern = re.compile(rf"\n{mark}[^\S\n]*(?=\n|\Z)")
    trimmed = None if separator else "\n"
    further = file._replace(start=file.stop, stop=None).blocks() if file.stop else ()
    held: list[str] = []
    # The lines before what is held, its size, and whether it ends an earlier range's example.
    done, size, is_earlier = 0, 0, bool(file.start)
    for data, is_past_end in itertools.chain(
        zip(blocks, itertools.repeat(False)), zip(further, itertools.repeat(True))
    ):
        if is_past_end and is_earlier:
            return
        text = "\n" + data[:-1].decode()
        first, *others = [text] if unit == "file" else pattern.split(text, maxsplit=is_past_end)
        held.append(first)
        if (size := size + len(first)) > lines.MAX_LINE_BYTES:
            raise DataError(
                f"{file.source} has an example over the limit of {lines.MAX_LINE_BYTES >> 20} "
                f"MiB. Check the option `{'separator' if separator else 'unit'}`."
            )
        if others:
            whole = ["".join(held), *others[:-1]]
            # Each is followed by the line of its separator.
            starts = done + offsets_of(_counted(map(str.count, whole, _LINE_ENDS)) + 1)
            yield _block(file, whole[is_earlier:], starts[is_earlier:-1], trimmed)
            held, done, size, is_earlier = others[-1:], int(starts[-1]), len(others[-1]), False
            if is_past_end:
                return
    if not is_earlier:
        yield _block(file, ["".join(held)], np.array([done]), trimmed)


def _block(file: FileRange, texts: list[str], starts: Ints, trimmed: str | None) -> RawBlock:
    """An example's line is that of its first character, once it is trimmed."""
    rests = [text.lstrip(trimmed) for text in texts]
    margins = map(operator.sub, map(len, texts), map(len, rests))
    numbers = starts + _counted(map(str.count, texts, _LINE_ENDS, itertools.repeat(0), margins))
    examples = [rest.rstrip(trimmed) for rest in rests if rest]
    return RawBlock([examples], numbers[_counted(map(len, rests)) > 0], file.place)


def _counted(counts: Iterator[int]) -> Ints:
    return np.fromiter(counts, np.int64)
