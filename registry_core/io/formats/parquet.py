"""Read columns of Parquet files."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from registry_core.arrays import Ints, Texts, cut_rows, offsets_of
from registry_core.errors import DataError
from registry_core.extras import import_extra
from registry_core.io import lines
from registry_core.io.compression import compressed, is_compressed
from registry_core.io.formats.columns import Cells, Column, RawBlock, first_missing
from registry_core.io.formats.objects import Picker, as_plain_values
from registry_core.io.sources import Source, refuse_lfs_pointer, seekable_copy

_BLOCK_BYTES = 2**20
# A dictionary-encoded column is far larger in memory than its metadata says.
_MOST_BLOCK_ROWS = 4096
_REQUEST_BYTES = 2**22


def row_group_runs(source: Source, size: int) -> list[tuple[int, int | None]]:
    """The first row group and the end of each run of about `size` bytes."""
    with _opened(source) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return list(cut_rows(offsets_of([group.total_byte_size for group in groups]), size))


def read(source: Source, groups: slice, columns: Sequence[Column]) -> Iterator[RawBlock]:
    """The rows of a run of the file's row groups."""
    place = functools.partial(row_place, source)
    with _opened(source) as file:
        names = file.schema_arrow.names
        if column := first_missing(columns, lambda column: _holder(column, names) is not None):
            present = _flat(file.schema_arrow.empty_table()).column_names
            raise column.missing(source, "column", present)
        numbers = range(file.num_row_groups)
        done = sum(file.metadata.row_group(each).num_rows for each in numbers[: groups.start])
        for number in numbers[groups]:
            group = file.metadata.row_group(number)
            rows = _BLOCK_BYTES * group.num_rows // max(1, group.total_byte_size)
            for batch in file.iter_batches(
                batch_size=min(max(1, rows), _MOST_BLOCK_ROWS),
                row_groups=[number],
                columns=list({_holder(column, names) for column in columns} - {None}),
                use_threads=False,
            ):
                table, at = _arrow().table(batch), np.arange(len(batch)) + done + 1
                yield RawBlock([_cells(table, column, at, place) for column in columns], at, place)
                done += len(batch)


def row_place(origin: object, row: int) -> str:
    return f"{origin}, row {row}"


def _arrow() -> Any:
    return import_extra("pyarrow", "parquet")


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Any]:
    parquet = import_extra("pyarrow.parquet", "parquet")
    # A small remote file is fetched whole, and of a large one only what is read.
    is_small = not source.path and 0 < (source.size or 0) <= _REQUEST_BYTES
    try:
        with contextlib.ExitStack() as stack:
            file: Any = stack.enter_context(source.open(stop=source.size if is_small else 0))
            refuse_lfs_pointer(source, file)
            # A name such as x.parquet.gz is also given to files that are compressed inside.
            if is_packed := is_compressed(source) and not file.peek(4).startswith(b"PAR1"):
                file = stack.enter_context(compressed(file, source, "rb"))
            # Parquet is read from its end and out of order, which a stream cannot do.
            if is_small or is_packed or not source.seekable:
                file = stack.enter_context(seekable_copy(source, file))
            # Without these settings a whole row group is held in memory, however large.
            yield parquet.ParquetFile(file, buffer_size=_REQUEST_BYTES, pre_buffer=False)
    except (_arrow().ArrowException, OSError) as error:
        raise DataError(f"Cannot read {source} as Parquet: {error}") from error


def _flat(table: Any) -> Any:
    """`table` with each nested field as a column, such as translation.de."""
    while any(map(_arrow().types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _holder(column: Column, names: Sequence[str]) -> str | None:
    """Which of the file's columns is `column`, or holds it."""
    name = str(column.name)
    return next((each for each in (name, name.partition(".")[0]) if each in names), None)


def _cells(table: Any, column: Column, rows: Ints, place: Callable[[int], str]) -> Cells:
    if not (holder := _holder(column, table.column_names)):
        return [None] * len(rows)
    if column.name not in (flat := _flat(table)).column_names:  # A whole object, or a list's item.
        records = table.select([holder]).to_pylist()
        [found] = Picker([column], place, at_top=rows[0] == 1).block(records, rows).cells
        return as_plain_values(found, column)
    array = flat.column(column.name)
    if column.kind != "text" or not str(array.type).endswith(("string", "binary")):
        return as_plain_values(array.to_pylist(), column)
    strings = array.combine_chunks().cast("large_string").fill_null("")
    strings.validate(full=True)  # Nothing else checks that the strings are UTF-8.
    _, bounds, data = strings.buffers()
    offsets = np.frombuffer(bounds, np.int64)[strings.offset :][: len(strings) + 1]
    if len(long := rows[np.diff(offsets) > lines.MAX_LINE_BYTES]):
        raise DataError(f"{place(long[0])}: the text is over {lines.MAX_LINE_BYTES >> 20} MiB.")
    return Texts(bytes(memoryview(data)[offsets[0] : offsets[-1]]), offsets - offsets[0])
