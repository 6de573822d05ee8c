"""Ask about a URL: over HTTP, or through the fsspec driver of its scheme.

Each method of `Web` and `Store` is one try, to be made through `retrying`.
"""

import contextlib
import fnmatch
import itertools
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urldefrag, urljoin

import attrs

from registry_core.errors import ConfigError, DownloadError
from registry_core.io.cache import offline
from registry_core.urls import is_web, public_url, redact, split_query

log = logging.getLogger(__name__)

T = TypeVar("T")

LARGEST_REQUEST = 2**23
_CHUNK_BYTES = 2**18
_LEAST_BYTES_TO_CUT = 2**20
_ABSENT, _TRANSIENT = (404, 410), (408, 425, 429, 500, 502, 503, 504)
_LONGEST_WAIT = 300
# What drivers call a checksum, ETag or commit. A time of last change is not enough.
_VERSIONS = ("ETag", "etag", "md5Hash", "crc32c", "content_md5", "blob_id", "sha256", "generation")


class TransientError(Exception):
    """Another try may succeed, after `wait` seconds at the earliest."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Info(NamedTuple):
    """What a store says of a file, as it is stored."""

    size: int | None = None
    version: str = ""  # Empty if the store gives none that changes whenever the contents do.
    seekable: bool = False  # Whether a range can be read without what comes before.
    modified: str = ""  # Empty unless it is too old to hide a second change within that second.
    coding: str | None = None  # Its Content-Encoding; None until its bytes begin to come.
    media_type: str = ""  # Its Content-Type, such as text/csv.


# What a reply says of the file, the place of its first byte, and its chunks. It may begin before
# the bytes that were asked for, and end anywhere.
Reply = tuple[Info, int | None, Iterable[bytes]]


@attrs.frozen
class Remote:
    url: str
    options: Mapping[str, Any] = attrs.field(factory=dict)
    timeout: float = 30.0
    retries: int = 3
    backoff: float = 0.5

    def __attrs_post_init__(self) -> None:
        if offline():
            raise self.error("REGISTRY_CORE_OFFLINE forbids it")

    def error(self, cause: object) -> DownloadError:
        return DownloadError(f"Cannot access {public_url(self.url)}: {cause}.")

    def retrying(self, attempt: Callable[..., T], *arguments: object) -> T:
        tries = 0
        while True:
            try:
                return attempt(*arguments)
            except TransientError as error:
                if error.wait > _LONGEST_WAIT:
                    cause = f"{error}, and asks to wait {error.wait:,.0f} seconds"
                    raise self.error(cause) from None
                if tries >= self.retries:
                    raise self.error(error) from None
                if error.wait:
                    log.info("Waiting %.0f seconds, as the server asks", error.wait)
                time.sleep(max(error.wait, self.backoff * 2**tries))
                tries += 1


class Web(Remote):
    def info(self) -> Info | None:
        """None if there is no file, but perhaps a folder."""
        try:
            return self._info("HEAD", {})
        except DownloadError:  # A signed URL is often good for GET alone.
            return self._info("GET", {"Range": "bytes=0-0"}, _ABSENT)

    def _info(self, method: str, headers: dict[str, str], also: Iterable[int] = ()) -> Info | None:
        with self._request(method, self.url, headers, also) as response:
            info, _ = _described(response.status_code, response.headers)
        is_folder = "html" in info.media_type and split_query(response.url)[0].endswith("/")
        return None if is_folder or response.status_code in _ABSENT else _before_reading(info)

    @contextlib.contextmanager
    def get(self, info: Info, start: int, end: int | None) -> Iterator[Reply]:
        headers = {"Range": _range(start, end)} if start or end else {}
        if start and (version := info.version or info.modified):
            headers["If-Range"] = version
        with self._request("GET", self.url, headers) as response:
            told, first = _described(response.status_code, response.headers)
            chunks = iter(lambda: response.raw.read1(_CHUNK_BYTES, decode_content=False), b"")
            yield (told, first, chunks) if response.ok else (told, start, [])

    def listing(self, pattern: str | None) -> dict[str, Info | None]:
        """The files below this folder, or those that match `pattern`, by their names within it."""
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

        with self._request("GET", folder + query, {}, _ABSENT) as response:
            page = lxml.html.fromstring(b"<html>" + (response.content if response.ok else b""))
        links = (urldefrag(urljoin(folder, a.get("href", ""))).url for a in page.iter("a"))
        names = {link.removeprefix(folder) for link in links if link.startswith(folder)}
        return [name for name in names if re.fullmatch(r"[^/?]+/?", name)]

    @contextlib.contextmanager
    def _request(
        self, method: str, url: str, headers: dict[str, str], also: Iterable[int] = ()
    ) -> Iterator[Any]:
        """A response with its body yet to be read. Bad statuses but for `also` are errors."""
        import requests
        import urllib3

        own = self.options.get("client_kwargs", self.options).get("headers", {})
        if not isinstance(own, Mapping):
            raise ConfigError("In storage_options, headers must be a table.")
        try:
            with (
                _session(url, own) as session,
                session.request(method, url, headers=headers, timeout=self.timeout) as response,
            ):
                cause = f"the server answered {response.status_code} {response.reason}"
                if response.status_code in _TRANSIENT:
                    raise TransientError(cause, _wait_asked(response.headers))
                if response.status_code not in (200, 206, 416, *also):  # 416: nothing is left.
                    raise self.error(cause)
                yield response
        # The libraries' errors quote the URL, so they are not chained.
        except ValueError:
            raise self.error("this is not a valid http or https address") from None
        except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
            raise TransientError(f"the connection failed or timed out ({redact(error)})") from None
        except requests.RequestException as error:
            raise self.error(redact(error)) from None


class Store(Remote):
    def info(self) -> Info | None:
        with self._driver() as (driver, path), contextlib.suppress(FileNotFoundError):
            if hasattr(driver, "call_s3") and "/" in path:
                return _before_reading(_ask_s3(driver, "head_object", path)[0])
            details = driver.info(path)
            return None if details["type"] == "directory" else _info_of(details)
        return None

    @contextlib.contextmanager
    def get(self, info: Info, start: int, end: int | None) -> Iterator[Reply]:
        from fsspec.asyn import sync

        with self._driver() as (driver, path):
            if hasattr(driver, "call_s3"):
                wanted = _range(start, end or start + LARGEST_REQUEST)
                told, body = _ask_s3(driver, "get_object", path, Range=wanted)
                data = sync(driver.loop, body.read)
            else:
                # Asked afterwards, so that a change before or during the read shows.
                data = driver.cat_file(path, start=start, end=end)
                driver.invalidate_cache()
                told = _info_of(driver.info(path))
        yield told, start, [data]

    def listing(self, pattern: str | None) -> dict[str, Info | None]:
        with self._driver() as (driver, root):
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
        with self._driver() as (driver, path):
            if not driver.async_impl:  # Object stores need no folders, and would make a bucket.
                driver.makedirs(path.rpartition("/")[0], exist_ok=True)
            driver.put_file(str(file), path)

    def remove(self) -> None:
        with self._driver() as (driver, path), contextlib.suppress(FileNotFoundError):
            driver.rm_file(path)

    @contextlib.contextmanager
    def _driver(self) -> Iterator[tuple[Any, str]]:
        """The fsspec file system and the path within it. Its errors become ours."""
        import fsspec

        try:
            driver, path = fsspec.core.url_to_fs(self.url, **self.options)
            driver.invalidate_cache()
            yield driver, path
        except Exception as error:
            cause = f"{type(error).__name__}: {redact(error, self.options)}".rstrip(".")
            if isinstance(error, ImportError) or "Protocol not known" in cause:
                raise ConfigError(f"{public_url(self.url)} needs a driver. {error}") from None
            if isinstance(error, PermissionError) or "Credentials" in type(error).__name__:
                advice = "Give credentials in the environment or in the option `storage_options`"
                raise self.error(f"{cause}. {advice}") from None
            is_final = isinstance(error, FileNotFoundError | ValueError | TypeError)
            raise self.error(cause) if is_final else TransientError(cause) from None


def remote(url: str, options: Mapping[str, Any]) -> Web | Store:
    return Web(url, options) if is_web(url) else Store(url, options)


def _session(url: str, headers: Mapping[str, str]) -> Any:
    """A session in which the user's credentials win over .netrc, and go to their origin alone."""
    import requests

    session: Any = requests.Session()
    session.stream = True
    session.headers.update({"Accept-Encoding": "identity", **headers})
    if "Authorization" in session.headers:
        session.auth = lambda request: request  # With any `auth`, .netrc is not read.
    elif any(user := requests.utils.get_auth_from_url(url)):
        session.auth = user

    def on_redirect(request: Any, response: Any) -> None:
        if session.should_strip_auth(url, request.url):
            for name in headers:
                request.headers.pop(name, None)
            type(session).rebuild_auth(session, request, response)

    session.rebuild_auth = on_redirect
    return session


def _range(start: int, end: int | None) -> str:
    return f"bytes={start}-{end - 1 if end else ''}"


def _described(status: int, headers: Mapping[str, str]) -> tuple[Info, int | None]:
    """What a reply says of the file, and the place in it of the first byte that follows."""
    start, total = "0", headers.get("content-length", "")
    if status != 200:
        sent = re.fullmatch(r"bytes (\d*)[-*]\d*/(.*)", headers.get("content-range", ""))
        start, total = sent.groups() if sent else ("", "")
    etag, modified = headers.get("etag", ""), headers.get("last-modified", "")
    coding = headers.get("content-encoding", "").lower()
    info = Info(
        size=int(total) if total.isdecimal() else None,
        version="" if etag.startswith("W/") else etag,
        seekable=total.isdecimal() and (status == 206 or headers.get("accept-ranges") == "bytes"),
        modified=modified if _timestamp(modified) + 1 < _timestamp(headers.get("date", "")) else "",
        # Anything else, such as "utf-8", is a mistake for the character set.
        coding=coding if re.search(r"gzip|deflate|\bbr\b|zstd|compress", coding) else "",
        media_type=headers.get("content-type", "").partition(";")[0].strip().lower(),
    )
    return info, int(start) if start else None


def _before_reading(info: Info) -> Info:
    """A server that packs as it sends does not know the size, and may not say so before a GET."""
    if info.coding:
        info = info._replace(size=None, seekable=False)
    return info if info.seekable else info._replace(coding=None)


def _wait_asked(headers: Mapping[str, str]) -> float:
    # The Hub's spelling of "no requests remain for t seconds".
    if limit := re.search(r";\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", "")):
        return float(limit[1])
    after = headers.get("Retry-After", "").strip()
    return float(after) if after.isdecimal() else max(0, _timestamp(after) - time.time())


def _timestamp(date: str) -> float:
    return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else 0


def _ask_s3(driver: Any, method: str, path: str, **more: str) -> tuple[Info, Any]:
    """fsspec's own calls drop the reply's Content-Encoding, and `cat_file` its ETag too."""
    bucket, key, version = driver.split_path(path)
    more |= driver.req_kw | ({"VersionId": version} if version else {})
    reply = driver.call_s3(method, Bucket=bucket, Key=key, **more)
    sent = reply["ResponseMetadata"]
    info, _ = _described(sent["HTTPStatusCode"], sent["HTTPHeaders"])
    return info._replace(version=info.version.strip('"'), seekable=True), reply.get("Body")


def _info_of(details: Mapping[str, Any]) -> Info:
    version = next((str(details[key]).strip('"') for key in _VERSIONS if details.get(key)), "")
    size = details.get("size")
    return Info(size, version, seekable=size is not None, coding=None if "ETag" in details else "")
