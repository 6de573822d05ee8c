"""The problem `tagged`."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import attrs

import registry_core as rc
from registry_plugins.problems._own_text import OwnText
from registry_plugins.problems._own_text.classes import fault, not_a_class, numbers_by_cell

# In other CoNLL files, # and #hashtag are words.
_COMMENT = re.compile(r"# ?([\w.]+( [\w.]+)? = |(newdoc|newpar)\b|id [^\t ]*\d)")
_CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
_NOT_A_WORD = re.compile(r"#.*|\d+[-.]\d+")
_FORM_AND_UPOS, _FIRST_AND_LAST = (1, 3), (0, -1)
_NO_TAG = (-1, -100)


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

    def reader(self, split: str, files: Sequence[rc.io.Source]) -> rc.io.Reader:
        lists = super().reader(split, files)
        if not files or lists.format_of(files[0]) != "tsv":
            return lists
        columns = {"@lines": rc.io.Column("text")} | {v: lists.columns[v] for v in self.values}
        is_named_tsv = rc.io.Reader(["text"], format=self.format).format_of(files[0]) == "tsv"
        format = "lines" if is_named_tsv else self.format
        return attrs.evolve(lists, columns=columns, format=format, unit="paragraph")

    def convert(self, block: dict[str, Any]) -> rc.Block:
        if "@lines" in block:
            block["@words"], block["@tags"] = self._from_conll(block)
        classes = self.given_classes.get("tags") or tuple(self.classes.get("tags", ()))
        names = {
            cell: self.classes["tags"][n] for cell, n in numbers_by_cell(classes).items() if n >= 0
        }
        block["text"], block["tags"] = [], []
        for row, (words, tags) in enumerate(zip(block["@words"], block["@tags"], strict=True)):
            if cause := _mismatch(words, tags):
                raise fault(block, row, cause)
            starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
            spans = [
                (start, start + len(word), names.get(tag) if names else tag)
                for start, word, tag in zip(starts, words, tags, strict=False)
                if tag not in _NO_TAG
            ]
            if names and (unknown := [t for t in tags if t not in names and t not in _NO_TAG]):
                raise fault(block, row, not_a_class("tags", unknown[0], classes))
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
        words, tags, width = [], [], 0
        for row, sentence in enumerate(block["@lines"]):
            lines = sentence.split("\n")
            is_conllu = _CONLLU_ROW.fullmatch(lines[-1]) is not None
            rows = _rows_of_words(lines, is_conllu)
            word, tag = self.columns or (_FORM_AND_UPOS if is_conllu else _FIRST_AND_LAST)
            least = max(2, *(n + 1 if n >= 0 else -n for n in (word, tag)))
            for offset, cells in rows.items():
                width = width or len(cells)
                if len(cells) != width or width < least:
                    wanted = f"the lines above have {width}" if width >= least else f"needs {least}"
                    raise fault(
                        block,
                        row,
                        f"{rc.quote(lines[offset])} has {len(cells)} columns, but {wanted}. Each "
                        "line must hold a word and its tags, which the option `columns` picks.",
                        offset,
                    )
            words.append([cells[word] for cells in rows.values()])
            tags.append([cells[tag] for cells in rows.values()])
        return words, tags


def _rows_of_words(lines: list[str], is_conllu: bool) -> dict[int, list[str]]:
    """The cells of each line that holds a word, by its place among `lines`."""
    if is_conllu:
        # A range such as 1-2 repeats its words, and an empty node such as 8.1 is not in the text.
        every = (line.split("\t") for line in lines)
        return {n: cells for n, cells in enumerate(every) if not _NOT_A_WORD.fullmatch(cells[0])}
    rows = {}
    for number, line in enumerate(lines):
        if not (line.startswith("-DOCSTART-") or _COMMENT.match(line)):
            # Not str.split's own choice, since a word may hold U+00A0.
            cells = line.rstrip(" \t").split("\t") if "\t" in line else re.findall("[^ ]+", line)
            rows[number] = [cell.strip(" ") for cell in cells]
    return rows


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
