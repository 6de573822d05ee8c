"""Read a translation memory. Its columns are languages."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from registry_core.errors import ConfigError, DataError
from registry_core.io.formats.columns import Column, RawBlock
from registry_core.io.formats.markup import SAFE_PARSING, is_language, parsing
from registry_core.io.lines import FileRange, Tally
from registry_core.io.sources import Source, open_file

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the markup of the document that was translated, not its text.
_INLINE_CODES = {"bpt", "ept", "it", "ph", "ut"}
_BLOCK_UNITS = 1024


def read(source: Source, columns: Sequence[Column], tally: Tally) -> Iterator[RawBlock]:
    if any(column.kind != "text" for column in columns):
        raise ConfigError(f"{source} is a translation memory, which has no values.")
    wanted = [str(column.name) for column in columns]
    languages: dict[str, None] = {}

    @functools.lru_cache  # Nearly all units have the same languages.
    def variants(offered: tuple[str, ...]) -> list[Any]:
        languages.update(dict.fromkeys(offered))
        matching = ([each for each in offered if is_language(each, one)] for one in wanted)
        return [min(each, key=len, default=None) for each in matching]

    def rows() -> Iterator[tuple[Any, ...]]:
        for line, unit in _units(source):
            if None in (found := variants(tuple(unit))):
                tally("units that lack a side skipped", 1)
            else:
                yield line, *[_text(source, unit[language]) for language in found]

    rest = rows()
    while some := list(itertools.islice(rest, _BLOCK_UNITS)):
        lines, *cells = zip(*some, strict=True)
        yield RawBlock([*cells], np.array(lines), FileRange(source).place)
    for column, language in zip(columns, wanted, strict=True):
        if not any(is_language(each, language) for each in languages):
            raise DataError(f"{source} has {column.absence('language', languages)}")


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
