"""Read two files side by side, where line n of one belongs with line n of the other."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from registry_core.arrays import Texts
from registry_core.errors import DataError
from registry_core.io.lines import FileRange, can_be_cut
from registry_core.io.sources import open_file

_SCAN_BYTES = 2**18


class Cuts(NamedTuple):
    pairs: list[tuple[FileRange, FileRange]]
    uneven: bool  # Whether the files were seen to differ in their number of lines.


def cut_in_step(source: FileRange, target: FileRange, size: int) -> Cuts:
    """Cut both files at the same lines, into pairs of ranges of about `size` bytes.

    Remote files stay whole, since to count their lines would fetch them twice.
    """
    sides = [(side.source.resolved(), side.encoding or "utf-8") for side in (source, target)]
    if not all(file.path and can_be_cut(file, encoding) for file, encoding in sides):
        return Cuts([(source, target)], uneven=False)
    starts = [(0, 0)]
    with (
        open_file(source.source, as_is=True) as left,
        open_file(target.source, as_is=True) as right,
    ):
        while lines := left.readlines(min(1 + size // 16, _SCAN_BYTES)):
            if len(list(itertools.islice(right, len(lines)))) < len(lines):
                break
            place = left.tell(), right.tell()
            # No cut comes after a last line, so any surplus lines are in the last pair.
            is_inside = place[0] != source.source.size and place[1] != target.source.size
            if sum(place) - sum(starts[-1]) >= size and is_inside:
                starts.append(place)
        uneven = bool(lines or right.read(1))
    pairs = [
        (source._replace(start=a, stop=a_stop), target._replace(start=b, stop=b_stop))
        for (a, b), (a_stop, b_stop) in zip(starts, [*starts[1:], (None, None)], strict=True)
    ]
    return Cuts(pairs, uneven)


def in_step(
    source: FileRange,
    target: FileRange,
    *,
    blank_tail: bool = False,
    lines: tuple[Iterator[Texts], Iterator[Texts]] | None = None,
) -> Iterator[tuple[Texts, Texts]]:
    """Blocks of equally many lines. With `blank_tail`, either may go on with blank lines.

    `lines` are the blocks of the two, if they are open already.
    """
    sources, targets = lines or (source.lines(), target.lines())
    left, right, paired = next(sources, None), next(targets, None), 0
    while left and right:
        rows = min(len(left), len(right))
        yield left[:rows], right[:rows]
        paired += rows
        left, right = left[rows:] or next(sources, None), right[rows:] or next(targets, None)
    extra, harmless = 0, blank_tail
    for rest in itertools.chain(filter(None, [left, right]), sources, targets):
        extra += len(rest)
        harmless = harmless and not rest.buffer.decode().strip()
    if extra and not harmless:
        shorter = source.line_number(paired) - 1
        counts = (shorter + extra, shorter) if left else (shorter, shorter + extra)
        raise DataError(
            f"{source.source} and {target.source} have {counts[0]} and {counts[1]} lines, so line "
            f"{shorter + 1} has no partner. Line n of one must belong with line n of the other."
        )
