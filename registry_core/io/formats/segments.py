"""Read the `seg` elements of translation test sets: NIST's XML and SGML, and WMT's XML."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from registry_core.errors import ConfigError, DataError, quote
from registry_core.io.compression import plain_name
from registry_core.io.formats.columns import Column, RawBlock
from registry_core.io.formats.markup import SAFE_PARSING, is_language, parsing
from registry_core.io.lines import FileRange, Tally, no_tally
from registry_core.io.sources import File, Source

# Not str.strip's own choice, which would take U+00A0 and U+3000 too.
_TRIMMED = " \t\r\n"
_MOST_BYTES = 2**28
_REFERENCE = r"(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);"
_NO_REFERENCE = f"&(?!{_REFERENCE})".encode()
# CDATA and comments are matched only so that the ampersands in them are passed over.
_BARE_AMPERSAND = rb"(?s)(<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z))|" + _NO_REFERENCE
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


def read_segments(file: File, encoding: str = "utf-8") -> list[Segment]:
    """Every segment of `file`, trimmed, in order. A bare & is text."""
    return _segments(FileRange(Source.of(file), encoding=encoding), no_tally)


def _segments(file: FileRange, tally: Tally) -> list[Segment]:
    source, blocks, size = file.source, [], 0
    for data in file.blocks(tally):
        blocks.append(data)
        if (size := size + len(data)) > _MOST_BYTES:
            raise DataError(f"{source} is over the limit of {_MOST_BYTES >> 20} MiB for segments.")
    blocks[-1:] = [each.removesuffix(b"\n") for each in blocks[-1:]]
    data = b"".join(blocks)
    is_sgml = plain_name(source.name).lower().endswith((".sgm", ".sgml"))
    segments = list(_from_sgml(source, data.decode()) if is_sgml else _from_xml(source, data))
    if not segments:
        raise DataError(f"{source} has no segments (seg elements). Other XML is not read.")
    return segments


def _from_xml(source: Source, data: bytes) -> Iterator[Segment]:
    if re.search(_NO_REFERENCE, data):  # Far quicker than the full pattern.
        data = re.sub(_BARE_AMPERSAND, lambda match: match[1] or b"&amp;", data)
    with parsing(source) as etree:
        root = etree.fromstring(data, etree.XMLParser(encoding="utf-8", **SAFE_PARSING))
    # A DOCTYPE left in the tree would supply default attributes.
    root.getroottree().docinfo.clear()
    parent = object()
    for each in root.iter("seg"):
        if each.getparent() is not parent:
            parent, (document, side) = each.getparent(), _surroundings(source, root, each)
        text = "".join(each.itertext()) if len(each) else each.text or ""
        yield Segment((document, each.get("id", "")), each.sourceline, text.strip(_TRIMMED), side)


def _surroundings(source: Source, root: Any, element: Any) -> tuple[str, tuple[str, str, str]]:
    """The id of a segment's document, and its side."""
    document = next(element.iterancestors("doc"), None)
    if document is None:
        tmx = ' For a translation memory, set the option `format` to "tmx".' * (root.tag == "tmx")
        raise DataError(f"{source}, line {element.sourceline}: this seg is not in a doc.{tmx}")
    side = "", "", ""
    for each in element.iterancestors("src", "ref", "hyp", "supplemental"):
        side = each.tag, each.get("lang", ""), each.get("translator", "")
    return document.get("docid", document.get("id", "")), side


def _from_sgml(source: Source, text: str) -> Iterator[Segment]:
    """These files leave < and & in their text as they are, which no XML parser accepts."""
    import html

    follows = {"doc": ("/doc",), "seg": ("doc", "/seg"), "/seg": ("seg",), "/doc": ("doc", "/seg")}
    last, line, place = "/doc", 1, 0
    ids: dict[str, str] = {}
    for tag in _SGML_TAG.finditer(text):
        name, before = tag[1] + tag[2].lower(), text[place : tag.start()]
        if last not in follows[name]:
            raise DataError(
                f"{source}, line {line}: the SGML is ill-formed: <{name}> follows <{last}>."
            )
        if name == "/seg":
            plain = re.sub(f"&{_REFERENCE}", lambda match: html.unescape(match[0]), before)
            yield Segment((ids["doc"], ids["seg"]), line, plain.strip(_TRIMMED))
        ids[name] = "".join(found.groups("")) if (found := _SGML_ID.search(tag[3])) else ""
        last, line, place = name, line + text.count("\n", place, tag.end()), tag.end()
    if last != "/doc":
        raise DataError(f"{source}, line {line}: the SGML is incomplete. Fetch the file again.")


def read(files: Sequence[FileRange], columns: Sequence[Column], tally: Tally) -> RawBlock:
    """Columns from one file each, or all from one file of WMT's, paired by document and id."""
    if any(column.kind != "text" for column in columns):
        raise ConfigError(f"{files[0].source} holds segments, which have no values.")
    found = [_segments(file, tally) for file in files]
    kinds = {each.side[0] for each in found[0]} - {""}  # Only WMT's XML has any.
    sides = [_side(files[0].source, found[0], columns[0])]
    if files[1:] or (columns[1:] and ("ref" in kinds or columns[1].is_required)):
        if not files[1:] and not kinds:
            raise columns[1].missing(
                f"{files[0].source} holds one side only. Give the two sides in options such as "
                "test_source and test_target."
            )
        sides.append(_side(files[-1].source, found[-1], columns[1]))
        # WMT's files also hold test suites, which have no reference.
        sides = _paired([files[0].source, files[-1].source], sides, tally if kinds else None)
    texts = [[segment.text for segment in side] for side in sides]
    lines = np.array([segment.line for segment in sides[0]], np.int64)
    lacking = [[""] * len(lines)] * (len(columns) - len(sides))
    return RawBlock([*texts, *lacking], lines, files[0].place)


def _paired(
    sources: list[Source], sides: list[list[Segment]], tally: Tally | None
) -> list[list[Segment]]:
    """A segment with no partner is counted if there is a `tally`, and else an error."""
    if [each.key for each in sides[0]] == [each.key for each in sides[1]]:
        return sides
    keyed = list(map(_by_key, sources, sides))
    for n in (0, 1):
        for lone in (each for each in sides[n] if each.key not in keyed[1 - n]):
            if not tally:
                raise DataError(
                    f"{sources[n]}, line {lone.line}: {_named(lone)} is not in {sources[1 - n]}. "
                    "Take both files from one copy of the corpus."
                )
            tally("segments that lack a side skipped", 1)
    return [[each[key] for key in keyed[0] if key in keyed[1]] for each in keyed]


def _side(source: Source, segments: list[Segment], column: Column) -> list[Segment]:
    """Of WMT's XML, the source, the first reference, or the first of those in a language."""
    if not segments[0].side[0]:
        return segments
    name = str(column.name)
    chosen: dict[str, tuple[str, str, str]] = {}
    for each in segments:
        kind, language, _ = each.side
        if kind == _SIDES.get(name) or (kind in ("src", "ref") and is_language(language, name)):
            chosen.setdefault(each.key[0], each.side)
    languages = sorted({each.side[1] for each in segments})
    if not chosen:
        raise column.missing(f"{source} has {column.absence('side or language', languages)}")
    if name in _SIDES and len({side[1] for side in chosen.values()}) > 1:
        raise DataError(
            f"{source} holds {', '.join(languages)}. Name one in `{column.option or name}`."
        )
    return [each for each in segments if chosen.get(each.key[0]) == each.side]


def _by_key(source: Source, segments: list[Segment]) -> dict[tuple[str, str], Segment]:
    keyed: dict[tuple[str, str], Segment] = {}
    for each in segments:
        if keyed.setdefault(each.key, each) is not each:
            raise DataError(
                f"{source}, line {each.line}: {_named(each)} comes twice. Keep one translation."
            )
    return keyed


def _named(segment: Segment) -> str:
    return f"segment {quote(segment.key[1])} of document {quote(segment.key[0])}"
