"""Read blocks of rows from files of any format, whole or in parts for several workers."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import attrs
import numpy as np

from registry_core.errors import ConfigError, DataError, quote
from registry_core.io import lines, parts
from registry_core.io.aligned import cut_in_step, in_step
from registry_core.io.files import find_sources
from registry_core.io.formats import documents, parquet, tables, translations
from registry_core.io.formats.columns import Column, RawBlock, checked
from registry_core.io.formats.looks import FORMATS, format_of, refuse_disguised
from registry_core.io.formats.objects import Picker, as_plain_values, without_surrogates
from registry_core.io.formats.shapes import TableStart
from registry_core.io.lines import FileRange, Tally, no_tally, split_lines, with_head
from registry_core.io.parts import Part, Piece
from registry_core.io.sources import File, Source
from registry_core.rows.blocks import add_tallies
from registry_core.rows.origins import LINES_PASSED
from registry_core.urls import is_web

ColumnsWanted = Sequence[str] | Mapping[str, str | int | Column]
_CHOICES = {
    "format": FORMATS,
    "unit": ("line", "paragraph", "file"),
    "errors": ("strict", "replace"),
}
_BLOCK_ROWS = 1024


def _as_columns(columns: ColumnsWanted) -> dict[str, Column]:
    if isinstance(columns, str) or not columns:
        raise ConfigError('The columns must be a list of names, such as ["text"], or a dict.')
    named = columns if isinstance(columns, Mapping) else {name: name for name in columns}
    return {key: each if isinstance(each, Column) else Column(each) for key, each in named.items()}


@attrs.frozen
class Reader:
    """Reads rows from files of any format, in parts that workers can read separately."""

    columns: dict[str, Column] = attrs.field(converter=_as_columns)
    """A list of names, or a dict from the blocks' keys to names or `Column`s."""
    format: str | None = attrs.field(default=None, kw_only=True)
    """Such as "lines", "jsonl" or "csv". By default, each file's extension decides."""
    encoding: str = attrs.field(default="utf-8", kw_only=True)
    """The text encoding of the files."""
    errors: str = attrs.field(default="strict", kw_only=True)
    """With "replace", bytes that are not of the encoding become U+FFFD, and are counted."""
    unit: str = attrs.field(default="line", kw_only=True)
    """What an example of plain text is: a "line", a "paragraph" or a "file"."""
    separator: str | None = attrs.field(default=None, kw_only=True)
    """A line that stands between the examples of plain text, in place of `unit`."""
    keep_blank: bool = attrs.field(default=False, kw_only=True)
    """Whether to keep rows that are blank."""
    delimiter: str | None = attrs.field(default=None, kw_only=True)
    """The character between the cells of a table."""
    quoted: bool | None = attrs.field(default=None, kw_only=True)
    """Whether a table has quoted cells, as CSV does."""
    column_names: Sequence[str] = attrs.field(default=(), kw_only=True)
    """The names of the columns of a table that has no header."""

    def __attrs_post_init__(self) -> None:
        lines.codec_name(self.encoding)
        for option, known in _CHOICES.items():
            if (given := getattr(self, option)) is not None and given not in known:
                raise ConfigError(
                    f"The option {option} must be one of {', '.join(known)}, not {quote(given)}."
                )
        if self.separator is not None and len(self.separator.strip().splitlines()) != 1:
            raise ConfigError(
                "The option separator must be one line of text. For examples between blank "
                'lines, set `unit` to "paragraph".'
            )
        if (self.unit != "line") + (self.separator is not None) + self.keep_blank > 1:
            raise ConfigError("Give only one of the options unit, separator and keep_blank.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ConfigError(
                'The option delimiter must be one character, such as ";" or "\\t", and no quote or '
                f"line end. It is {quote(self.delimiter)}."
            )

    def parts(self, files: Iterable[File | tuple[File, ...]], root: str = "") -> list[Part]:
        """Units of work that cover `files` in order. A tuple is the two sides of pairs.

        Origins name a file by its path below the folder `root`, spelt with /, or else by its name.
        """
        pieces: list[Piece] = []
        for given in files:
            sides = given if isinstance(given, tuple) else [given]
            sources = [Source.of(file).resolved() for file in sides]
            names = tuple(_name_below(root, source) for source in sources)
            options = (self.encoding, self.format == "lines", self.errors)
            wholes = tuple(FileRange(source, 0, None, *options) for source in sources)
            whole = Piece("", wholes, names, sum(map(parts.text_size, sources)))
            cut = self._cut_two if wholes[1:] else self._cut
            pieces += cut(whole, parts.part_size(whole.size))
        return parts.gather(pieces)

    def read(self, part: Part, tally: Tally = no_tally) -> Iterator[dict[str, Any]]:
        """The blocks of one part. Pass `rc.tally` to have what is skipped in the summary."""
        for piece in part.pieces:
            is_empty = piece.is_whole
            for raw in self._raw_blocks(piece, tally):
                is_empty = is_empty and not len(raw.lines)
                yield from checked(raw, self.columns, piece.names[0], self.keep_blank, tally)
            tally("empty files skipped", is_empty)

    def read_rows(
        self, rows: Iterable[Any], origin: str, first: int = 0, tally: Tally = no_tally
    ) -> Iterator[dict[str, Any]]:
        """Blocks from dicts in memory. Messages name `origin`, and count rows from `first`."""
        picker = Picker(self._wanted, functools.partial(parquet.row_place, origin), not first)
        rest = iter(rows)
        while records := list(itertools.islice(rest, _BLOCK_ROWS)):
            raw = picker.block(records, np.arange(len(records)) + first + 1)
            cells = list(map(as_plain_values, raw.cells, self._wanted))
            raw = without_surrogates(raw._replace(cells=cells))
            yield from checked(raw, self.columns, origin, self.keep_blank, tally)
            first += len(records)

    def format_of(self, file: File) -> str:
        """The format that `file` is read in, where it is not one of two sides."""
        format = format_of(Source.of(file), self.format)
        if format != "lines" or not self._is_by_line:
            return format
        if self.delimiter not in (None, "\t"):
            return "csv"
        first, *others = self._wanted
        is_table = others or isinstance(first.name, int) or self.delimiter or self.column_names
        return "tsv" if is_table else format

    @property
    def _wanted(self) -> list[Column]:
        return list(self.columns.values())

    @property
    def _is_by_line(self) -> bool:
        return self.unit == "line" and self.separator is None

    def _cut(self, whole: Piece, size: int) -> list[Piece]:
        [file] = whole.ranges
        whole = whole._replace(format=self.format_of(file.source))
        if whole.size <= size or not lines.can_be_cut(file.source, self.encoding):
            return [whole]
        match whole.format:
            case "jsonl":
                from registry_core.io.formats import json_files

                # Whether a file lacks a text is told by its first row, which later ranges miss.
                may_lack = any(c.kind == "text" and not c.is_required for c in self._wanted)
                head = next(file.blocks(is_json=True), b"")
                can_be_cut = not may_lack and not json_files.NOT_BY_LINE.match(head)
            case "tsv":
                whole = whole._replace(shape=self._shape(whole, with_head(file.blocks())[0]))
                can_be_cut = whole.shape is not None and not whole.shape.quoted
            case format:
                can_be_cut = format == "parquet" or (format == "lines" and self.unit != "file")
        cut = parquet.row_group_runs if whole.format == "parquet" else lines.line_ranges
        ranges = cut(file.source, size) if can_be_cut else []
        pieces = [whole._replace(ranges=(file._replace(start=a, stop=b),)) for a, b in ranges]
        return pieces or [whole]

    def _cut_two(self, whole: Piece, size: int) -> list[Piece]:
        sides, chosen = whole.ranges, self.format if self.format in ("lines", "xml") else None
        formats = [format_of(side.source, chosen) for side in sides]
        if len(self.columns) != len(sides):
            raise ConfigError(f"{sides[0].source} is one side of pairs, so it can have no values.")
        if formats == ["xml", "xml"]:
            return [whole._replace(format="xml")]
        for side, format in zip(sides, formats, strict=True):
            if format not in ("lines", "tsv"):
                raise DataError(
                    f"{side.source} holds records, but a side is plain lines. Give files that hold "
                    'both sides as train, valid or test, or set the option `format` to "lines".'
                )
        cuts = cut_in_step(sides[0], sides[1], size)
        pieces = [whole._replace(format="lines", ranges=pair) for pair in cuts.pairs]
        if cuts.uneven:
            # Fail now, before misaligned pairs are given out, unless the rest is only blank.
            collections.deque(self.read(Part((pieces[0], pieces[-1]))), maxlen=0)
        return pieces

    def _raw_blocks(self, piece: Piece, tally: Tally) -> Iterator[RawBlock]:
        (file, *targets), wanted = piece.ranges, self._wanted
        if piece.format == "parquet":
            return parquet.read(file.source, slice(file.start, file.stop), wanted)
        if piece.format in ("tmx", "xml") and any(column.kind != "text" for column in wanted):
            raise ConfigError(f"{file.source} holds segments, which have no values.")
        if piece.format == "tmx":
            return translations.read_memory(file, wanted, tally)
        if piece.format == "xml":
            return translations.read_test_set(piece.ranges, wanted, tally)
        is_json = piece.format == "jsonl"
        blocks = file.blocks(tally, is_json=is_json)
        head, blocks = with_head(blocks if file.stop is None else _passing(blocks))
        if is_json:
            from registry_core.io.formats import json_files  # `list` need not wait for msgspec.

            return json_files.read(file, head, blocks, wanted)
        if piece.format != "lines":
            if shape := piece.shape or self._shape(piece, head):
                return tables.read(file, blocks, shape, self.keep_blank, tally)
            if any(data.strip(b' ",;|\t\n') for data in blocks):
                raise DataError(f"{file.source} starts with too many empty rows. Remove them.")
            return iter(())
        refuse_disguised(file, head, as_sentences=self._is_by_line and not targets)
        if targets:
            head, others = with_head(targets[0].blocks(tally))
            refuse_disguised(targets[0], head)
            sides = map(split_lines, blocks), map(split_lines, others)
            pairs = in_step(file, targets[0], blank_tail=not self.keep_blank, lines=sides)
            return _numbered(file, pairs)
        if self._is_by_line:
            return _numbered(file, ([split_lines(data)] for data in blocks))
        separator = "" if self.unit == "paragraph" else self.separator
        return documents.read(file, blocks, wanted, separator)

    def _shape(self, piece: Piece, head: bytes) -> tables.TableShape | None:
        [file] = piece.ranges
        format = format_of(file.source, self.format)
        if piece.format == "tsv":
            refuse_disguised(file, head, as_sentences=format == "lines" and b"\t" not in head)
        options = self.delimiter, self.quoted, self.column_names
        return TableStart(file, head, self._wanted, format, *options).shape()


def read_records(source: File, columns: ColumnsWanted, **options: Any) -> Iterator[dict[str, Any]]:
    """Blocks of `{column: cells}` from a file, folder, glob or archive. See `Reader`."""
    reader = Reader(columns, **options)
    for part in reader.parts(find_sources(source), Source.of(source).as_posix()):
        yield from reader.read(part)


def _name_below(root: str, source: Source) -> str:
    name, top = source.as_posix(), root.rstrip("/") + "/"
    if not root or not name.startswith(top):
        return source.name
    return unquote(name[len(top) :]) if is_web(name) else name[len(top) :]


def _passing(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Count the lines of a range that another follows, whose origins start after them."""
    count = 0
    for data in blocks:
        count += lines.count_lines(data)
        yield data
    add_tallies({LINES_PASSED: count})


def _numbered(file: FileRange, blocks: Iterable[Sequence[Any]]) -> Iterator[RawBlock]:
    done = 0
    for sides in blocks:
        yield RawBlock(list(sides), np.arange(done + 1, done + len(sides[0]) + 1), file.place)
        done += len(sides[0])
