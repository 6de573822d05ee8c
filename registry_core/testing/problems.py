"""The checks of a Problem. They read only the start of a few parts, so any corpus will do."""

import contextlib
import contextvars
import functools
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError, DataError, DownloadError, NotFoundError, quote
from registry_core.io.cache import cache_folder
from registry_core.io.sources import Source
from registry_core.kinds.problem import Problem, check_declaration
from registry_core.preparing.comparing import RowsDigest
from registry_core.preparing.encoders import choose_encoder
from registry_core.preparing.encoding import BlockEncoder, with_texts
from registry_core.preparing.labels import Classes, labels_of, names_in_block
from registry_core.preparing.learning import learn
from registry_core.registry.code import is_installed
from registry_core.registry.components import title_of
from registry_core.rows.blocks import Block, Columns, rows_of
from registry_core.rows.stream import PartReader
from registry_core.testing.contract import Contract, repickled, require

_PARTS, _ROWS = 4, 2000

_opened: contextvars.ContextVar[set[Path]] = contextvars.ContextVar("opened")


class ProblemContract(Contract[Problem]):
    """The checks for a problem."""

    input_errors = (DataError, DownloadError)

    def test_every_split_yields_blocks_of_strings(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        check_declaration(problem)
        found = {split: _read_all(problem, _parts(problem, split)) for split in problem.splits}
        for split, parts in found.items():
            require(any(parts), f"The split {split!r} has no rows. Leave it out of `splits`.")

    def test_a_second_read_gives_the_same_rows(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        first, second = (_read_all(problem, _parts(problem)) for _ in range(2))
        require(
            first == second,
            "A second read gave other rows. Start afresh in `read`, keep no open file or iterator, "
            "sort file names, and seed anything random.",
        )

    def test_parts_can_be_read_in_any_order(self, tmp_path: Path) -> None:
        problem, other = self.instance(tmp_path), self.instance(tmp_path)
        forwards = _read_all(problem, _parts(problem))
        backwards = _read_all(other, _parts(other)[::-1])[::-1]
        require(
            forwards == backwards,
            "A part's rows depend on which parts were read before it. Workers take parts in any "
            "order, so put all that `read` needs into the part itself.",
        )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        parts = _parts(problem)
        rows = _read_all(problem, parts)
        require(
            _read_all(*repickled((problem, parts))) == rows,
            "A pickled copy gave other rows. Keep all that decides the rows in attrs fields.",
        )

    def test_files_lists_every_file_that_is_read(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        for split in problem.splits:
            # What is not a file, such as rows in memory, stands in with a version of its own.
            files = [f for f in problem.files(split) if isinstance(f, Source | str | os.PathLike)]
            listed = {path.resolve() for f in files if (path := Source.of(f).path)}
            for file in listed:
                require(file.is_file(), f"files({split!r}) lists {file}, which is not a file.")
            for part in _parts(problem, split):
                with _watching_opens() as opened:
                    _read(problem, part)
                unlisted = sorted(str(path) for path in opened - listed if _is_data(path))
                require(
                    not unlisted,
                    f"read({quote(part)}) opens {', '.join(unlisted)}. Return that from "
                    f"files({split!r}), or an edit to it will go unnoticed.",
                )

    def test_its_tracks_and_own_encoding_fit_its_rows(self, tmp_path: Path) -> None:
        problem = self.instance(tmp_path)
        blocks = (block for part in _parts(problem) for block in _blocks(problem, part))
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


def _parts(problem: Problem, split: str | None = None) -> list[Any]:
    """A few parts from each end of `split`, or of every split."""
    if split is None:
        return [part for each in problem.splits for part in _parts(problem, each)]
    parts = list(problem.parts(split))
    del parts[_PARTS // 2 : -_PARTS // 2]
    return parts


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


def _blocks(problem: Problem, part: Any) -> Iterator[Block]:
    columns, place = Columns.of(problem.fields, problem.values, problem.riders), quote(part, 200)
    return PartReader(problem.read, part, columns, title_of(problem), f"the part {place}").blocks()


def _read(problem: Problem, part: Any) -> list[tuple[str, ...]]:
    blocks = _blocks(problem, part)
    rows = (rows_of(block, [*block, *problem.riders]) for block in blocks)
    return list(itertools.islice(itertools.chain.from_iterable(rows), _ROWS))


def _read_all(problem: Problem, parts: list[Any]) -> list[list[tuple[str, ...]]]:
    return [_read(problem, part) for part in parts]


@contextlib.contextmanager
def _watching_opens() -> Iterator[set[Path]]:
    _install_audit_hook()
    token = _opened.set(set())
    try:
        yield _opened.get()
    finally:
        _opened.reset(token)


@functools.cache  # Once: an audit hook cannot be removed.
def _install_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get(None)) is not None:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                opened.add(Path(os.fsdecode(path)).resolve())

    sys.addaudithook(hook)


def _is_data(path: Path) -> bool:
    """Not code, nor part of an installed package, nor derived in the cache from listed files."""
    elsewhere = (sys.prefix, sys.base_prefix, cache_folder(), "/proc", "/sys", "/etc", "/usr")
    is_code = path.suffix in (".py", ".pyc") or path.parent.suffix in (".dist-info", ".egg-info")
    is_elsewhere = any(path.is_relative_to(Path(folder).resolve()) for folder in elsewhere)
    return path.is_file() and not is_code and not is_elsewhere and not is_installed(path)
