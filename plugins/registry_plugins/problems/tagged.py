"""The problem `tagged`."""

import re
from typing import Any

import attrs

import registry_core as rc
from registry_plugins.problems._own_text import OwnText
from registry_plugins.problems._own_text.classes import fault, not_a_class, numbers_by_cell

# Comments, and a header such as "token tag". Outside CoNLL-U, # and #hashtag are words.
_REMARK = re.compile(
    r"-DOCSTART-|# ?([\w.]+( [\w.]+)? = |(newdoc|newpar)\b|id [^\t ]*\d)"
    r"|(?i:(token|word)s?\s(.*[\s_])?(tag|label)s?$)"
)
_CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
# A range such as 1-2 repeats its words, and an empty node such as 8.1 is not in the text.
_NOT_A_WORD = re.compile(r"#|\d+[-.]\d+\t")
_FORM_AND_UPOS, _FIRST_AND_LAST = (1, 3), (0, -1)
_NO_TAG = {-1, -100}


@attrs.frozen(kw_only=True)
class Tagged(OwnText):
    """Your own sentences with a tag on each word, as for named entities or parts of speech.

    A file is CoNLL, with a word and its tags on each line and blank lines between sentences, or
    CoNLL-U. `columns` gives the numbers, from 0, of the word and its tag: by default the first and
    the last, or in CoNLL-U the form and UPOS. JSON, Parquet, the Hub and rows in memory have two
    lists instead, which `field` and `tags_field` name.

    The text is the words joined by spaces. The track `tags` has each word's class on its first
    token, and -100 elsewhere. The other options are as for the problem text.
    """

    field: str = "tokens"
    tags_field: str = "tags"

    tracks = {"tags": rc.Track("text", rc.Label)}  # noqa: RUF012

    def wanted(self, split: str) -> dict[str, rc.io.Column]:
        if len(self.columns) not in (0, 2):
            raise rc.ConfigError("The option columns takes two numbers: of the word and its tag.")
        return {
            "@words": rc.io.Column(self.field, "list", "field"),
            "@tags": rc.io.Column(self.tags_field, "list", "tags_field"),
        }

    def reader_of(self, file: rc.io.Source, usual: rc.io.Reader) -> rc.io.Reader:
        """Plain or tab-separated text is CoNLL, which is read a sentence at a time."""
        found = rc.io.Reader(["text"], format=self.format).format_of(file)
        if found not in ("lines", "tsv"):
            return usual
        columns = {"@lines": rc.io.Column("text")} | {v: usual.columns[v] for v in self.values}
        format = "lines" if found == "tsv" else self.format
        return attrs.evolve(
            usual, columns=columns, format=format, unit="paragraph", keep_blank=False
        )

    def convert(self, block: dict[str, Any]) -> rc.Block:
        if "@lines" in block:
            block["@words"], block["@tags"] = self._from_conll(block)
        classes = self.given_classes.get("tags") or tuple(self.classes.get("tags", ()))
        by_cell = numbers_by_cell(classes)
        names = {cell: self.classes["tags"][n] for cell, n in by_cell.items() if n >= 0}
        block["text"], block["tags"] = [], []
        for row, (words, tags) in enumerate(zip(block["@words"], block["@tags"], strict=True)):
            if cause := _mismatch(words, tags):
                raise fault(block, row, cause)
            spans, start = [], 0
            for word, tag in zip(words, tags, strict=True):
                if tag not in _NO_TAG:
                    if names and tag not in names:
                        raise not_a_class(block, row, "tags", tag, classes)
                    spans.append((start, start + len(word), names.get(tag, tag)))
                start += len(word) + 1
            rc.tally("words with no tag", len(words) - len(spans))
            block["text"].append(" ".join(words))
            block["tags"].append(spans)
        if "@lines" not in block:
            rc.tally("blank lines skipped", block["text"].count(""))
        return rc.take_rows(block, list(map(bool, block["text"])))

    @property
    def _labels(self) -> dict[str, str]:
        return super()._labels | {"tags": self.tags_field}

    def _from_conll(self, block: rc.Block) -> tuple[list[list[str]], list[list[str]]]:
        is_conllu = _is_conllu(block)
        word, tag = self.columns or (_FORM_AND_UPOS if is_conllu else _FIRST_AND_LAST)
        is_no_word = (_NOT_A_WORD if is_conllu else _REMARK).match
        least = max(2, word + 1, tag + 1, -word, -tag)
        width = 0  # That of the first line, which all others must have.
        words, tags = [], []
        for row, sentence in enumerate(block["@lines"]):
            lines = [line for line in sentence.split("\n") if not is_no_word(line)]
            rows = list(map(_cells, lines))
            if rows and not width:
                width = max(least, len(rows[0]))
            if set(map(len, rows)) - {width}:
                line, cells = next(p for p in zip(lines, rows, strict=True) if len(p[1]) != width)
                cause = (
                    f"{rc.quote(line)} has {len(cells)} columns, not {width}. Each line must hold "
                    "a word and its tags, which the option `columns` picks."
                )
                raise fault(block, row, cause, sentence.split("\n").index(line))
            words.append([cells[word] for cells in rows])
            tags.append([cells[tag] for cells in rows])
        return words, tags


def _is_conllu(block: rc.Block) -> bool:
    """A sentence's last line tells, unless it is a comment that stands alone."""
    last_lines = (sentence.rpartition("\n")[2] for sentence in block["@lines"])
    if line := next((each for each in last_lines if not each.startswith("#")), None):
        return _CONLLU_ROW.fullmatch(line) is not None
    origins = rc.origins_of(block)
    return origins is not None and ".conllu" in origins[0][0].lower()


def _cells(line: str) -> list[str]:
    """Between tabs a word may hold spaces, and anywhere it may hold U+00A0."""
    cells = line.rstrip(" \t").split("\t") if "\t" in line else filter(None, line.split(" "))
    return [cell.strip(" ") for cell in cells]


def _mismatch(words: list[Any], tags: list[Any]) -> str:
    if len(words) != len(tags):
        return f"there are {len(words)} tokens and {len(tags)} tags. Each token needs one tag."
    if set(map(type, words)) - {str} or not all(words):
        word = next(each for each in words if not isinstance(each, str) or not each)
        return f"the token {rc.quote(word)} is no word. Remove it, and its tag."
    if set(map(type, tags)) - {str, int} or "" in tags:
        tag = next(each for each in tags if type(each) not in (str, int) or each == "")
        return f"the tag {rc.quote(tag)} is neither a name nor a whole number."
    return ""


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"tagged": Tagged}
