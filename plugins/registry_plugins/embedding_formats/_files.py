"""Open the files that formats read and write, compressed or not."""

import codecs
import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import registry_core as rc

CHUNK_BYTES = 2**20


def known_size(path: Path) -> int | None:
    """How many bytes reading `path` gives, unless it is compressed or a pipe."""
    is_plain = path.is_file() and not rc.io.is_compressed(path)
    return path.stat().st_size if is_plain else None


@contextlib.contextmanager
def writing(*paths: Path) -> Iterator[list[IO[bytes]]]:
    """Files that together take the place of `paths`, or of what they link to, if all goes well."""
    for path in paths:
        if path.exists() and not path.is_file():
            raise rc.ConfigError(f"Cannot write {path}: it is not a regular file. Name a file.")
    try:
        with (
            rc.io.write_together(*map(os.path.realpath, paths)) as new,
            contextlib.ExitStack() as files,
        ):
            yield [
                files.enter_context(
                    rc.io.compressed(files.enter_context(to.open("wb")), path, "wb")
                )
                for to, path in zip(new, paths, strict=True)
            ]
    except OSError as error:
        names = " and ".join(map(str, paths))
        raise rc.DataError(f"Cannot write {names}: {error.strerror or error}.") from error


@contextlib.contextmanager
def header_last(
    write: Callable[[bytes], object], path: Path, header: Callable[[], bytes]
) -> Iterator[IO[bytes]]:
    """A file for the body of `path`, whose `header` counts the rows and so is known after it."""
    # Beside the output, since the folder for temporary files may be small or held in memory.
    with tempfile.TemporaryFile(dir=path.resolve().parent) as body:
        yield body
        body.seek(0)
        write(header())
        while chunk := body.read(CHUNK_BYTES):
            write(chunk)


def text_writer(file: IO[bytes], encoding: str) -> Callable[[bytes], object]:
    """A function that takes UTF-8 and writes it to `file` in `encoding`."""
    decoder, writer = codecs.getincrementaldecoder("utf-8")(), codecs.getwriter(encoding)(file)
    return file.write if encoding == "utf-8" else lambda chunk: writer.write(decoder.decode(chunk))
