"""Read two files side by side, where line n of one belongs with line n of the other."""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Texts
from registry_core.errors import DataError
from registry_core.io.lines import line_ranges
from registry_core.io.opening import open_file
from registry_core.io.ranges import FileRange

_SCAN_BYTES = 2**18


class Cuts(NamedTuple):
    pairs: list[tuple[FileRange, FileRange]]
    uneven: bool  # Whether the files were seen to differ in their number of lines.


def cut_in_step(source: FileRange, target: FileRange, size: int) -> Cuts:
    """Cut both files at the same lines, into pairs of ranges of about `size` bytes.

    Remote files stay whole, since to count their lines would fetch them twice.
    """
    if not (_can_be_cut(source) and _can_be_cut(target)):
        return Cuts([(source, target)], uneven=False)
    source_size, target_size = source.source.size or 0, target.source.size or 0
    stride = size * source_size // (source_size + target_size)
    step = min(1 + stride // 8, _SCAN_BYTES)
    # For each cut, the number of lines before it and its place in the source.
    cuts, source_starts, source_lines = [0], [0], 0
    for place, ends in _line_ends(source, step):
        if place - source_starts[-1] >= stride and ends.any():
            cuts.append(source_lines + 1)
            source_starts.append(place + int(ends.argmax()) + 1)
        source_lines += int(np.count_nonzero(ends))
    target_starts, target_lines = [0], 0
    for place, ends in _line_ends(target, _SCAN_BYTES):
        before, target_lines = target_lines, target_lines + int(np.count_nonzero(ends))
        if here := cuts[len(target_starts) : bisect.bisect(cuts, target_lines)]:
            places = np.flatnonzero(ends)[np.array(here) - before - 1]
            target_starts += (place + places + 1).tolist()
    # No cut comes after a last line, so whatever one file has over the other is in the last pair.
    count = bisect.bisect_left(cuts, min(source_lines, target_lines))
    sides = _ranges(source, source_starts[:count]), _ranges(target, target_starts[:count])
    return Cuts(list(zip(*sides, strict=True)), uneven=source_lines != target_lines)


def _can_be_cut(file: FileRange) -> bool:
    half = max(1, (file.source.size or 0) // 2)
    is_local = file.source.resolved().path is not None
    return is_local and len(line_ranges(file.source, half, encoding=file.encoding)) > 1


def _line_ends(file: FileRange, step: int) -> Iterator[tuple[int, npt.NDArray[np.bool_]]]:
    """Each chunk's place in the file and which of its bytes end a line, the last line too."""
    place, last = 0, b"\n"
    with open_file(file.source, as_is=file.as_is) as stream:
        while chunk := stream.read(step):
            yield place, np.frombuffer(chunk, np.uint8) == 0x0A
            place, last = place + len(chunk), chunk[-1:]
    yield place, np.array([last != b"\n"])


def _ranges(file: FileRange, starts: list[int]) -> list[FileRange]:
    ends = zip(starts, [*starts[1:], None], strict=True)
    return [file._replace(start=start, stop=stop) for start, stop in ends]


def in_step(
    source: FileRange, target: FileRange, *, blank_tail: bool = False
) -> Iterator[tuple[Texts, Texts]]:
    """Blocks of equally many lines. With `blank_tail`, either may go on with blank lines."""
    return paired_lines(source, target, source.lines(), target.lines(), blank_tail)


def paired_lines(
    source: FileRange,
    target: FileRange,
    sources: Iterator[Texts],
    targets: Iterator[Texts],
    blank_tail: bool,
) -> Iterator[tuple[Texts, Texts]]:
    left, right, paired = next(sources, None), next(targets, None), 0
    while left and right:
        rows = min(len(left), len(right))
        (left_head, left), (right_head, right) = _parted(left, rows), _parted(right, rows)
        yield left_head, right_head
        paired += rows
        left, right = left or next(sources, None), right or next(targets, None)
    if not (surplus := left or right):
        return
    extra, harmless = 0, blank_tail
    for lines in itertools.chain([surplus], sources, targets):
        extra += len(lines)
        harmless = harmless and not lines.buffer.decode().strip()
    if not harmless:
        shorter = source.line_number(paired) - 1
        counts = (shorter + extra, shorter) if left else (shorter, shorter + extra)
        raise DataError(
            f"{source.source} and {target.source} have {counts[0]} and {counts[1]} lines, so line "
            f"{shorter + 1} has no partner. Line n of one must belong with line n of the other."
        )


def _parted(lines: Texts, rows: int) -> tuple[Texts, Texts]:
    """The first `rows` lines and the rest, at less cost than two slices."""
    end = lines.offsets[rows]
    head = Texts(lines.buffer[:end], lines.offsets[: rows + 1])
    return head, Texts(lines.buffer[end:], lines.offsets[rows:] - end)
