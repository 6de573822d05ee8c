"""Read columns of Parquet files."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from registry_core.arrays import Ints, Texts
from registry_core.errors import DataError, quote
from registry_core.extras import import_extra
from registry_core.io import lines
from registry_core.io.archives import refuse_lfs_pointer, seekable_copy
from registry_core.io.compression import STREAM_ERRORS, compressed, is_compressed
from registry_core.io.formats.columns import Cells, Column, RawBlock, first_missing, problem_hint
from registry_core.io.formats.objects import Picker, as_plain_values
from registry_core.io.sources import Source

_BLOCK_BYTES = 2**20
# A dictionary-encoded column is far larger in memory than its metadata says.
_MOST_BLOCK_ROWS = 4096
_REQUEST_BYTES = 2**22


def row_group_sizes(source: Source) -> list[int]:
    with _opened(source) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return [group.total_byte_size for group in groups]


def read(source: Source, groups: slice, columns: Sequence[Column]) -> Iterator[RawBlock]:
    """The rows of a run of the file's row groups."""
    with _opened(source) as file:
        stored = _stored_names(source, file.schema_arrow, columns)
        numbers = range(file.num_row_groups)
        done = sum(file.metadata.row_group(each).num_rows for each in numbers[: groups.start])
        for number in numbers[groups]:
            group = file.metadata.row_group(number)
            rows = _BLOCK_BYTES * group.num_rows // max(1, group.total_byte_size)
            for batch in file.iter_batches(
                batch_size=min(max(1, rows), _MOST_BLOCK_ROWS),
                row_groups=[number],
                columns=list(dict.fromkeys(filter(None, stored))),
                use_threads=False,
            ):
                table, at = _arrow().table(batch), np.arange(len(batch)) + done + 1
                pairs = zip(stored, columns, strict=True)
                cells = [_cells(source, table, at, name, column) for name, column in pairs]
                yield RawBlock(cells, at, functools.partial(row_place, source))
                done += len(batch)


def row_place(origin: object, row: int) -> str:
    return f"{origin}, row {row}"


def _arrow() -> Any:
    return import_extra("pyarrow", "parquet")


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Any]:
    parquet = import_extra("pyarrow.parquet", "parquet")
    try:
        with _seekable(source) as file:
            buffer = _BLOCK_BYTES if source.path else _REQUEST_BYTES
            # Without these settings a whole row group is held in memory, however large.
            yield parquet.ParquetFile(file, buffer_size=buffer, pre_buffer=False)
    except (_arrow().ArrowException, *STREAM_ERRORS) as error:
        raise DataError(f"Cannot read {source} as Parquet: {error}") from error


@contextlib.contextmanager
def _seekable(source: Source) -> Iterator[IO[bytes] | str]:
    """Parquet is read from its end and out of order, which a stream cannot do."""
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(source.open(stop=_stop(source)))
        refuse_lfs_pointer(source, file)
        # A name such as x.parquet.gz is also given to files that are compressed inside.
        is_packed = is_compressed(source) and not file.peek(4).startswith(b"PAR1")
        if is_packed:
            file = stack.enter_context(compressed(file, source, "rb"))
        if is_packed or not file.seekable() or _stop(source):
            file = stack.enter_context(seekable_copy(source, file))
        # The library reads a file on disk faster by itself.
        yield file if is_packed or not source.path else str(source.resolved().path)


def _stop(source: Source) -> int:
    """A small remote file is fetched whole, and of a large one only what is read."""
    size = 0 if source.path else source.size or 0
    return size if size <= _REQUEST_BYTES else 0


def _flat(table: Any) -> Any:
    """`table` with each nested field as a column, such as translation.de."""
    while any(map(_arrow().types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _stored_names(source: Source, schema: Any, columns: Sequence[Column]) -> list[str | None]:
    """What to read for each column: a field at any depth, or else the column that holds it."""
    flat = _flat(schema.empty_table())

    def stored(column: Column) -> str | None:
        name = str(column.name)
        if name in flat.column_names or name in schema.names:
            return name
        is_within = any(f"{name}.".startswith(f"{each}.") for each in flat.column_names)
        is_around = any(each.startswith(f"{name}.") for each in flat.column_names)
        return name.partition(".")[0] if is_within or is_around else None

    if column := first_missing(columns, lambda column: bool(stored(column))):
        raise column.missing(f"{source} has {column.absence('column', flat.column_names)}")
    for column in columns:
        if column.kind == "text" and column.name in flat.column_names:
            kind = flat.schema.types[flat.column_names.index(column.name)]
            values = kind.value_type if _arrow().types.is_dictionary(kind) else kind
            name = str(values).removeprefix("large_").removesuffix("_view")
            if name not in ("string", "binary", "null"):
                other = f" Name another in the option `{column.option}`." if column.option else ""
                raise DataError(
                    f"{source}: the column {quote(column.name)} holds {kind}, not strings.{other}"
                    + problem_hint([str(column.name)])
                )
    return list(map(stored, columns))


def _cells(source: Source, table: Any, rows: Ints, stored: str | None, column: Column) -> Cells:
    if stored is None:
        return [None] * len(rows)
    flat, place = _flat(table), functools.partial(row_place, source)
    if column.name in flat.column_names:
        cells = flat.column(column.name)
        if column.kind == "text":
            return _texts(cells, lambda row: place(int(rows[row])))
        found: Cells = cells.to_pylist()
    else:
        records = table.select([stored]).to_pylist()
        [found] = Picker([column], place, at_top=False).block(records, rows).cells
    return as_plain_values(found, column)


def _texts(array: Any, place: Callable[[int], str]) -> Cells:
    strings = array.combine_chunks().cast(_arrow().large_string())
    if strings.null_count:
        return list(strings.to_pylist())
    strings.validate(full=True)  # Nothing else checks that the strings are UTF-8.
    _, bounds, data = strings.buffers()
    offsets = np.frombuffer(bounds, np.int64)[strings.offset :][: len(strings) + 1]
    if len(long := np.flatnonzero(np.diff(offsets) > lines.MAX_LINE_BYTES)):
        limit = lines.MAX_LINE_BYTES >> 20
        raise DataError(f"{place(int(long[0]))}: the text is over the limit of {limit} MiB.")
    return Texts(bytes(memoryview(data)[offsets[0] : offsets[-1]]), offsets - offsets[0])
