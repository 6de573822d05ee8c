"""Read translations from XML: memories in TMX, and the test sets of NIST and WMT.

XML is parsed strictly, with no entities and nothing fetched from outside.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from registry_core.errors import DataError, quote
from registry_core.io.compression import plain_name
from registry_core.io.formats.columns import Column, RawBlock
from registry_core.io.lines import FileRange, Tally, no_tally
from registry_core.io.sources import File, Source, open_file

_SAFE_PARSING = {
    **dict.fromkeys(["resolve_entities", "load_dtd"], False),
    **dict.fromkeys(["no_network", "remove_comments", "remove_pis"], True),
}
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the markup of the document that was translated, not its text.
_INLINE_CODES = {"bpt", "ept", "it", "ph", "ut"}
_BLOCK_UNITS = 1024
# Not str.strip's own choice, which would take U+00A0 and U+3000 too.
_TRIMMED = " \t\r\n"
_MOST_BYTES = 2**28
_REFERENCE = r"(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);"
# CDATA and comments are matched only so that the ampersands in them are passed over.
_BARE_AMPERSAND = rf"(?s)<!(\[CDATA\[.*?(?:\]\]>|\Z)|--.*?(?:-->|\Z))|&(?!{_REFERENCE})".encode()
_SGML_TAG = re.compile(r"<(/?)(doc|seg)\b([^<>]*)>", re.IGNORECASE)
_SGML_ID = re.compile(r"""\b(?:doc)?id\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", re.IGNORECASE)
_SIDES = {"source": "src", "text": "src", "target": "ref"}


class Segment(NamedTuple):
    """One `<seg>` element of a translation test set."""

    key: tuple[str, str]
    """The ids of its document and of itself."""
    line: int
    """Its line in the file."""
    text: str
    """Its text, trimmed."""
    side: tuple[str, str, str] = ("", "", "")
    """In WMT's XML: src, ref or hyp, its language, and its translator."""


def read_memory(file: FileRange, columns: Sequence[Column], tally: Tally) -> Iterator[RawBlock]:
    """The columns of a translation memory are languages."""
    languages: dict[str, None] = {}

    @functools.lru_cache  # Nearly all units have the same languages.
    def chosen(offered: tuple[str, ...]) -> list[Any]:
        languages.update(dict.fromkeys(offered))
        matching = ([each for each in offered if _is_language(each, c)] for c in columns)
        return [min(each, key=len, default=None) for each in matching]

    def rows() -> Iterator[tuple[Any, ...]]:
        for line, unit in _units(file):
            if None in (found := chosen(tuple(unit))):
                tally("units that lack a side skipped", 1)
            else:
                yield line, *[_text(file, unit[language]) for language in found]

    rest = rows()
    while some := list(itertools.islice(rest, _BLOCK_UNITS)):
        lines, *cells = zip(*some, strict=True)
        yield RawBlock([*cells], np.array(lines), file.place)
    for column in columns:
        if not any(_is_language(each, column) for each in languages):
            raise column.missing(file.source, "language", languages)


def _units(file: FileRange) -> Iterator[tuple[int, dict[str, Any]]]:
    """The line of each `tu`, and its first `seg` of each language."""
    with open_file(file.source) as stream, _parsing(file) as etree:
        for _, unit in etree.iterparse(stream, tag="{*}tu", **_SAFE_PARSING):
            segments: dict[str, Any] = {}
            for segment in unit.iter("{*}seg"):  # Quicker than a search of each tuv.
                variant = segment.getparent()
                if variant.getparent() is unit and variant.tag.rpartition("}")[2] == "tuv":
                    segments.setdefault(variant.get(_XML_LANG) or variant.get("lang", ""), segment)
            yield unit.sourceline, segments
            while unit.getprevious() is not None:
                del unit.getparent()[0]


def _text(file: FileRange, element: Any) -> str:
    texts = [element.text or ""]
    for child in element:
        if not isinstance(child.tag, str):
            cause = f"the entity {child.text} is not read. Write the characters that it stands for."
            raise file.fault(element.sourceline - 1, cause)
        if child.tag.rpartition("}")[2] not in _INLINE_CODES:
            texts.append(_text(file, child))
        texts.append(child.tail or "")
    return "".join(texts)


def read_segments(file: File, encoding: str = "utf-8") -> list[Segment]:
    """Every segment of `file`, trimmed, in order. A bare & is text."""
    return _segments(FileRange(Source.of(file), encoding=encoding), no_tally)


def _segments(file: FileRange, tally: Tally) -> list[Segment]:
    source, data = file.source, bytearray()
    for block in file.blocks(tally):
        data += block
        if len(data) > _MOST_BYTES:
            raise DataError(f"{source} is over the limit of {_MOST_BYTES >> 20} MiB for segments.")
    is_sgml = plain_name(source.name).lower().endswith((".sgm", ".sgml"))
    segments = list(_from_sgml(file, data.decode()) if is_sgml else _from_xml(file, data[:-1]))
    if not segments:
        raise DataError(f"{source} has no segments (seg elements). Other XML is not read.")
    return segments


def _from_xml(file: FileRange, data: bytearray) -> Iterator[Segment]:
    escaped = re.sub(_BARE_AMPERSAND, lambda match: match[0] if match[1] else b"&amp;", data)
    with _parsing(file) as etree:
        root = etree.fromstring(escaped, etree.XMLParser(encoding="utf-8", **_SAFE_PARSING))
    # A DOCTYPE left in the tree would supply default attributes.
    root.getroottree().docinfo.clear()
    for _, run in itertools.groupby(root.iter("seg"), lambda each: each.getparent()):
        elements, side = list(run), ("", "", "")
        if (document := next(elements[0].iterancestors("doc"), None)) is None:
            advice = 'For a translation memory, set the option `format` to "tmx".'
            raise file.fault(elements[0].sourceline - 1, f"this seg is not in a doc. {advice}")
        for each in elements[0].iterancestors("src", "ref", "hyp", "supplemental"):
            side = each.tag, each.get("lang", ""), each.get("translator", "")
        name = document.get("docid", document.get("id", ""))
        for each in elements:
            text = "".join(each.itertext()) if len(each) else each.text or ""
            yield Segment((name, each.get("id", "")), each.sourceline, text.strip(_TRIMMED), side)


def _from_sgml(file: FileRange, text: str) -> Iterator[Segment]:
    """These files leave < and & in their text as they are, which no XML parser accepts."""
    import html

    follows = {"doc": ("/doc",), "seg": ("doc", "/seg"), "/seg": ("seg",), "/doc": ("doc", "/seg")}
    last, line, place = "/doc", 1, 0
    ids: dict[str, str] = {}
    for tag in _SGML_TAG.finditer(text):
        name, before = tag[1] + tag[2].lower(), text[place : tag.start()]
        if last not in follows[name]:
            raise file.fault(line - 1, f"the SGML is ill-formed: <{name}> follows <{last}>.")
        if name == "/seg":
            plain = re.sub(f"&{_REFERENCE}", lambda match: html.unescape(match[0]), before)
            yield Segment((ids["doc"], ids["seg"]), line, plain.strip(_TRIMMED))
        ids[name] = "".join(found.groups("")) if (found := _SGML_ID.search(tag[3])) else ""
        last, line, place = name, line + text.count("\n", place, tag.end()), tag.end()
    if last != "/doc":
        raise file.fault(line - 1, "the SGML is incomplete. Fetch the file again.")


def read_test_set(
    files: Sequence[FileRange], columns: Sequence[Column], tally: Tally
) -> Iterator[RawBlock]:
    """Columns from one file each, or all from one file of WMT's, paired by document and id."""
    found = [_segments(file, tally) for file in files]
    kinds = {each.side[0] for each in found[0]} - {""}  # Only WMT's XML has any.
    sides = [_side(files[0], found[0], columns[0])]
    if files[1:] or (columns[1:] and ("ref" in kinds or columns[1].is_required)):
        if not files[1:] and not kinds:
            advice = " Give the two sides in options such as test_source and test_target."
            raise columns[1].missing(files[0].source, "side", [str(columns[0].name)], advice)
        sides.append(_side(files[-1], found[-1], columns[1]))
    if [each.key for each in sides[0]] != [each.key for each in sides[-1]]:
        ours, theirs = _by_key(files[0], sides[0]), _by_key(files[-1], sides[1])
        # WMT's files also hold test suites, which have no reference.
        if (lone := ours.keys() ^ theirs.keys()) and not kinds:
            raise DataError(
                f"Only one of {files[0].source} and {files[1].source} has the document and id "
                f"{quote(min(lone))}. Take both files from one copy of the corpus."
            )
        tally("segments that lack a side skipped", len(lone))
        sides = [[side[key] for key in ours if key in theirs] for side in (ours, theirs)]
    texts = [[segment.text for segment in side] for side in sides]
    lines = np.array([segment.line for segment in sides[0]], np.int64)
    lacking = [[""] * len(lines)] * (len(columns) - len(sides))
    yield RawBlock([*texts, *lacking], lines, files[0].place)


def _side(file: FileRange, segments: list[Segment], column: Column) -> list[Segment]:
    """Of WMT's XML, the source, the first reference, or the first of those in a language."""
    if not segments[0].side[0]:
        return segments
    wanted = _SIDES.get(str(column.name))
    chosen: dict[str, tuple[str, str, str]] = {}
    for each in segments:
        kind, language, _ = each.side
        if kind == wanted or (kind in ("src", "ref") and _is_language(language, column)):
            chosen.setdefault(each.key[0], each.side)
    languages = sorted({each.side[1] for each in segments})
    if not chosen:
        raise column.missing(file.source, "side or language", languages)
    if wanted and len({side[1] for side in chosen.values()}) > 1:
        option = column.option or column.name
        raise DataError(f"{file.source} holds {', '.join(languages)}. Name one in `{option}`.")
    return [each for each in segments if chosen.get(each.key[0]) == each.side]


def _by_key(file: FileRange, segments: list[Segment]) -> dict[tuple[str, str], Segment]:
    keyed: dict[tuple[str, str], Segment] = {}
    for each in segments:
        if keyed.setdefault(each.key, each) is not each:
            raise file.fault(each.line - 1, f"the document and id {quote(each.key)} come twice.")
    return keyed


def _is_language(code: str, column: Column) -> bool:
    """In any letter case. A language also stands for its regions: de for de-DE."""
    found, wanted = (each.lower().replace("_", "-") for each in (code, str(column.name)))
    return found == wanted or found.startswith(f"{wanted}-")


@contextlib.contextmanager
def _parsing(file: FileRange) -> Iterator[Any]:
    """Gives lxml's `etree`, and explains its failures."""
    from lxml import etree

    try:
        yield etree
    except etree.XMLSyntaxError as error:
        cause = f"the XML is incomplete or ill-formed ({' '.join(error.msg.split())})."
        raise file.fault((error.lineno or 1) - 1, f"{cause} Fetch or save it again.") from error
