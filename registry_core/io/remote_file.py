"""Read a remote file as if it were a local one, going on where a connection drops."""

import gzip
import io
import itertools
import zlib
from collections.abc import Iterator
from typing import Any

from registry_core.errors import DataError
from registry_core.io.remote import LARGEST_REQUEST, Info, Store, TransientError, Web
from registry_core.urls import public_url

# A request asks for little at first, since many readers want only a head, a footer or a line.
_HEAD_BYTES, _LEAST_REQUEST = 2**16, 2**12


class RemoteFile(io.RawIOBase):
    """The stored bytes of the version `info` of a file, or of the one that the first reply shows.

    `stop` is about where the reader expects to finish; with 0, little is read ahead. With
    `needs_version`, a file of no known version is not resumed, since the halves of two versions
    could pass for one.
    """

    def __init__(
        self, remote: Web | Store, info: Info, stop: int | None = None, needs_version: bool = False
    ) -> None:
        self.info, self.requests = info, 0
        self._remote, self._stop, self._needs_version = remote, stop, needs_version
        self._start_at(0)

    def _start_at(self, place: int) -> None:
        self._place, self._request_bytes, self._held = place, _HEAD_BYTES, memoryview(b"")
        self._chunks: Iterator[bytes] = iter(())  # Letting go of a reply closes its connection.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.info.size is not None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        place = max(0, offset + (0, self._place, self.info.size or 0)[whence])
        if 0 <= place - self._place <= len(self._held):
            self._held, self._place = self._held[place - self._place :], place
        else:
            self._start_at(place)
        return place

    def readinto(self, buffer: Any) -> int:
        if not self._held:
            self._held = memoryview(self._remote.retrying(self._next_chunk, len(buffer)))
        count = min(len(buffer), len(self._held))
        buffer[:count], self._held = self._held[:count], self._held[count:]
        self._place += count
        return count

    def close(self) -> None:
        self._start_at(0)
        super().close()

    def decoded(self, name: str) -> "io.BufferedReader[Any]":
        """The file called `name` from its start, with any Content-Encoding undone."""
        import urllib3

        body = io.BufferedReader(self)
        if self.info.coding is None:
            body.peek()  # The first reply tells it.
        if not (coding := self.info.coding):
            return body
        if coding in ("gzip", "x-gzip"):
            # Some servers label a .gz file as encoded without packing it a second time.
            start = zlib.decompressobj(wbits=31).decompress(body.peek(), 2)
            is_label = name.lower().endswith((".gz", ".tgz")) and start != b"\x1f\x8b"
            return body if is_label else io.BufferedReader(gzip.GzipFile(fileobj=body))
        if coding not in urllib3.HTTPResponse.CONTENT_DECODERS:
            raise self._remote.error(f"the server encoded it as {coding}, which was not asked for")
        headers = {"Content-Encoding": coding}
        plain: Any = urllib3.HTTPResponse(body, headers, preload_content=False, auto_close=False)
        return io.BufferedReader(plain)

    def _next_chunk(self, wanted: int) -> bytes:
        """One try at the bytes from here. Once a request has ended or failed, a new one is made."""
        while (chunk := next(self._chunks, None)) is None:
            self._chunks = self._request(wanted)
        return chunk

    def _request(self, wanted: int) -> Iterator[bytes]:
        """The chunks of one reply, from here. At the end of the file they are empty."""
        start = self._place
        if start and self._needs_version and not (self.info.version or self.info.modified):
            raise DataError("the server names no version to go on with")
        if self.info.size is None or start < self.info.size:
            with self._remote.get(self.info, start, self._end(wanted)) as (told, place, chunks):
                if place is None or place > start:
                    raise self._remote.error("the server sent other bytes than were asked for")
                self._accept(told)
                for chunk in chunks:
                    place += len(chunk)
                    if place > self._place:  # Without ranges, what comes before is passed over.
                        yield chunk[self._place - place :]
        if self.info.size is None or self._place >= self.info.size:
            yield from itertools.repeat(b"")
        elif self._place == start:
            raise TransientError(f"it ended after {start:,} of {self.info.size:,} bytes")

    def _accept(self, new: Info) -> None:
        """Refuse a reply of another version. The first may tell what was not yet known."""
        old = self.info
        both_have_versions = old.version and new.version
        marks = (old.version, new.version) if both_have_versions else (old.modified, new.modified)
        if bool(old.coding) == bool(new.coding):
            is_same = None in (old.size, new.size) or old.size == new.size
        else:  # The sizes are not of the same bytes.
            is_same = old.coding is None
        if not is_same or (all(marks) and marks[0] != marks[1]):
            url = public_url(self._remote.url)
            raise DataError(f"{url} changed while it was being read. Run again.")
        if old.coding is None:
            self.info = new._replace(seekable=old.seekable)
        self.requests += 1

    def _end(self, wanted: int) -> int | None:
        if not self.info.seekable or self.info.size is None:
            return None
        if self._stop and self._place < self._stop:
            count = self._stop - self._place + _LEAST_REQUEST
        elif self._stop == 0:
            count = wanted + io.DEFAULT_BUFFER_SIZE  # What a buffered reader asks for next.
        else:
            count = max(wanted, self._request_bytes)
            self._request_bytes = min(4 * count, LARGEST_REQUEST)
        return min(self._place + min(count, LARGEST_REQUEST), self.info.size)
