"""Read a text file, or a range of one, as blocks of lines.

Only LF and CRLF end a line, and the last may lack its end. A byte-order mark at the start is
dropped. Nothing else changes: blank lines are kept, and so is white space.
"""

import codecs
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from registry_core.arrays import Texts
from registry_core.errors import ConfigError, DataError, check_integer, quote
from registry_core.io.compression import is_compressed
from registry_core.io.sources import File, Source, open_file

Tally = Callable[[str, int], None]

MAX_LINE_BYTES = 64 * 2**20
"""The longest line that can be read: 64 MiB."""
# Small enough that the arrays made from a block stay in the processor's cache.
_BLOCK_BYTES = 2**18
_HEAD_LINES, _HEAD_BYTES = 2000, 2**20
_MOST_CRS_A_LINE = 10

HAS_NUL = (
    "there is a NUL byte, as in UTF-16, packed and binary files. If this is text, save it as UTF-8 "
    "or, where there is an option `encoding`, name its encoding there."
)
CR_LINE_ENDS = "the file has CR line ends only. Save it with LF or CRLF line ends."

# Bad bytes of any encoding become the byte FF, so that the one check of UTF-8 finds them.
codecs.register_error("registry_core.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


def no_tally(what: str, count: int) -> None:
    pass


class FileRange(NamedTuple):
    """The lines of `source` that begin from the byte `start` up to `stop`."""

    source: Source
    """The file."""
    start: int = 0
    """The first byte at which a line of the range may begin."""
    stop: int | None = None
    """The byte from which lines belong to the next range; None for the file's end."""
    encoding: str | None = "utf-8"
    """The file's text encoding. With None, the bytes are left as they are."""
    as_is: bool = False
    """Whether to skip the checks for a Git LFS pointer and for lines that end in CR."""
    errors: str = "strict"
    """With "replace", bytes that are not of the encoding become U+FFFD."""

    def blocks(
        self, tally: Tally = no_tally, *, size: int | None = None, is_json: bool = False
    ) -> Iterator[bytes]:
        """Blocks of whole lines, of about `size` bytes, as UTF-8 with LF ends.

        A JSON array may be one endless line, so with `is_json` an array's blocks end at commas.
        """
        chunks = self._recoded(self._chunks(size or _BLOCK_BYTES))
        first = next(chunks, b"")
        is_array = is_json and first.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
        mark = b"," if is_array and not self.start else b"\n"
        held, done, is_top = bytearray(), 0, not self.start
        for chunk in itertools.chain([first], chunks, [b""]):
            if len(held) + len(chunk.partition(mark)[0]) > MAX_LINE_BYTES:
                too_long = f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB."
                raise self.fault(done, CR_LINE_ENDS if b"\r" in (held or chunk) else too_long)
            end = chunk.rfind(mark) + 1
            if chunk and not end:
                held += chunk
                continue
            data, held = b"".join([held, chunk[:end]]), bytearray(chunk[end:])
            if is_top:
                data, is_top = self._top(data), False
            if data := self._valid(data, done, tally):
                data = data if data.endswith(mark) else data + b"\n"
                yield _with_lf_ends(data) if b"\r" in data else data
                done += count_lines(data)

    def lines(self) -> Iterator[Texts]:
        """Blocks of lines, without their ends."""
        return map(split_lines, self.blocks())

    def whole(self) -> "FileRange":
        """The range of the whole file."""
        return self._replace(start=0, stop=None)

    def line_number(self, row: int) -> int:
        """The number in the whole file of this range's line `row`. Slow: it is for messages."""
        return line_number(self.source, self.start) + row

    def place(self, line: int) -> str:
        """For a message: the file, and where this range's `line`, from 1, is in the whole."""
        return f"{self.source}, line {self.line_number(line - 1)}"

    def fault(self, row: int, cause: object) -> DataError:
        """An error that names the file and the line of this range's `row`."""
        return DataError(f"{self.place(row + 1)}: {cause}")

    def _chunks(self, size: int) -> Iterator[bytes]:
        left = sys.maxsize if self.stop is None else self.stop - self.start
        with open_file(self.source, stop=self.stop, as_is=self.as_is) as file:
            if self.start:
                # The line under way belongs to the range before this one.
                left += self.start - file.seek(self.start - 1)
                while left > 0 and (skipped := file.readline(size)):
                    left -= len(skipped)
                    if skipped.endswith(b"\n"):
                        break
            chunk = b"\n"
            while left > 0 and (chunk := file.read(min(size, left))):
                left -= len(chunk)
                yield chunk
            while not chunk.endswith(b"\n") and (chunk := file.readline(size)):
                yield chunk

    def _recoded(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        if self.encoding is None or (codec := codec_name(self.encoding)) == "utf-8":
            yield from chunks
            return
        try:
            for text in codecs.iterdecode(chunks, codec, "registry_core.mark"):
                yield text.encode("utf-8", "surrogateescape")
        except UnicodeError as error:
            raise DataError(f"{self.source} is not valid {codec.upper()} ({error}).") from error

    def _top(self, data: bytes) -> bytes:
        # The first line with the byte after it, which in UTF-16 is part of the line end.
        if b"\0" in (data[: data.find(b"\n") + 2] if b"\n" in data else data):
            raise self.fault(0, HAS_NUL)
        if not self.as_is and data.count(b"\r") > _MOST_CRS_A_LINE * data.count(b"\n"):
            raise self.fault(0, CR_LINE_ENDS)
        return data.removeprefix(codecs.BOM_UTF8)

    def _valid(self, data: bytes, done: int, tally: Tally) -> bytes:
        try:
            if self.encoding:
                data.decode()
        except UnicodeDecodeError as error:
            if self.errors != "replace":
                codec = codec_name(str(self.encoding)).upper()
                raise self.fault(
                    done + data.count(b"\n", 0, error.start),
                    f"this is not valid {codec}. Save this file as {codec} or, where there is such "
                    'an option, set `errors = "replace"` to replace its bad bytes. Set `encoding` '
                    "only if every file is in another encoding.",
                ) from error
            text = data.decode(errors="replace")
            tally("bad bytes replaced", text.count("\ufffd") - data.count("\ufffd".encode()))
            return text.encode()
        return data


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
    file = FileRange(Source.of(path), start, stop, encoding, as_is)
    yield from map(split_lines, file.blocks(size=block_bytes))


def read_word_list(path: File, skip: str | None = None) -> list[str]:
    """The stripped lines, less those equal to `skip`. A blank line keeps its place, unless last."""
    words = [word for block in read_lines(path) for word in map(str.strip, block) if word != skip]
    while words and not words[-1]:
        words.pop()
    if not any(len(word.split()) == 1 for word in words):
        found = "every line holds several words" if words else "it is empty"
        raise DataError(
            f"{path} is not a word list: {found}. Keep one word a line, without counts."
        )
    return words


def line_ranges(path: File, size: int, *, encoding: str = "utf-8") -> list[tuple[int, int | None]]:
    """Pairs of `start` and `stop`, about `size` bytes apart, that give each line once.

    A file that can only be read from its start has one range: it is compressed, or not UTF-8, or
    its server gives no ranges.
    """
    check_integer("size", size, 1)
    source = Source.of(path).resolved()
    if not can_be_cut(source, encoding):
        return [(0, None)]
    starts = range(0, source.size or 1, size)
    return list(zip(starts, [*starts[1:], None], strict=True))


def can_be_cut(source: Source, encoding: str) -> bool:
    return codec_name(encoding) == "utf-8" and not is_compressed(source) and source.seekable


def line_number(path: File, start: int) -> int:
    """The number, from 1, of the first line that `read_lines(path, start=start)` gives."""
    before = FileRange(Source.of(path), 0, start, as_is=True)
    return 1 + sum(map(count_lines, before._chunks(_BLOCK_BYTES))) if start else 1


def codec_name(encoding: str) -> str:
    """The standard name of the option `encoding`, or an error if it is no text encoding."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise ConfigError(
            f"The option encoding names no text encoding: {quote(encoding)}."
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def with_head(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell what a file is, and all its blocks, so that it is read once."""
    taken: list[bytes] = []
    lines = size = 0
    while lines < _HEAD_LINES and size < _HEAD_BYTES and (data := next(blocks, b"")):
        taken.append(data)
        lines, size = lines + count_lines(data), size + len(data)
    return b"".join(taken), itertools.chain(taken, blocks)


def count_lines(data: bytes) -> int:
    # With bytes.count, a `prepare` of plain lines takes 4% longer.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == 0x0A))


def split_lines(data: bytes) -> Texts:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0x0A)
    return Texts(data.replace(b"\n", b""), np.concatenate([[0], ends - np.arange(len(ends))]))


def _with_lf_ends(data: bytes) -> bytes:
    array = np.frombuffer(data, np.uint8)
    has_lone_cr = (array[np.flatnonzero(array == 0x0D) + 1] != 0x0A).any()
    # To replace two bytes always would add 6% to a `prepare` of a file from Windows.
    return data.replace(b"\r\n", b"\n") if has_lone_cr else data.replace(b"\r", b"")
