"""Read the XML files of the validation and test sets."""

import itertools
import re
from pathlib import Path
from typing import Any, NamedTuple

import registry_core as rc
from registry_plugins.problems._iwslt.training import TRIMMED

# CDATA and comments are matched only so that the ampersands in them are passed over.
_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z))"
    r"|&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);)",
    re.DOTALL,
)


class _Segment(NamedTuple):
    key: tuple[str, str]
    line: int
    text: str


def read_segments(source: Path, target: Path) -> rc.Block:
    sources, targets = _segments(source), _segments(target)
    for one, other in itertools.zip_longest(sources, targets):
        if not one or not other or one.key != other.key:
            raise rc.DataError(
                f"The files are not aligned: {_place(source, one)} where {_place(target, other)}. "
                "Take both from one copy of the corpus."
            )
    return {"source": [each.text for each in sources], "target": [each.text for each in targets]}


def _place(path: Path, segment: _Segment | None) -> str:
    if not segment:
        return f"{path} has run out"
    talk, number = segment.key
    return f"{path}, line {segment.line}, has segment {number!r} of talk {talk!r}"


def _segments(path: Path) -> list[_Segment]:
    segments = []
    for element in _parse(path).iter("seg"):
        talk = element.getparent()
        if talk is None or talk.tag != "doc":
            raise rc.DataError(f"{path}, line {element.sourceline}: this seg is not in a doc.")
        key = talk.get("docid", ""), element.get("id", "")
        text = "".join(element.itertext()).strip(TRIMMED)
        segments.append(_Segment(key, element.sourceline, text))
    if not segments:
        raise rc.DataError(f"{path} has no segments (seg elements). Fetch the corpus again.")
    return segments


def _parse(path: Path) -> Any:
    from lxml import etree

    text = "\n".join(itertools.chain.from_iterable(rc.read_lines(path)))
    text = _BARE_AMPERSAND.sub(lambda match: match[1] or "&amp;", text)
    parser = etree.XMLParser(
        encoding="utf-8",
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        root: Any = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise rc.DataError(
            f"{path}, line {error.lineno or 1}: the XML is incomplete or ill-formed "
            f"({error.msg}). Fetch the corpus again."
        ) from error
    # A DOCTYPE left in the tree would supply default attributes.
    root.getroottree().docinfo.clear()
    return root
