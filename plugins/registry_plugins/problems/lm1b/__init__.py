"""The problems `lm1b/subword`, `lm1b/char` and `lm1b/word`."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

import registry_core as rc
from registry_plugins.problems.lm1b import layout
from registry_plugins.problems.lm1b.cleaning import Cleaner

_PUBLISHED = {
    "train": {"examples": 30_301_028},
    "valid": {"examples": 6_075, "words": 159_658},
    "test": {"examples": 306_688, "words": 8_096_699},
}
_LINES_LEARNED_FROM = 63_000
# Cleaning and encoding make many NumPy calls for each block, so large blocks pay.
_BLOCK_BYTES = 2**20


@attrs.frozen
class _Lm1b(rc.Problem):
    path: rc.io.Source | None = None
    vocab: rc.io.Source | None = None

    splits = ("train", "valid", "test")
    task = "language modelling"
    languages = ("en",)
    size = "30,301,028 rows, 1.8 GB"
    checked = "The counts of valid and test, on the 50 held-out files."
    citation = (
        "Chelba, Mikolov, Schuster, Ge, Brants, Koehn and Robinson (2013). One Billion Word "
        "Benchmark for Measuring Progress in Statistical Language Modeling. arXiv:1312.3005."
    )
    license = "The benchmark's scripts are Apache-2.0; its text is news from the WMT 2011 crawl."

    def parts(self, split: str) -> list[rc.io.Source]:
        return layout.split_files(self.path, split)

    def files(self, split: str) -> list[Path | rc.io.Source]:
        # The word list first, so that its absence shows before the long download.
        return [self._word_list, *(part.path or part for part in self.parts(split))]

    def published_counts(self, split: str) -> Mapping[str, int]:
        return _PUBLISHED[split]

    def remarks(self) -> list[str]:
        words = len(layout.read_word_list(self._word_list))
        if words in (layout.PUBLISHED_WORDS, layout.PUBLISHED_WORDS - 1):
            return []
        return [
            f"The word list differs from the published one: it has {words:,} entries, "
            f"not {layout.PUBLISHED_WORDS:,}."
        ]

    @functools.cached_property
    def _word_list(self) -> Path:
        if self.vocab and not self.vocab.is_file():
            raise rc.DataError(f"The word list {self.vocab} does not exist.")
        return self.vocab.fetch() if self.vocab else layout.word_list(self.path)


@attrs.frozen
class _Cleaned(_Lm1b):
    fit_texts_is_sample = True

    def read(self, part: rc.io.Source) -> Iterator[rc.Block]:
        status = self._word_list.stat()
        cleaner = _cleaner(self._word_list, (status.st_mtime_ns, status.st_ctime_ns))
        for lines in rc.read_lines(part, block_bytes=_BLOCK_BYTES):
            yield {"text": cleaner.clean(lines)}

    def fit_texts(self) -> Iterator[rc.Block]:
        wanted = _LINES_LEARNED_FROM
        for part in self.parts("train"):
            for block in self.read(part):
                yield {"text": block["text"][:wanted]}
                wanted -= len(block["text"])
                if wanted <= 0:
                    return


@functools.lru_cache(maxsize=1)
def _cleaner(word_list: Path, _version: object) -> Cleaner:
    return Cleaner(layout.read_word_list(word_list))


@attrs.frozen
class Lm1bSubword(_Cleaned):
    """The One Billion Word benchmark in Tensor2Tensor's subwords.

    Words outside the word list become UNK. The vocabulary is learned from the first 63,000 lines.
    `path` is the archive, the unpacked folder, or a folder that holds either; the word list
    vocab-2016-09-10.txt lies beside it or is named by `vocab`. With no `path`, both are downloaded
    (1.8 GB). The split test contains valid.
    """


@attrs.frozen
class Lm1bChar(_Cleaned):
    """The One Billion Word benchmark as bytes of UTF-8.

    The text and the options are those of lm1b/subword.
    """

    def default_encoder(self) -> str:
        return "byte"


@attrs.frozen
class Lm1bWord(_Lm1b):
    """The One Billion Word benchmark with the ids of its list of 793,471 words.

    Examples are the lines as they are. The options are those of lm1b/subword. </S> is EOS, <S> is
    BOS and is not stored, and there is no pad id.
    """

    def read(self, part: rc.io.Source) -> Iterator[rc.Block]:
        for lines in rc.read_lines(part, block_bytes=_BLOCK_BYTES):
            yield {"text": lines}

    def default_encoder(self) -> rc.Encoder:
        return rc.encoder("word", vocab=self._word_list, skip=layout.MARKER)


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {
        "lm1b/subword": Lm1bSubword,
        "lm1b/char": Lm1bChar,
        "lm1b/word": Lm1bWord,
        "languagemodel_lm1b32k": Lm1bSubword,
        "languagemodel_lm1b_characters": Lm1bChar,
    }
