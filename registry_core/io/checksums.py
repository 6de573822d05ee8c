"""Hash files, and remember each hash by size, mtime and ctime so that a rerun reads nothing."""

import contextlib
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from registry_core.errors import DataError
from registry_core.io.cache import cache_folder

Stamp = tuple[int, int, int, int]
Piece = tuple[Path, int]
HashPieces = Callable[[Callable[[Piece], str], Sequence[Piece]], Iterable[str]]

_PIECE_BYTES = 2**28
MEMO_FOLDER, MEMO_FILE = "digests", "hashes.sqlite"


def stamp(path: Path) -> Stamp:
    """What changes whenever the file does. Its first item is the size."""
    try:
        status = path.stat()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(value: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def remembered_sha256(path: Path) -> str:
    return _remembered([path], "sha256", lambda sizes: {p: sha256_of(p) for p in sizes})[path]


def content_digests(paths: Iterable[Path], map_pieces: HashPieces = map) -> dict[Path, str]:
    """A digest of each file's contents. Large files go in pieces, which may run in parallel."""

    def digests(sizes: dict[Path, int]) -> dict[Path, str]:
        pieces = [(path, start) for path in sizes for start in range(0, sizes[path], _PIECE_BYTES)]
        hashes: dict[Path, list[str]] = {path: [] for path in sizes}
        for (path, _), piece_hash in zip(pieces, map_pieces(_hash_piece, pieces), strict=True):
            hashes[path].append(piece_hash)
        return {path: digest_of(found) for path, found in hashes.items()}

    return _remembered(paths, "pieces", digests)


def _hash_piece(piece: Piece) -> str:
    path, start = piece
    digest, step = hashlib.sha256(), 2**20
    try:
        with path.open("rb") as file:
            file.seek(start)
            for _ in range(_PIECE_BYTES // step):
                if not (chunk := file.read(step)):
                    break
                digest.update(chunk)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    return digest.hexdigest()


def _remembered(
    paths: Iterable[Path], method: str, compute: Callable[[dict[Path, int]], dict[Path, str]]
) -> dict[Path, str]:
    """Each file's digest by `method`. `compute` is given the size of those that are not known."""
    started, stamps = time.time_ns(), {path: stamp(path) for path in paths}
    keys = {p: (digest_of([method, str(p.absolute())])[:32], str(stamps[p])) for p in stamps}
    query = "SELECT digest FROM hashes WHERE file = ? AND stamp = ?"
    known = {
        path: rows[0][0]
        for path, rows in zip(keys, _execute(query, [*keys.values()]), strict=False)
        if rows
    }
    new = compute({path: stamps[path][0] for path in stamps if path not in known})

    def is_settled(path: Path) -> bool:
        # A file written in the current tick of its clock could change again unseen.
        changed = stamps[path][2]
        tick = 20_000_000 if changed % 10**9 else 2 * 10**9
        return changed + tick < started and stamp(path) == stamps[path]

    _execute(
        "REPLACE INTO hashes VALUES (?, ?, ?)",
        [(*keys[p], new[p]) for p in filter(is_settled, new)],
    )
    return {path: known.get(path) or new[path] for path in stamps}


def _execute(statement: str, rows: Sequence[tuple[str, ...]]) -> list[list[tuple[str]]]:
    """The answer for each of `rows`. None come from a cache that fails, and files are read."""
    import sqlite3

    file = cache_folder() / MEMO_FOLDER / MEMO_FILE
    with contextlib.suppress(OSError):
        if rows:
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                with contextlib.closing(sqlite3.connect(file)) as database, database:
                    database.execute(
                        "CREATE TABLE IF NOT EXISTS hashes (file PRIMARY KEY, stamp, digest)"
                    )
                    return [database.execute(statement, row).fetchall() for row in rows]
            except sqlite3.DatabaseError as error:
                if not isinstance(error, sqlite3.OperationalError):  # It is damaged.
                    file.unlink()
    return []
