"""Fetch a file into the cache, and hand it out only once it is whole and checked."""

import gzip
import io
import logging
import os
import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

import attrs

from registry_core.errors import ConfigError, DataError, DownloadError, Error, human_size
from registry_core.io.cache import cache_folder, cached
from registry_core.io.checksums import digest_of, remembered_sha256
from registry_core.io.remote import Info, TransientError, Web
from registry_core.io.remote_file import RemoteFile
from registry_core.urls import public_url

log = logging.getLogger(__name__)

HUGE_BYTES = 10**9  # From here, Python's users are told the size too.
_CHUNK_BYTES = 2**18
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)


def _as_urls(urls: str | Iterable[str]) -> tuple[str, ...]:
    addresses = (urls,) if isinstance(urls, str) else tuple(urls)
    if not addresses:
        raise ConfigError("A download needs at least one address.")
    return addresses


@attrs.frozen
class Download:
    """A file to download into the cache and check."""

    urls: tuple[str, ...] = attrs.field(converter=_as_urls)
    """One address, or several to try in turn."""
    sha256: str | None = None
    """The file's SHA-256 in hex, if it is known."""
    size: int | None = None
    """The file's size in bytes, if it is known."""
    filename: str | None = attrs.field(default=None, kw_only=True)
    """Its name in the cache and on a mirror; by default, the end of the first address."""
    check: Callable[[Path], object] | None = attrs.field(default=None, kw_only=True)
    """For a file with no known hash: a function that raises an `rc.Error` for a wrong file."""
    timeout: float = attrs.field(default=30.0, kw_only=True)
    """How many seconds to wait for the server."""
    retries: int = attrs.field(default=3, kw_only=True)
    """How many retries in a row may bring no new bytes before an address is given up."""
    backoff: float = attrs.field(default=0.5, kw_only=True)
    """The seconds before the first retry. Later waits are longer."""

    @property
    def path(self) -> Path:
        """Where the file lies once fetched, and where to put a copy fetched by hand."""
        name = PurePosixPath(self.filename or unquote(urlsplit(self.urls[0]).path)).name
        key = self.sha256 or digest_of(self.urls[0])
        return cache_folder() / "downloads" / key[:16] / (name or "download")

    def fetch(self) -> Path:
        """The path of the checked file, which is downloaded unless it is in the cache."""
        entry, name = self.path.parent, self.path.name
        return cached(entry, name, self._make, lambda p: p.is_file() and not self._fault(p))

    def _make(self, new: Path) -> None:
        failures = [f"{self.path}: {self._fault(self.path)}"] if self.path.is_file() else []
        mirror, mark, query = os.environ.get("REGISTRY_CORE_MIRROR", "").partition("?")
        mirrored = f"{mirror.rstrip('/')}/{quote(self.path.name)}{mark}{query}"
        level = logging.WARNING if (self.size or 0) >= HUGE_BYTES else logging.INFO
        size = f" ({human_size(self.size)})" if self.size else ""
        for url in [mirrored] if mirror else self.urls:
            try:
                web = Web(url, {}, self.timeout, self.retries, self.backoff)
                log.log(level, "Downloading %s%s", public_url(url), size)
                web.retrying(self._attempt, web).replace(new)
                return
            except DownloadError as error:
                failures.append(str(error))
        raise DownloadError(
            f"Could not download {self.path.name}:\n  " + "\n  ".join(failures) + "\n"
            f"Fetch {public_url(self.urls[0])} by hand and put it at {self.path}"
        )

    def _attempt(self, web: Web) -> Path:
        """The checked file, under the name by which a later run finds an unfinished one."""
        partial = self.path.with_name(self.path.name + ".partial")
        # Only a hash can show that bytes from another run or address belong with new ones.
        held = _size(partial) if self.sha256 else 0
        with RemoteFile(web, Info(), needs_version=not self.sha256) as source:
            source.seek(held)
            try:
                body = io.BufferedReader(source) if held else source.decoded(self.path.name)
                is_page = not held and _WEB_PAGE.match(body.peek())
                if is_page and self.path.suffix.lower() not in (".html", ".htm"):
                    raise web.error("the server sent a web page instead of the file")
                self._copy(body, partial, held, self.size or source.info.size)
            except (DataError, EOFError, zlib.error, gzip.BadGzipFile) as error:
                partial.unlink(missing_ok=True)
                raise TransientError(f"it did not arrive whole ({error})") from None
        if source.info.size is None and _size(partial) < (self.size or 0):
            raise TransientError(f"it ended early, after {_size(partial):,} bytes")
        if fault := self._fault(partial):
            partial.unlink()
            is_pieced = held or source.requests > 1
            raise TransientError(fault) if is_pieced else web.error(fault)
        return partial

    def _copy(self, body: io.BufferedIOBase, partial: Path, held: int, total: int | None) -> None:
        from tqdm import tqdm

        name = self.path.name
        bar = tqdm(desc=name, total=total, initial=held, unit="B", unit_scale=True, disable=None)
        with bar, partial.open("ab" if held else "wb") as file:
            while chunk := body.read1(_CHUNK_BYTES):
                bar.update(file.write(chunk))
                if self.size and file.tell() > self.size:
                    break

    def _fault(self, path: Path) -> str:
        """Why `path` is the wrong file; empty if it is the right one."""
        if self.size is not None and _size(path) != self.size:
            return f"wrong file: it has {_size(path):,} bytes, not {self.size:,}"
        if self.sha256 and (found := remembered_sha256(path)) != self.sha256.lower():
            return f"wrong file: its SHA-256 is {found}, not {self.sha256}"
        try:
            if self.check:
                self.check(path)
        except Error as error:
            return f"wrong file: {error}"
        return ""


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
