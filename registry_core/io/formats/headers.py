"""Recognise a first row that may be a header, in a table that was said or seen to have none."""

import re
from collections.abc import Sequence

from registry_core.io.formats.cells import NUMBER

_ISO_639_1 = (
    "aa ab af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de "
    "dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz "
    "ia id ie ig ii ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li "
    "ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os "
    "pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te "
    "tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu"
)
_OTHER_CODES = (
    "afr amh ara arb ben bul cat ces chi cmn cn cze dan deu dut ell eng epo est eus fas fin fra "
    "fre ger glg gre guj hau heb hin hrv hun hye ibo ind isl ita jp jpn kan kat kaz khm kor lat "
    "lav lit mal mar msa mya nep nld nob nor pan pes pol por ron rum rus sin slk slv som spa srp "
    "swa swe swh tam tel tgl tha tur ukr urd uzb vie xho yor yue zho zul"
)
_NAMES = (
    "arabic bengali chinese czech danish dutch english finnish french german greek hebrew hindi "
    "hungarian indonesian italian japanese korean persian polish portuguese romanian russian "
    "spanish swahili swedish tamil thai turkish ukrainian urdu vietnamese "
    "src tgt trg source target input output original translation question answer prompt response"
)
_KNOWN = frozenset(f"{_ISO_639_1} {_OTHER_CODES} {_NAMES}".split())
# As in de-DE, zh_Hans, en_text and source_sentence. Any code counts before a script: ace_Latn.
_HEAD = re.compile(r"([a-z]+)(?:[-_][a-z0-9]+){0,2}")
_WITH_SCRIPT = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")
_IDENTIFIER = re.compile(r"[a-z_][a-z0-9_]*")


def may_be_header(rows: Sequence[list[str]], texts: Sequence[int]) -> bool:
    """Whether the first of `rows` is unlike the others. `texts` are the places of the texts."""
    first, *rest = ([cell.strip() for cell in row] for row in rows if len(row) == len(rows[0]))
    heads = [first[place].strip('"') for place in texts]
    if heads == ["text"] or (len(set(heads)) == 2 and all(map(_names_a_side, heads))):
        return True
    if not rest:
        return False
    if first[1:] and _are_identifiers(first) and not _are_identifiers(rest[0]):
        return True
    # A name above a column of numbers.
    others = (place for place in range(len(first)) if first[place] and place not in texts)
    return not any(map(NUMBER.fullmatch, first)) and any(
        all(NUMBER.fullmatch(row[place]) for row in rest) for place in others
    )


def _are_identifiers(cells: list[str]) -> bool:
    return all(map(_IDENTIFIER.fullmatch, cells))


def _names_a_side(cell: str) -> bool:
    head = _HEAD.fullmatch(cell.lower())
    return bool(_WITH_SCRIPT.fullmatch(cell) or (head and head[1] in _KNOWN))
