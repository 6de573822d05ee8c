"""Read examples of several lines: paragraphs, whole files, or what lies between separators."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from registry_core.errors import ConfigError, DataError, quote
from registry_core.io import lines
from registry_core.io.formats.columns import PATH_ADVICE, Column, RawBlock
from registry_core.io.lines import FileRange
from registry_core.io.sources import Source


def read(
    file: FileRange, blocks: Iterator[bytes], columns: Sequence[Column], separator: str | None
) -> Iterator[RawBlock]:
    """The separator of paragraphs is "", and with None the file is one example."""
    source, names = file.source, [str(column.name) for column in columns[1:]]
    # In an archive, the folder is the one that the user knows.
    values = {"folder": Source(str(source)).parent.name, "file": source.name}
    for name in set(names) - set(values):
        raise ConfigError(f"{source} is read as plain text, with no {quote(name)}. {PATH_ADVICE}")
    trimmed, line = None if separator else "\n", 0
    is_ours = not file.start  # What precedes a range's first separator is an earlier range's.
    for texts in _split(file, blocks, separator):
        examples, numbers = [], []
        for text in texts:
            if is_ours and (rest := text.lstrip(trimmed)):
                examples.append(rest.rstrip(trimmed))
                # Its line is that of its first character, once it is trimmed.
                numbers.append(line + text.count("\n", 0, len(text) - len(rest)))
            line, is_ours = line + text.count("\n") + 1, True
        repeated = ([values[name]] * len(examples) for name in names)
        yield RawBlock([examples, *repeated], np.array(numbers, np.int64), file.place)


def _split(file: FileRange, blocks: Iterator[bytes], separator: str | None) -> Iterator[list[str]]:
    """The texts between separators, with LF before each line. The last may end past `stop`."""
    pattern = re.compile(rf"\n{re.escape((separator or '').strip())}[^\S\n]*(?=\n|\Z)")
    further = file._replace(start=file.stop, stop=None).blocks() if file.stop else ()
    held, size = [""], 0
    for data, is_past_stop in itertools.chain(
        zip(blocks, itertools.repeat(False)), zip(further, itertools.repeat(True))
    ):
        text = "\n" + data[:-1].decode()
        first, *others = [text] if separator is None else pattern.split(text)
        held.append(first)
        if (size := size + len(first)) > lines.MAX_LINE_BYTES:
            raise DataError(
                f"{file.source} has an example over the limit of {lines.MAX_LINE_BYTES >> 20} "
                f"MiB. Check the option `{'separator' if separator else 'unit'}`."
            )
        if others and is_past_stop:
            break
        if others:
            yield ["".join(held), *others[:-1]]
            held, size = others[-1:], len(others[-1])
    yield ["".join(held)]
