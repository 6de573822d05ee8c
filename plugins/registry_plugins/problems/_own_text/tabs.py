"""Read pairs from tab-separated lines. Quotes are text like any other."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import registry_core as rc
from registry_plugins.problems._aligned import Stretch
from registry_plugins.problems._own_text.blanks import is_blank


class Header(NamedTuple):
    width: int
    places: list[int]


def find_header(path: Path, names: Iterable[str], encoding: str) -> Header | None:
    """Where the columns `names` are, if the first line that is not blank holds them all."""
    lines = (line for block in rc.read_lines(path, encoding=encoding) for line in block)
    heads = [cell.strip().casefold() for cell in next(filter(str.strip, lines), "").split("\t")]
    wanted = [name.casefold() for name in names]
    return Header(len(heads), list(map(heads.index, wanted))) if {*wanted} <= {*heads} else None


def read_tabs(stretch: Stretch, names: Iterable[str], encoding: str) -> Iterator[list[rc.Texts]]:
    """The source's column and the target's. A blank line gives empty strings."""
    header = find_header(stretch.path, names, encoding)
    width, places = header or (2, [0, 1])
    header_ahead, done = bool(header) and not stretch.start, 0
    for lines in stretch.lines(encoding):
        blank = is_blank(lines)
        tabs = np.diff(np.flatnonzero(lines.array == 0x09).searchsorted(lines.offsets))
        if len(wrong := np.flatnonzero(~blank & (tabs != width - 1))):
            raise stretch.fault(done + int(wrong[0]), _miscounted(int(tabs[wrong[0]]), header))
        done += len(lines)
        rows = np.flatnonzero(~blank)
        if header_ahead and len(rows):
            rows, header_ahead = rows[1:], False
        cells = _cells(lines.take(rows))
        yield [cells[place::width] for place in places]
        if blank.any():
            yield [rc.Texts.of([""] * int(blank.sum()))] * len(places)


def _cells(lines: rc.Texts) -> rc.Texts:
    """Every cell of every line, in order."""
    tabs = np.flatnonzero(lines.array == 0x09)
    # Each bound moves down by the number of tabs before it, which are taken out.
    bounds = np.concatenate([lines.offsets, tabs])
    return rc.Texts(lines.buffer.replace(b"\t", b""), np.sort(bounds - tabs.searchsorted(bounds)))


def _miscounted(tabs: int, header: Header | None) -> str:
    found = f"the row has {tabs} tab{'s' * (tabs != 1)}"
    if header:
        return f"{found}, but the header has {header.width - 1}."
    return (
        f"{found}, not 1. A row is the source, a tab and the target. For more columns, start the "
        "file with a header and name two in the options `source_field` and `target_field`."
    )
