"""Read a translation memory. Its columns are languages."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from registry_core.errors import ConfigError, DataError
from registry_core.io.formats.columns import Column, RawBlock
from registry_core.io.formats.markup import SAFE_PARSING, is_language, parsing
from registry_core.io.lines import FileRange, Tally
from registry_core.io.opening import open_file
from registry_core.io.sources import Source

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the markup of the document that was translated, not its text.
_INLINE_CODES = {"bpt", "ept", "it", "ph", "ut"}
_BLOCK_CHARACTERS = 2**18


def read(source: Source, columns: Sequence[Column], tally: Tally) -> Iterator[RawBlock]:
    if any(column.kind != "text" for column in columns):
        raise ConfigError(f"{source} is a translation memory, which has no values.")
    wanted = [str(column.name) for column in columns]
    rows: list[list[str]] = []
    lines: list[int] = []
    languages: dict[str, None] = {}
    size = 0

    @functools.lru_cache  # Nearly all units have the same languages.
    def variants(offered: tuple[str, ...]) -> list[Any]:
        languages.update(dict.fromkeys(offered))
        matching = ([each for each in offered if is_language(each, one)] for one in wanted)
        return [min(each, key=len, default=None) for each in matching]

    def block() -> RawBlock:
        cells = [[row[n] for row in rows] for n in range(len(wanted))]
        return RawBlock([*cells], np.array(lines, np.int64), FileRange(source).place)

    for line, unit in _units(source):
        if None in (found := variants(tuple(unit))):
            tally("units that lack a side skipped", 1)
            continue
        rows.append([_text(source, unit[language]) for language in found])
        lines.append(line)
        size += sum(map(len, rows[-1])) + 1
        if size > _BLOCK_CHARACTERS:
            yield block()
            rows, lines, size = [], [], 0
    for column, language in zip(columns, wanted, strict=True):
        if not any(is_language(each, language) for each in languages):
            raise DataError(f"{source} has {column.absence('language', languages)}")
    yield block()


def _units(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """The line of each `tu`, and its first `seg` of each language."""
    with open_file(source) as file, parsing(source) as etree:
        for _, unit in etree.iterparse(file, tag="{*}tu", **SAFE_PARSING):
            segments: dict[str, Any] = {}
            for segment in unit.iter("{*}seg"):  # Quicker than a search of each tuv.
                variant = segment.getparent()
                if variant.getparent() is unit and variant.tag.rpartition("}")[2] == "tuv":
                    segments.setdefault(variant.get(_XML_LANG) or variant.get("lang", ""), segment)
            yield unit.sourceline, segments
            while unit.getprevious() is not None:
                del unit.getparent()[0]


def _text(source: Source, element: Any) -> str:
    texts = [element.text or ""]
    if not len(element):
        return str(texts[0])
    for child in element:
        if not isinstance(child.tag, str):
            raise DataError(
                f"{source}, line {element.sourceline}: the entity {child.text} is not read. "
                "Write the characters that it stands for."
            )
        if child.tag.rpartition("}")[2] not in _INLINE_CODES:
            texts.append(_text(source, child))
        texts.append(child.tail or "")
    return "".join(texts)
