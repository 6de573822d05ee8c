"""Read a remote file as if it were a local one, going on where a connection drops."""

import io
from typing import Any

from registry_core.errors import DataError
from registry_core.io.http import Info, RefusedError, TransientError
from registry_core.io.remote import Remote, Reply
from registry_core.urls import public_url

# A request asks for little at first, since many readers want only a head, a footer or a line.
_HEAD_BYTES, _LEAST_REQUEST, _MOST_REQUEST = 2**16, 2**12, 2**23


class ChangedError(DataError):
    """The bytes to come may be of another version than those so far."""


class RemoteFile(io.RawIOBase):
    """The stored bytes of the version `info` of a file, or of the one that the first reply shows.

    `stop` is about where the reader expects to finish; with 0, little is read ahead. With
    `needs_version`, a file of no known version is not resumed, since the halves of two versions
    could pass for one.
    """

    def __init__(
        self, remote: Remote, info: Info, stop: int | None = None, *, needs_version: bool = False
    ) -> None:
        self.info = info
        self.requests = 0
        self._remote, self._stop, self._needs_version = remote, stop, needs_version
        self._place, self._request_bytes = 0, _HEAD_BYTES
        self._reply: Reply | None = None
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.info.seekable

    def tell(self) -> int:
        return self._place

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        place = max(0, offset + (0, self._place, self.info.size or 0)[whence])
        if 0 <= place - self._place <= len(self._held):
            self._held = self._held[place - self._place :]
        else:
            self._hang_up()
            self._request_bytes = _HEAD_BYTES
        self._place = place
        return place

    def readinto(self, buffer: Any) -> int:
        if not self._held:
            self._held = memoryview(self._remote.retrying(lambda: self._next_chunk(len(buffer))))
        count = min(len(buffer), len(self._held))
        buffer[:count], self._held = self._held[:count], self._held[count:]
        self._place += count
        return count

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _next_chunk(self, wanted: int) -> bytes:
        """One try at the bytes from here. After a failure, the next one makes a new request."""
        while self.info.size is None or self._place < self.info.size:
            is_new, reply = not self._reply, self._reply or self._request(wanted)
            # Where ranges are not served, what comes before is passed over.
            self._reply, skip = None, self._place - (reply.start or 0) if is_new else 0
            for chunk in reply.chunks:
                if len(chunk) > skip:
                    self._reply = reply
                    return chunk[skip:]
                skip -= len(chunk)
            if self.info.size is None:
                break
            if is_new and self._place < self.info.size:
                raise TransientError(f"it ended after {self._place:,} of {self.info.size:,} bytes")
        return b""

    def _request(self, wanted: int) -> Reply:
        is_versioned = self.info.version or self.info.modified
        if self._place and self._needs_version and not is_versioned:
            raise ChangedError("the server names no version to go on with")
        reply = self._remote.get(self.info, self._place, self._end(wanted))
        self.requests += 1
        if reply.start is None or reply.start > self._place:
            raise RefusedError("the server sent other bytes than were asked for")
        if self.info.differs_from(reply.info):
            url = public_url(self._remote.url)
            raise ChangedError(f"{url} changed while it was being read. Run again.")
        if self.info.coding is None:
            self.info = reply.info._replace(seekable=self.info.seekable)
        return reply

    def _end(self, wanted: int) -> int | None:
        if not self.info.seekable or self.info.size is None:
            return None
        if self._stop and self._place < self._stop:
            count = self._stop - self._place + _LEAST_REQUEST
        elif self._stop == 0:
            count = wanted + io.DEFAULT_BUFFER_SIZE  # What a buffered reader asks for next.
        else:
            count = max(wanted, self._request_bytes)
            self._request_bytes = min(4 * count, _MOST_REQUEST)
        return min(self._place + min(count, _MOST_REQUEST), self.info.size)

    def _hang_up(self) -> None:
        if self._reply:
            self._reply.chunks.close()
        self._reply, self._held = None, memoryview(b"")
