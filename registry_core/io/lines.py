"""Read a text file as blocks of lines.

Only LF and CRLF end a line, and the last may lack its end. A byte-order mark at the start is
dropped. Nothing else changes: blank lines are kept, and so is white space.
"""

import codecs
import itertools
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from registry_core.arrays import Texts
from registry_core.errors import ConfigError, DataError, check_integer, quote
from registry_core.io.compression import is_compressed
from registry_core.io.opening import open_file
from registry_core.io.sources import File, Source

MAX_LINE_BYTES = 64 * 2**20
"""The longest line that can be read: 64 MiB."""
# Small enough that the arrays made from a block stay in the processor's cache.
_BLOCK_BYTES = 2**18
_SHORT_REST_BYTES = 2**22
_MOST_CRS_A_LINE = 10
_FEW_BYTES = 2**12

HAS_NUL = (
    "there is a NUL byte, as in UTF-16, packed and binary files. If this is text, save it as UTF-8 "
    "or, where there is an option `encoding`, name its encoding there."
)
CR_LINE_ENDS = "the file has CR line ends only. Save it with LF or CRLF line ends."

# Bad bytes of any encoding become the byte FF, so that the one check of UTF-8 finds them.
codecs.register_error("registry_core.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


class _BadLineError(Exception):
    """A fault in the line after the last one given out, or `lines_on` lines further."""

    def __init__(self, cause: str, lines_on: int = 0) -> None:
        super().__init__(cause)
        self.lines_on = lines_on


def read_lines(
    path: File,
    *,
    encoding: str | None = "utf-8",
    start: int = 0,
    stop: int | None = None,
    block_bytes: int | None = None,
    as_is: bool = False,
) -> Iterator[Texts]:
    """Blocks of the lines of `path`, which may be compressed.

    `start` and `stop` keep the lines that begin in that range of bytes; see `line_ranges`.
    A block holds about `block_bytes`, by default 256 KiB. With `encoding=None` the lines are not
    decoded: use their `buffer` and `offsets`. A file with a NUL in its first line is refused. So is
    one whose lines seem to end in CR alone, unless it is taken `as_is`.
    """
    if block_bytes is not None:
        check_integer("block_bytes", block_bytes, 1)
    blocks = line_blocks(path, encoding, start, stop, block_bytes=block_bytes, as_is=as_is)
    yield from map(split_lines, blocks)


def line_blocks(
    path: File,
    encoding: str | None,
    start: int,
    stop: int | None,
    *,
    block_bytes: int | None = None,
    as_is: bool = False,
    on_replaced: Callable[[int], None] | None = None,
    is_json: bool = False,
) -> Iterator[bytes]:
    """What `read_lines` reads, as blocks of UTF-8 in which every line ends in LF.

    With `on_replaced`, bad bytes become U+FFFD, and it is told how many. A JSON array may be one
    endless line, so with `is_json` the blocks of an array end at commas instead.
    """
    codec, given = None if encoding is None else codec_name(encoding), 0
    try:
        # One request can bring the last of several ranges, unless that is long.
        size = Source.of(path).size if start and stop is None else None
        end = size if size and size - start <= _SHORT_REST_BYTES else stop
        with open_file(path, stop=end, as_is=as_is) as file:
            chunks = _chunks(file, start, stop, block_bytes or _BLOCK_BYTES)
            if codec not in (None, "utf-8"):
                chunks = _as_utf8(chunks, str(codec))
            first = next(chunks, b"")
            is_array = is_json and first.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
            mark = b"," if is_array and not start else b"\n"
            blocks = _ending_in(mark, itertools.chain([first], chunks))
            for raw in blocks if start else _from_top(blocks, as_is):
                data = _valid_utf8(raw, codec, on_replaced) if codec else raw
                ended = data if data.endswith(mark) else data + b"\n"
                yield _with_lf_ends(ended) if b"\r" in ended else ended
                given += count_lines(ended)
    except _BadLineError as error:
        line = line_number(path, start) + given + error.lines_on
        raise DataError(f"{Source.of(path)}, line {line}: {error}") from error


def _with_lf_ends(data: bytes) -> bytes:
    array = np.frombuffer(data, np.uint8)
    has_lone_cr = (array[np.flatnonzero(array == 0x0D) + 1] != 0x0A).any()
    # Replacing one byte is three times as quick as replacing two.
    return data.replace(b"\r\n", b"\n") if has_lone_cr else data.replace(b"\r", b"")


def count_lines(data: bytes) -> int:
    return _count(data, b"\n")


def _count(data: bytes, byte: bytes) -> int:
    if len(data) < _FEW_BYTES:  # For more, NumPy is several times as quick.
        return data.count(byte)
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def line_ranges(path: File, size: int, *, encoding: str = "utf-8") -> list[tuple[int, int | None]]:
    """Pairs of `start` and `stop`, about `size` bytes apart, that give each line once.

    A file that can only be read from its start has one range: it is compressed, or not UTF-8, or
    its server gives no ranges.
    """
    check_integer("size", size, 1)
    source = Source.of(path).resolved()
    if codec_name(encoding) != "utf-8" or is_compressed(source) or not source.seekable:
        return [(0, None)]
    starts = range(0, source.size or 1, size)
    return list(zip(starts, [*starts[1:], None], strict=True))


def line_number(path: File, start: int) -> int:
    """The number, from 1, of the first line that `read_lines(path, start=start)` gives."""
    if not start:
        return 1
    with open_file(path, as_is=True) as file:
        return 1 + sum(chunk.count(b"\n") for chunk in _chunks(file, 0, start, _BLOCK_BYTES))


def codec_name(encoding: str) -> str:
    """The standard name of the option `encoding`, or an error if it is no text encoding."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise ConfigError(
            f"The option encoding names no text encoding: {quote(encoding)}."
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _chunks(file: IO[bytes], start: int, stop: int | None, size: int) -> Iterator[bytes]:
    """The bytes of the lines that begin from `start` up to `stop`."""
    place = start
    if start:
        # The line under way belongs to the range before this one.
        place = file.seek(start - 1)
        while (stop is None or place < stop) and (skipped := file.readline(size)):
            place += len(skipped)
            if skipped.endswith(b"\n"):
                break
    chunk = b"\n"
    while stop is None or place < stop:
        chunk = file.read(size if stop is None else min(size, stop - place))
        if not chunk:
            return
        place += len(chunk)
        yield chunk
    while not chunk.endswith(b"\n") and (chunk := file.readline(size)):
        yield chunk


def _as_utf8(chunks: Iterator[bytes], codec: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, codec, "registry_core.mark"):
            yield text.encode("utf-8", "surrogateescape")
    except UnicodeError as error:
        raise _BadLineError(f"this is not valid {codec.upper()} ({error}).") from error


def _valid_utf8(data: bytes, codec: str, on_replaced: Callable[[int], None] | None) -> bytes:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        if not on_replaced:
            raise _BadLineError(
                f"this is not valid {codec.upper()}. Save this file as {codec.upper()} or, where "
                'there is such an option, set `errors = "replace"` to replace its bad bytes. Set '
                "`encoding` only if every file is in another encoding.",
                data.count(b"\n", 0, error.start),
            ) from error
        text = data.decode(errors="replace")
        on_replaced(text.count("\ufffd") - data.count("\ufffd".encode()))
        return text.encode()
    return data


def _ending_in(mark: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same bytes, regrouped so that each block but the last ends in the byte `mark`."""
    held: list[bytes] = []
    held_bytes = 0
    for chunk in chunks:
        end = chunk.rfind(mark) + 1
        if held_bytes + (chunk.find(mark) if end else len(chunk)) > MAX_LINE_BYTES:
            _check_top(held[-1] if held else chunk, as_is=False)
            raise _BadLineError(f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB.")
        if end:
            yield b"".join([*held, memoryview(chunk)[:end]])
            held, held_bytes = [], 0
        held.append(chunk[end:])
        held_bytes += len(chunk) - end
    if held_bytes:
        yield b"".join(held)


def _from_top(blocks: Iterator[bytes], as_is: bool) -> Iterator[bytes]:
    if first := next(blocks, b"").removeprefix(codecs.BOM_UTF8):
        _check_top(first, as_is)
        yield first
    yield from blocks


def _check_top(data: bytes, as_is: bool) -> None:
    # With the byte after it, which in UTF-16 is part of the line end.
    first_line = data[: data.find(b"\n") + 2] if b"\n" in data else data
    if b"\0" in first_line:
        raise _BadLineError(HAS_NUL)
    if not as_is and b"\r" in data and _count(data, b"\r") > _MOST_CRS_A_LINE * count_lines(data):
        raise _BadLineError(CR_LINE_ENDS)


def split_lines(data: bytes) -> Texts:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0x0A)
    return Texts(data.replace(b"\n", b""), np.concatenate([[0], ends - np.arange(len(ends))]))
