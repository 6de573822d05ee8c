"""Ask about a URL: over HTTP, or through the fsspec driver of its scheme."""

import abc
import contextlib
import fnmatch
import itertools
import logging
import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urldefrag, urljoin

import attrs

from registry_core.errors import ConfigError, DownloadError, quote
from registry_core.io import http
from registry_core.io.cache import offline
from registry_core.io.http import Info, RefusedError, TransientError
from registry_core.urls import is_web, public_url, redact, split_query

log = logging.getLogger(__name__)

T = TypeVar("T")

_ABSENT = (404, 410)
_LONGEST_WAIT = 300
_CHUNK_BYTES = 2**18
_LEAST_BYTES_TO_CUT = 2**20
# What drivers call a checksum, ETag or commit. A time of last change is not enough.
_VERSIONS = ("ETag", "etag", "md5Hash", "crc32c", "content_md5", "blob_id", "sha256", "generation")
_DRIVERS = {"s3": "s3fs", "gs": "gcsfs", "az": "adlfs", "hf": "huggingface-hub"}
_DRIVERS |= {"s3a": "s3fs", "gcs": "gcsfs", "abfs": "adlfs", "sftp": "paramiko"}


class Reply(NamedTuple):
    info: Info
    start: int | None  # The place in the file of the first chunk.
    chunks: Generator[bytes, None, None]


def remote(url: str, options: Mapping[str, Any]) -> "Remote":
    if offline():
        raise DownloadError(f"Cannot reach {public_url(url)}: REGISTRY_CORE_OFFLINE forbids it.")
    return (Web if is_web(url) else Store)(url, options)


@attrs.frozen
class Remote(abc.ABC):
    """Each of the abstract methods is one try, to be made through `retrying`."""

    url: str
    options: Mapping[str, Any] = attrs.field(factory=dict)
    timeout: float = 30.0
    retries: int = 3
    backoff: float = 0.5

    @abc.abstractmethod
    def info(self) -> Info | None:
        """What the store says of the file now. None if there is no file, but perhaps a folder."""

    @abc.abstractmethod
    def get(self, info: Info, start: int, end: int | None) -> Reply:
        """The bytes from `start` to `end`. The reply may begin earlier and end anywhere."""

    @abc.abstractmethod
    def listing(self, pattern: str | None) -> dict[str, Info | None]:
        """The files below this folder, or those that match `pattern`, by their names within it."""

    def retrying(self, attempt: Callable[[], T], doing: str = "read") -> T:
        for tries in itertools.count():
            try:
                return attempt()
            except RefusedError as error:
                cause = str(error)
                break
            except TransientError as error:
                cause, wait = str(error), error.wait
            if wait > _LONGEST_WAIT:
                cause += f", and asks to wait {wait:,.0f} seconds"
            if wait > _LONGEST_WAIT or tries >= self.retries:
                break
            if wait:
                log.info("Waiting %.0f seconds, as the server asks", wait)
            time.sleep(max(wait, self.backoff * 2**tries))
        raise DownloadError(f"Cannot {doing} {public_url(self.url)}: {cause}.")


class Web(Remote):
    def info(self) -> Info | None:
        try:
            response = self._request("HEAD", self.url, {})
        except RefusedError:  # A signed URL is often good for GET alone.
            response = self._request("GET", self.url, {"Range": "bytes=0-0"}, _ABSENT)
        with response:
            is_page = "html" in response.headers.get("Content-Type", "")
            is_folder = is_page and split_query(response.url)[0].endswith("/")
            if response.status_code in _ABSENT or is_folder:
                return None
            info = http.described(response.status_code, response.headers)[0]
        # A server that packs as it sends does not know the size, and may not say so before a GET.
        if info.coding:
            return info._replace(size=None, seekable=False)
        return info if info.seekable else info._replace(coding=None)

    def get(self, info: Info, start: int, end: int | None) -> Reply:
        headers = {"Range": _range(start, end)} if start or end else {}
        if start and (version := info.version or info.modified):
            headers["If-Range"] = version
        response = self._request("GET", self.url, headers)

        def chunks() -> Generator[bytes, None, None]:
            with response, http.network_errors():
                while response.ok and (data := response.raw.read1(_CHUNK_BYTES, False)):
                    yield data

        told, first = http.described(response.status_code, response.headers)
        return Reply(told, first if response.ok else start, chunks())

    def listing(self, pattern: str | None) -> dict[str, Info | None]:
        from fsspec.utils import glob_translate

        steps, (base, query) = (pattern or "**").split("/"), split_query(self.url)
        # A folder's name is known to be wrong only up to the first **.
        fixed = list(itertools.takewhile(lambda step: step != "**", steps))
        files, folders = list[str](), [""]
        for folder in folders:
            if all(map(fnmatch.fnmatchcase, unquote(folder).split("/")[:-1], fixed)):
                for link in self._links(f"{base.rstrip('/')}/{folder}", query):
                    (folders if link.endswith("/") else files).append(folder + link)
        # A folder that matches stands for all that is in it.
        rule = re.compile("|".join(glob_translate("/".join(steps) + end) for end in ("", "/**")))
        return {name: None for name in files if rule.match(unquote(name))}

    def _links(self, folder: str, query: str) -> list[str]:
        """The names on the index page of `folder`. Those of folders end in a slash."""
        import lxml.html

        with self._request("GET", folder + query, {}, _ABSENT) as response, http.network_errors():
            if response.status_code in _ABSENT:
                return []
            page = lxml.html.fromstring(b"<html>" + response.content)
        links = (urldefrag(urljoin(folder, a.get("href", ""))).url for a in page.iter("a"))
        names = {link.removeprefix(folder) for link in links if link.startswith(folder)}
        return [name for name in names if re.fullmatch(r"[^/?]+/?", name)]

    def _request(
        self, method: str, url: str, headers: Mapping[str, str], also: tuple[int, ...] = ()
    ) -> Any:
        private = self.options.get("client_kwargs", self.options).get("headers", {})
        if not isinstance(private, Mapping):
            raise ConfigError("In storage_options, headers must be a table.")
        return http.request(method, url, headers, private, self.timeout, also)


class Store(Remote):
    def info(self) -> Info | None:
        with self.driver() as (driver, path), contextlib.suppress(FileNotFoundError):
            if hasattr(driver, "call_s3") and "/" in path:
                return _ask_s3(driver, "head_object", path)[0]
            details = driver.info(path)
            return None if details["type"] == "directory" else _info_of(details)
        return None

    def get(self, info: Info, start: int, end: int | None) -> Reply:
        from fsspec.asyn import sync

        with self.driver() as (driver, path):
            if hasattr(driver, "call_s3"):
                told, body = _ask_s3(driver, "get_object", path, Range=_range(start, end))
                data = sync(driver.loop, body.read)
            else:
                # Asked afterwards, so that a change before or during the read shows.
                data = driver.cat_file(path, start=start, end=end)
                driver.invalidate_cache()
                told = _info_of(driver.info(path))
        return Reply(told, start, (each for each in [data]))

    def listing(self, pattern: str | None) -> dict[str, Info | None]:
        with self.driver() as (driver, root):
            root = root.rstrip("/") + "/"
            found = driver.glob(root + pattern, detail=True) if pattern else {root: {}}
            folders = [name for name in found if found[name].get("type") in ("directory", None)]
            for name in [] if (pattern or "").endswith(("**", "**/*")) else folders:
                found |= driver.find(name, detail=True)
        # A listing hides a Content-Encoding, which must be known before a file is cut into ranges.
        return {
            name.removeprefix(root): (
                _info_of(details) if (details.get("size") or 0) < _LEAST_BYTES_TO_CUT else None
            )
            for name, details in found.items()
            if name.startswith(root) and name[-1] != "/" and details["type"] != "directory"
        }

    def put(self, file: Path) -> None:
        def attempt() -> None:
            with self.driver() as (driver, path):
                if not driver.async_impl:  # Object stores need no folders, and would make a bucket.
                    driver.makedirs(path.rpartition("/")[0], exist_ok=True)
                driver.put_file(str(file), path)

        self.retrying(attempt, "write")

    def remove(self) -> None:
        def attempt() -> None:
            with self.driver() as (driver, path), contextlib.suppress(FileNotFoundError):
                driver.rm_file(path)

        self.retrying(attempt, "remove")

    @contextlib.contextmanager
    def driver(self) -> Iterator[tuple[Any, str]]:
        """The fsspec file system and the path within it. Its errors become ours."""
        import fsspec

        scheme = self.url.partition(":")[0].lower()
        try:
            driver, path = fsspec.core.url_to_fs(self.url, **self.options)
            driver.invalidate_cache()
            yield driver, path
        except ImportError as error:
            package = _DRIVERS.get(scheme)
            fix = f"Install it with: pip install {package}" if package else error
            raise ConfigError(f"{public_url(self.url)} needs a driver. {fix}") from None
        except Exception as error:
            cause = f"{type(error).__name__}: {redact(error, self.options)}".rstrip(".")
            if "Protocol not known" in cause:
                raise ConfigError(f"fsspec has no driver for the scheme {quote(scheme)}.") from None
            if isinstance(error, PermissionError) or "Credentials" in type(error).__name__:
                advice = "Give credentials in the environment or in the option `storage_options`"
                raise RefusedError(f"{cause}. {advice}") from None
            is_final = isinstance(error, FileNotFoundError | ValueError | TypeError)
            raise (RefusedError if is_final else TransientError)(cause) from None


def _range(start: int, end: int | None) -> str:
    return f"bytes={start}-{end - 1 if end else ''}"


def _ask_s3(driver: Any, method: str, path: str, **more: str) -> tuple[Info, Any]:
    """fsspec's own calls drop the reply's Content-Encoding, and `cat_file` its ETag too."""
    bucket, key, version = driver.split_path(path)
    more |= driver.req_kw | ({"VersionId": version} if version else {})
    reply = driver.call_s3(method, Bucket=bucket, Key=key, **more)
    sent = reply["ResponseMetadata"]
    info = http.described(sent["HTTPStatusCode"], sent["HTTPHeaders"])[0]
    return info._replace(version=info.version.strip('"'), seekable=True), reply.get("Body")


def _info_of(details: Mapping[str, Any]) -> Info:
    version = next((str(details[key]).strip('"') for key in _VERSIONS if details.get(key)), "")
    size = details.get("size")
    return Info(size, version, size is not None, coding=None if "ETag" in details else "")
