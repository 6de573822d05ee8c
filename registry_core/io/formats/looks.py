"""Tell a file's format from its name, and refuse one whose start shows it to be something else."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from registry_core.errors import DataError
from registry_core.io.archives import archive_stem
from registry_core.io.compression import plain_name
from registry_core.io.formats.tables import first_rows, is_even
from registry_core.io.lines import CR_LINE_ENDS, HAS_NUL, FileRange
from registry_core.io.sources import Source

_BY_SUFFIX = {
    **dict.fromkeys([".jsonl", ".ndjson", ".jsonlines", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".csv": "csv",
    ".tsv": "tsv",
    ".tmx": "tmx",
    **dict.fromkeys([".xml", ".sgm", ".sgml"], "xml"),
}
_BY_MEDIA_TYPE = {"text/csv": "csv", "text/tab-separated-values": "tsv"}
FORMATS = ("lines", *dict.fromkeys(_BY_SUFFIX.values()))
_PACKED = {".7z", ".rar", ".lz4", ".lzma"}
_DOCUMENTS = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".xls", ".xlsx", ".ods"}
_DATA = {".arrow", ".feather", ".npy", ".npz", ".pkl", ".tfrecord", ".sqlite"}

_LINES_LOOKED_AT = 1000
# A NUL this early marks a binary file, as it does for git. Further on it is a stray in text.
_NUL_FREE_BYTES = 8000
# Sentences may begin with these, as they may with a placeholder such as <url>.
_INLINE_TAGS = "a|b|i|g|x|bx|ph|bpt|mrk|ne|span|font|img"
_MARKUP = re.compile(
    rf"<\?xml|<!doctype|<(?!(?:{_INLINE_TAGS})\s)[a-z][\w:.-]*\s+[\w:-]+\s*=\s*[\"'\w]"
    r"|<(html|mteval|(src|ref|tst)set|tmx|doc|seg)>|<url>[^\n]*</url>\s*\n"
    # A line that is one tag, and then more tags; but not the tokens <s>, </s> and <unk>.
    r"|<(?!s>|unk>|pad>)[a-z][\w:.-]*>\s*\n\s*<(?!s>|/)[^\n]*</",
    re.IGNORECASE,
)
_JSON_START = re.compile(r'\[?\s*\{\s*"[^"\n]*"\s*:')
_CONLLU_START = re.compile(r"(#.*\n)*1(-\d+)?(\t[^\t\n]+){9}$", re.MULTILINE)
_ENDS_IN_TAG = re.compile(r"-DOCSTART-.*|\S.*\s(O|[BIESLU]-\S+)")
_COLUMN_NAME = r'"?[A-Za-z_][\w.-]*( \w+){0,2}"?'
_CSV_HEADER = re.compile(
    rf'({_COLUMN_NAME}|"")?(?P<delimiter>[,;|]){_COLUMN_NAME}([,;|].*)?', re.ASCII
)
_AS_IT_IS = 'To take its lines as they are, set the option `format` to "lines".'


def format_of(file: Source, chosen: str | None) -> str:
    """The format to read `file` in, if it can be read. `chosen` is the option `format`."""
    suffix = PurePosixPath(plain_name(file.name)).suffix.lower()
    if archive_stem(file.name):
        raise DataError(f"{file} is an archive within another. To read it, name it by that path.")
    if suffix in _PACKED or (not chosen and suffix in _DOCUMENTS | _DATA):
        raise DataError(
            f"{file} is a {suffix} file, which is not read. Save its text as plain lines, CSV or "
            "JSON Lines, in zip, tar or gzip if need be, or leave it out with a glob such as *.txt."
        )
    served = _BY_MEDIA_TYPE.get(file.info.media_type) if file.info and suffix != ".txt" else None
    return chosen or _BY_SUFFIX.get(suffix) or served or "lines"


def refuse_disguised(file: FileRange, head: bytes, as_sentences: bool = False) -> None:
    """Refuse what is no plain text and, if each line is to be an example, what is a table."""
    if file.start or file.as_is:
        return
    if (nul := head.find(b"\0", 0, _NUL_FREE_BYTES)) >= 0:
        raise file.fault(head.count(b"\n", 0, nul), HAS_NUL)
    top = head[:_NUL_FREE_BYTES].decode(errors="ignore").strip()
    if "\r" in top and "\n" not in top and len(head) < _NUL_FREE_BYTES:
        raise file.fault(0, f"{CR_LINE_ENDS} {_AS_IT_IS}")
    what = _kind_of_table(file, head, top) if as_sentences and top else ""
    if _JSON_START.match(top):
        what = 'JSON, not sentences. Set the option `format` to "jsonl".'
    elif _MARKUP.match(top):
        what = (
            "XML, SGML or HTML, not sentences. For <seg> elements, set the option `format` to "
            '"xml" or "tmx"; otherwise take the text out of it first.'
        )
    if what:
        raise DataError(f"{file.source} is {what} {_AS_IT_IS}")


def _kind_of_table(file: FileRange, head: bytes, top: str) -> str:
    first = next(_lines(head))
    if _CONLLU_START.match(top) or all(map(_ENDS_IN_TAG.fullmatch, _lines(head))):
        return "CoNLL, with a word and its tags on each line. Read it with the problem tagged."
    if (tabs := first.count("\t")) and all(line.count("\t") == tabs for line in _lines(head)):
        return (
            f"a table of {tabs + 1} tab-separated columns. Give the number of the text's column, "
            'from 0, in the option `columns`. If it has a header, set `format` to "tsv" and name '
            "the column in `field` instead. Pairs are read by the problem parallel."
        )
    header = _CSV_HEADER.fullmatch(first)
    rows = [row for _, row in first_rows(file, head, header["delimiter"], True)] if header else []
    is_one_column = first.strip('"') == "text" and "." not in plain_name(file.source.name)
    if is_one_column or (rows[1:] and is_even(rows[:-1] if rows[2:] else rows)):
        return 'CSV with a header. Set the option `format` to "csv", and name a column in `field`.'
    return ""


def _lines(head: bytes) -> Iterator[str]:
    """The first lines that are not blank, trimmed."""
    trimmed = (line.decode().strip() for line in io.BytesIO(head))
    return itertools.islice(filter(None, trimmed), _LINES_LOOKED_AT)
