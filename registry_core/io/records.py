"""Read blocks of rows from files of any format, whole or in parts for several workers."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import attrs
import numpy as np

from registry_core.errors import ConfigError, DataError, quote
from registry_core.io import parts
from registry_core.io.aligned import cut_in_step, in_step
from registry_core.io.compression import is_compressed
from registry_core.io.files import find_sources
from registry_core.io.formats import documents, json_files, parquet, segments, tables, tmx
from registry_core.io.formats.cells import checked
from registry_core.io.formats.columns import PATH_ADVICE, Column, RawBlock
from registry_core.io.formats.looks import FORMATS, format_of, refuse_disguised
from registry_core.io.formats.objects import Picker, as_plain_values, without_surrogates
from registry_core.io.formats.shapes import TableStart
from registry_core.io.formats.tables import TableShape
from registry_core.io.lines import (
    FileRange,
    Tally,
    codec_name,
    count_lines,
    line_ranges,
    no_tally,
    split_lines,
    with_head,
)
from registry_core.io.parts import Part, Piece
from registry_core.io.sources import File, Source
from registry_core.rows import blocks as row_blocks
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
        codec_name(self.encoding)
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

        Origins name a file by its path below the folder `root`, or else by its last name.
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
            found = 0
            for raw in self._raw_blocks(piece, tally):
                found += len(raw.lines)
                yield from self._checked(raw, piece.names[0], tally)
            tally("empty files skipped", piece.is_whole and not found)

    def read_rows(
        self, rows: Iterable[Any], origin: str, first: int = 0, tally: Tally = no_tally
    ) -> Iterator[dict[str, Any]]:
        """Blocks from dicts in memory. Messages name `origin`, and count rows from `first`."""
        picker = Picker(self._wanted, functools.partial(parquet.row_place, origin), not first)
        rest = iter(rows)
        while records := list(itertools.islice(rest, _BLOCK_ROWS)):
            raw = picker.block(records, np.arange(len(records)) + first + 1)
            raw = raw._replace(cells=list(map(as_plain_values, raw.cells, self._wanted)))
            yield from self._checked(without_surrogates(raw), origin, tally)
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
        [file], source = whole.ranges, whole.ranges[0].source
        whole = whole._replace(format=self.format_of(source))
        if whole.size <= size or is_compressed(source) or not source.seekable:
            return [whole]
        ranges = line_ranges(source, size, encoding=self.encoding)
        match whole.format:
            case "parquet":
                ranges, can_be_cut = parquet.row_group_runs(source, size), True
            case "jsonl":
                # Whether a file lacks a text is told by its first row, which later ranges miss.
                is_plain = all(each.is_required or each.kind != "text" for each in self._wanted)
                can_be_cut = is_plain and json_files.is_by_line(
                    next(file.blocks(is_json=True), b"")
                )
            case "tsv":
                whole = whole._replace(shape=self._shape(whole, with_head(file.blocks())[0]))
                can_be_cut = whole.shape is not None and not whole.shape.quoted
            case format:
                can_be_cut = format == "lines" and self.unit != "file"
        pieces = [whole._replace(ranges=(file._replace(start=a, stop=b),)) for a, b in ranges]
        return pieces if can_be_cut and pieces else [whole]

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
            for _ in itertools.chain(*(self._pairs(pieces[n], no_tally) for n in (0, -1))):
                pass
        return pieces

    def _raw_blocks(self, piece: Piece, tally: Tally) -> Iterator[RawBlock]:
        file, wanted = piece.ranges[0], self._wanted
        match piece.format:
            case "parquet":
                return parquet.read(file.source, slice(file.start, file.stop), wanted)
            case "tmx":
                return tmx.read(file.source, wanted, tally)
            case "xml":
                return iter([segments.read(piece.ranges, wanted, tally)])
            case "lines" if piece.ranges[1:]:
                return _numbered(file, self._pairs(piece, tally))
        blocks = _passing(file, file.blocks(tally, is_json=piece.format == "jsonl"))
        if piece.format == "jsonl":
            return json_files.read(file, blocks, wanted, tally)
        if piece.format != "lines":
            head, blocks = with_head(blocks)
            if not (shape := piece.shape or self._shape(piece, head)):
                if any(data.strip(b' ",;|\t\n') for data in blocks):
                    raise DataError(f"{file.source} starts with too many empty rows. Remove them.")
                return iter(())
            return tables.read(file, blocks, shape, wanted, self.keep_blank, tally)
        blocks = _undisguised(file, blocks, self._is_by_line)
        if self._is_by_line:
            return _numbered(file, ([lines] for lines in map(split_lines, blocks)))
        texts = documents.read(file, blocks, self.unit, self.separator)
        return (_with_path_values(raw, file.source, wanted) for raw in texts)

    def _pairs(self, piece: Piece, tally: Tally) -> Iterator[Sequence[Any]]:
        source, target = piece.ranges
        sources, targets = (_undisguised(f, f.blocks(tally)) for f in piece.ranges)
        sides = map(split_lines, _passing(source, sources)), map(split_lines, targets)
        return in_step(source, target, blank_tail=not self.keep_blank, lines=sides)

    def _shape(self, piece: Piece, head: bytes) -> TableShape | None:
        [file] = piece.ranges
        format = format_of(file.source, self.format)
        if piece.format == "tsv":
            refuse_disguised(file, head, as_sentences=format == "lines" and b"\t" not in head)
        options = self.delimiter, self.quoted, self.column_names
        return TableStart(file, head, self._wanted, format, *options).shape()

    def _checked(self, raw: RawBlock, name: str, tally: Tally) -> Iterator[Any]:
        cells, lines, place = checked(raw, self._wanted, self.keep_blank, tally)
        if len(lines):
            block = dict(zip(self.columns, cells, strict=True))
            yield row_blocks.with_origins(block, name, lines, place)


def read_records(source: File, columns: ColumnsWanted, **options: Any) -> Iterator[dict[str, Any]]:
    """Blocks of `{column: cells}` from a file, folder, glob or archive. See `Reader`."""
    reader = Reader(columns, **options)
    for part in reader.parts(find_sources(source), str(Source.of(source))):
        yield from reader.read(part)


def _name_below(root: str, source: Source) -> str:
    name, top = (each.replace(os.sep, "/") for each in (str(source), root.rstrip("/") + "/"))
    if not root or not name.startswith(top):
        return source.name
    return unquote(name[len(top) :]) if is_web(name) else name[len(top) :]


def _undisguised(
    file: FileRange, blocks: Iterator[bytes], by_line: bool = False
) -> Iterator[bytes]:
    head, blocks = with_head(blocks)
    refuse_disguised(file, head, as_sentences=by_line)
    return blocks


def _passing(file: FileRange, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Count the lines of a range that another follows, whose origins start after them."""
    # Also if it lies within one long line, and so has none.
    if file.stop is not None:
        row_blocks.add_tallies({LINES_PASSED: 0})
    for data in blocks:
        if file.stop is not None:
            row_blocks.tally(LINES_PASSED, count_lines(data))
        yield data


def _numbered(file: FileRange, blocks: Iterable[Sequence[Any]]) -> Iterator[RawBlock]:
    done = 0
    for sides in blocks:
        yield RawBlock(list(sides), np.arange(done + 1, done + len(sides[0]) + 1), file.place)
        done += len(sides[0])


def _with_path_values(raw: RawBlock, source: Source, columns: Sequence[Column]) -> RawBlock:
    for column in columns[1:]:
        if column.name not in ("folder", "file"):
            raise ConfigError(
                f"{source} is read as plain text, with no {quote(column.name)}. {PATH_ADVICE}"
            )
        folder = Source(str(source)).parent.name  # In an archive, as the user knows it.
        raw.cells.append([folder if column.name == "folder" else source.name] * len(raw.lines))
    return raw
