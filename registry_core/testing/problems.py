"""The checks of a Problem. They read only the start of a few parts, so any corpus will do."""

import functools
import itertools
import os
import sys
import threading
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError, DataError, DownloadError, NotFoundError
from registry_core.io.cache import cache_folder
from registry_core.io.sources import Source
from registry_core.kinds.problem import Problem, check_declaration
from registry_core.preparing.comparing import RowsDigest
from registry_core.preparing.encoders import choose_encoder
from registry_core.preparing.encoding import BlockEncoder, with_texts
from registry_core.preparing.labels import Classes, labels_of, names_in_block
from registry_core.preparing.learning import learn
from registry_core.registry.code import is_installed
from registry_core.rows.blocks import Block, rows_of
from registry_core.rows.stream import PartReader
from registry_core.testing.contract import Contract, require, require_pickles

_PARTS = 4
_ROWS = 2000
# An audit hook cannot be removed, so there is one, which notes files for the threads listed here.
_opened: dict[int, set[Path]] = {}


class ProblemContract(Contract[Problem]):
    """The checks for a problem."""

    input_errors = (DataError, DownloadError)

    def test_every_split_yields_blocks_of_strings(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        check_declaration(problem)
        for split in problem.splits:
            rows = read_starts(_parts(problem, split))
            require(any(rows), f"The split {split!r} has no rows. Leave it out of `splits`.")

    def test_a_second_read_gives_the_same_rows(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        require(
            read_starts(_parts(problem)) == read_starts(_parts(problem)),
            "A second read gave other rows. Start afresh in `read`, keep no open file or iterator, "
            "sort file names, and seed anything random.",
        )

    def test_parts_can_be_read_in_any_order(self, tmp_path: Path) -> None:
        forwards = read_starts(_parts(self.instance(tmp_path)))
        backwards = read_starts(_parts(self.instance(tmp_path))[::-1])
        require(
            forwards == backwards[::-1],
            "A part's rows depend on which parts were read before it. Workers take parts in any "
            "order, so put all that `read` needs into the part itself.",
        )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        require_pickles(_parts(self.instance(tmp_path)), read_starts)

    def test_files_lists_every_file_that_is_read(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        for split in problem.splits:
            # What is not a file, such as rows in memory, stands in with a version of its own.
            files = [f for f in problem.files(split) if isinstance(f, Source | str | os.PathLike)]
            listed = {path.resolve() for f in files if (path := Source.of(f).path)}
            for file in listed:
                require(file.is_file(), f"files({split!r}) lists {file}, which is not a file.")
            opened = _opened_by(_parts(problem, split))
            unlisted = ", ".join(sorted(str(path) for path in opened - listed if _is_data(path)))
            require(
                not unlisted,
                f"read opens {unlisted}. Return that from files({split!r}), or an edit to it will "
                "go unnoticed.",
            )

    def test_its_tracks_and_own_encoding_fit_its_rows(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        blocks = (block for part in _parts(problem) for block in part.blocks())
        if (problem.tracks or problem.encodes_itself) and (first := next(blocks, None)):
            encode = _trial_encoder(problem, first)
            require(
                _encoded(encode, first) == _encoded(encode, first),
                "Encoding a block again gave other ids. Keep no state in `encode`.",
            )

    def test_its_default_encoder_exists(self, tmp_path: Path) -> None:
        try:
            choose_encoder(self.instance(tmp_path), None, {})
        except (ConfigError, NotFoundError) as error:
            raise AssertionError(f"Fix default_encoder(). {error}") from error


def _parts(problem: Problem, split: str | None = None) -> list[PartReader]:
    """A few parts from each end of `split`, or of every split."""
    if split is None:
        return [part for each in problem.splits for part in _parts(problem, each)]
    parts = problem.part_readers(split)
    del parts[_PARTS // 2 : -_PARTS // 2]
    return parts


def read_starts(parts: list[PartReader]) -> list[list[Any]]:
    """The first rows of each part."""
    starts = []
    for part in parts:
        rows = (row for b in part.blocks() for row in rows_of(b, [*b, *part.columns.riders]))
        starts.append(list(itertools.islice(rows, _ROWS)))
    return starts


def _trial_encoder(problem: Problem, block: Block) -> BlockEncoder:
    """It uses the problem's default encoder, and learns only from `block`."""
    encoder = choose_encoder(problem, None, {})
    if encoder.needs_fit:
        encoder = learn(encoder, iter([{field: block[field] for field in problem.fields}]))
    classes: Classes = {
        label: tuple(problem.classes.get(label) or sorted(names_in_block(label, block)))
        for label in labels_of(problem)
    }
    return BlockEncoder(problem, dict.fromkeys(problem.fields, encoder), classes)


def _encoded(encode: BlockEncoder, block: Block) -> str:
    digest = RowsDigest()
    digest.add(encode("", "its first block", with_texts(block)).columns)
    return digest.hexdigest()


def _opened_by(parts: list[PartReader]) -> set[Path]:
    """The files that are opened for reading while the parts are read."""
    _add_audit_hook()
    opened = _opened[threading.get_ident()] = set()
    try:
        read_starts(parts)
    finally:
        del _opened[threading.get_ident()]
    return opened


@functools.cache
def _add_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and threading.get_ident() in _opened:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                _opened[threading.get_ident()].add(Path(os.fsdecode(path)).resolve())

    sys.addaudithook(hook)


def _is_data(path: Path) -> bool:
    """Not code, nor part of an installed package, nor derived in the cache from listed files."""
    elsewhere = (sys.prefix, sys.base_prefix, cache_folder(), "/proc", "/sys", "/etc", "/usr")
    is_code = path.suffix in (".py", ".pyc") or path.parent.suffix in (".dist-info", ".egg-info")
    is_elsewhere = any(path.is_relative_to(Path(folder).resolve()) for folder in elsewhere)
    return path.is_file() and not is_code and not is_elsewhere and not is_installed(path)
