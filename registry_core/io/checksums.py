"""Hash files, and remember each hash by size, mtime and ctime so that a rerun reads nothing."""

import contextlib
import hashlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from registry_core.errors import os_errors
from registry_core.io.cache import cache_folder

Stamp = tuple[int, int, int, int]
Piece = tuple[Path, int, int]  # The file, its first byte, and the most bytes to read.
HashPieces = Callable[[Callable[[Piece], str], Sequence[Piece]], Iterable[str]]

_PIECE_BYTES = 2**28
MEMO_FOLDER, MEMO_FILE = "digests", "hashes.sqlite"


def stamp(path: Path) -> Stamp:
    """What changes whenever the file does. Its first item is the size."""
    with os_errors(f"read {path}"):
        status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def sha256_of(path: Path) -> str:
    return _hash((path, 0, sys.maxsize))


def digest_of(value: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def remembered_sha256(path: Path) -> str:
    whole = (path, 0, sys.maxsize)
    return _remembered([whole], map)[whole]


def content_digests(paths: Iterable[Path], map_pieces: HashPieces = map) -> dict[Path, str]:
    """A digest of each file's contents. Large files go in pieces, which may run in parallel."""
    starts = {path: range(0, stamp(path)[0], _PIECE_BYTES) for path in paths}
    pieces = {path: [(path, start, _PIECE_BYTES) for start in starts[path]] for path in starts}
    hashes = _remembered([piece for path in pieces for piece in pieces[path]], map_pieces)
    return {path: digest_of([hashes[piece] for piece in pieces[path]]) for path in pieces}


def _hash(piece: Piece) -> str:
    path, start, left = piece
    digest = hashlib.sha256()
    with os_errors(f"read {path}"), path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(min(left, 2**18)):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest()


def _remembered(pieces: Sequence[Piece], map_pieces: HashPieces) -> dict[Piece, str]:
    """The SHA-256 of each piece. Only those of new or changed files are read."""
    started, stamps = time.time_ns(), {path: stamp(path) for path, _, _ in pieces}
    keys = {p: (digest_of([str(p[0].absolute()), *p[1:]])[:32], str(stamps[p[0]])) for p in pieces}
    answers = _execute("SELECT digest FROM hashes WHERE file = ? AND stamp = ?", [*keys.values()])
    known = {piece: rows[0][0] for piece, rows in zip(keys, answers, strict=False) if rows}
    unknown = [piece for piece in pieces if piece not in known]
    new = dict(zip(unknown, map_pieces(_hash, unknown), strict=True))

    def is_settled(path: Path) -> bool:
        # A file written in the current tick of its clock could change again unseen.
        changed = stamps[path][2]
        tick = 20_000_000 if changed % 10**9 else 2 * 10**9
        return changed + tick < started and stamp(path) == stamps[path]

    settled = [(*keys[piece], new[piece]) for piece in new if is_settled(piece[0])]
    _execute("REPLACE INTO hashes VALUES (?, ?, ?)", settled)
    return known | new


def _execute(statement: str, rows: Sequence[tuple[str, ...]]) -> list[list[tuple[str]]]:
    """The answer for each of `rows`. None come from a cache that fails, and files are read."""
    import sqlite3

    if not rows:
        return []
    file = cache_folder() / MEMO_FOLDER / MEMO_FILE
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with contextlib.closing(sqlite3.connect(file)) as memo, memo:
                memo.execute("CREATE TABLE IF NOT EXISTS hashes (file PRIMARY KEY, stamp, digest)")
                return [memo.execute(statement, row).fetchall() for row in rows]
        except sqlite3.DatabaseError as error:
            if not isinstance(error, sqlite3.OperationalError):  # It is damaged.
                file.unlink()
    return []
