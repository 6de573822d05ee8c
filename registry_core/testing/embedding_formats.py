"""The checks of an EmbeddingFormat."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from registry_core.embeddings.table import Embeddings
from registry_core.errors import Error
from registry_core.kinds.embedding_format import EmbeddingFormat
from registry_core.registry.options import options_of
from registry_core.testing.contract import Contract, contents, new_folder, require, require_pickles

_WORDS = ("owl", "naïve", "7", "中文", ",", "no\xa0break", "moss")
_HARD_VALUES = (-0.0, 1e-45, 7.038531e-26, 3.4028235e38, 0.1)


class EmbeddingFormatContract(Contract[EmbeddingFormat]):
    """The checks for an embedding format. Tables have the plugin's `dim` columns, or else five."""

    writes_files = True

    @classmethod
    def options_for(cls, plugin: type[EmbeddingFormat], given: Mapping[str, Any]) -> dict[str, Any]:
        return super().options_for(
            plugin, {"dim": 5, **given} if "dim" in options_of(plugin) else given
        )

    def test_a_table_comes_back_bit_for_bit(self, tmp_path: Path) -> None:
        form = self.instance(tmp_path)
        found = form.read(_written(form, tmp_path))
        require(isinstance(found, Embeddings), "read must return an rc.Embeddings.")
        require(
            _bits(found) == _bits(_table(form)),
            "The vectors came back changed. Keep their shape and every bit of a float32, which "
            "takes 9 significant digits as text.",
        )
        require(
            found.words is None or tuple(found.words) == _WORDS,
            f"The words {_WORDS} came back as {found.words}. Keep their order, and use UTF-8.",
        )

    def test_an_awkward_word_is_kept_or_refused(self, tmp_path: Path) -> None:
        form = self.instance(tmp_path)
        for word in ("two words", "line\nend", "tab\there", " edge", ""):
            words = (word, *_WORDS[1:])
            try:
                path = _written(form, tmp_path, words)
            except Error:
                continue
            try:
                found = form.read(path).words
            except Exception:
                found = ()
            require(
                found is None or tuple(found) == words,
                f"The word {word!r} was written and did not come back. Make write raise an "
                "rc.DataError for a word that the format cannot hold.",
            )

    def test_a_cut_file_raises_nothing_but_a_data_error(self, tmp_path: Path) -> None:
        form = self.instance(tmp_path)
        path = _written(form, tmp_path)
        whole = path.read_bytes()
        for size in range(0, len(whole), max(1, len(whole) // 13)):
            path.write_bytes(whole[:size])
            try:
                form.read(path)
            except Error:
                continue
            except Exception as error:
                raise AssertionError(
                    f"Reading a cut file raised {error!r}. Raise an rc.DataError that names it."
                ) from error

    def test_blocks_equal_the_whole_table(self, tmp_path: Path) -> None:
        form = self.instance(tmp_path)
        table, path = _table(form), _new_path(form, tmp_path)
        halves = [Embeddings(table.vectors[rows], _WORDS[rows]) for rows in np.s_[:3, 3:]]
        form.write_blocks(iter(halves), path)
        in_blocks = Embeddings.concatenate(form.read_blocks(path))
        whole = _written(form, tmp_path)
        require(
            _bits(in_blocks) == _bits(form.read(path)) == _bits(form.read(whole)),
            "read_blocks and write_blocks must handle the same rows as read and write, in order.",
        )

    def test_it_survives_pickling_and_writes_the_same_bytes(self, tmp_path: Path) -> None:
        form = self.instance(tmp_path)
        require_pickles(form, lambda each: contents(_written(each, tmp_path).parent))


def _table(form: EmbeddingFormat, words: Sequence[str] = _WORDS) -> Embeddings:
    shape = len(words), getattr(form, "dim", None) or 5
    vectors = np.random.default_rng(0).standard_normal(shape, np.float32)
    vectors.flat[: len(_HARD_VALUES)] = _HARD_VALUES
    return Embeddings(vectors, list(words))


def _new_path(form: EmbeddingFormat, tmp_path: Path) -> Path:
    return new_folder(tmp_path) / "".join(["table", *form.suffixes[:1]])


def _written(form: EmbeddingFormat, tmp_path: Path, words: Sequence[str] = _WORDS) -> Path:
    path = _new_path(form, tmp_path)
    form.write(_table(form, words), path)
    return path


def _bits(table: Embeddings) -> tuple[tuple[int, ...], bytes]:
    return table.vectors.shape, table.vectors.astype(np.float32).tobytes()
