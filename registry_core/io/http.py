"""Make HTTP requests, and understand their replies."""

from __future__ import annotations

import contextlib
import gzip
import io
import re
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urljoin

from registry_core.urls import redact

if TYPE_CHECKING:
    import requests

_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}


class RefusedError(Exception):
    """This address will not give the file."""


class TransientError(Exception):
    """Another try may succeed, after `wait` seconds at the earliest."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Info(NamedTuple):
    """What a store says of a file, as it is stored."""

    size: int | None = None
    version: str = ""  # Empty if the store gives none that changes whenever the contents do.
    seekable: bool = False
    modified: str = ""  # Empty unless it is too old to hide a second change within that second.
    coding: str | None = None  # Its Content-Encoding; None until a reply has shown it.
    media_type: str = ""  # Its Content-Type, such as text/csv.

    def differs_from(self, other: Info) -> bool:
        versions = (self.version, other.version)
        old, new = versions if all(versions) else (self.modified, other.modified)
        if old and new and old != new:
            return True
        if bool(self.coding) != bool(other.coding):  # Then the sizes are not of the same bytes.
            return None not in (self.coding, other.coding)
        return len({self.size, other.size} - {None}) > 1


def described(status: int, headers: Mapping[str, str]) -> tuple[Info, int | None]:
    """What a reply says of the file, and the place in it of the first byte that follows."""
    start, total = "0", headers.get("content-length", "")
    if status != 200:
        sent = re.fullmatch(r"bytes (\d*)[-*]\d*/(.*)", headers.get("content-range", ""))
        start, total = sent.groups() if sent else ("", "")
    etag, modified = headers.get("etag", ""), headers.get("last-modified", "")
    coding = headers.get("content-encoding", "").lower()
    info = Info(
        int(total) if total.isdecimal() else None,
        "" if etag.startswith("W/") else etag,
        total.isdecimal() and (status == 206 or headers.get("accept-ranges") == "bytes"),
        modified if _timestamp(modified) + 1 < _timestamp(headers.get("date", "")) else "",
        # Anything else, such as "utf-8", is a mistake for the character set.
        coding if re.search(r"gzip|deflate|\bbr\b|zstd|compress", coding) else "",
        headers.get("content-type", "").partition(";")[0].strip().lower(),
    )
    return info, int(start) if start else None


@contextlib.contextmanager
def network_errors() -> Iterator[None]:
    """Sort the libraries' errors into ours. They quote the URL, so they are not chained."""
    import requests
    import urllib3

    try:
        yield
    except (requests.exceptions.InvalidSchema, ValueError):
        raise RefusedError("this is not a valid http or https address") from None
    except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
        raise TransientError(f"the connection failed or timed out ({redact(error)})") from None
    except requests.RequestException as error:
        raise RefusedError(redact(error)) from None


def request(
    method: str,
    url: str,
    headers: Mapping[str, str],
    private: Mapping[str, str],
    timeout: float,
    also: Sequence[int],
) -> requests.Response:
    """A response whose body is yet to be read. Only the origin of `url` gets `private` headers.

    A status that gives no file is an error, unless it is among `also`.
    """
    import requests

    with network_errors(), requests.Session() as session:
        # With any `auth`, requests no longer puts an entry of .netrc in place of the user's own.
        user, place = requests.utils.get_auth_from_url(url), url
        has_header = "authorization" in map(str.lower, private)
        auth: Any = (lambda prepared: prepared) if has_header else user if any(user) else None
        for _ in range(session.max_redirects):
            is_home = not session.should_strip_auth(url, place)  # type: ignore[no-untyped-call]
            response = session.request(
                method,
                place,
                headers={"Accept-Encoding": "identity", **(private if is_home else {}), **headers},
                auth=auth if is_home else None,
                stream=True,
                timeout=timeout,
                allow_redirects=False,
            )
            if not (target := session.get_redirect_target(response)):
                break
            response.close()
            place = urljoin(place, target)
    if (status := response.status_code) not in (200, 206, 416, *also):  # 416: nothing is left.
        response.close()
        cause = f"the server answered {status} {response.reason}"
        if status in _PASSING_STATUSES:
            raise TransientError(cause, _wait_asked(response.headers))
        raise RefusedError(cause)
    return response


def _wait_asked(headers: Mapping[str, str]) -> float:
    # The Hub's spelling of "no requests remain for t seconds".
    if limit := re.search(r";\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", "")):
        return float(limit[1])
    after = headers.get("Retry-After", "").strip()
    return float(after) if after.isdecimal() else max(0, _timestamp(after) - time.time())


def _timestamp(date: str) -> float:
    from email.utils import mktime_tz, parsedate_tz

    return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else 0


def decoded(
    body: io.BufferedReader[Any], coding: str | None, name: str, seekable: bool = False
) -> io.BufferedReader[Any]:
    """The file called `name`, from the start of a `body` that has this Content-Encoding."""
    if not coding:
        return body
    import urllib3

    if coding in ("gzip", "x-gzip"):
        # Some servers label a .gz file as encoded without packing it a second time.
        start = zlib.decompressobj(wbits=31).decompress(body.peek(), 2)
        is_label = name.lower().endswith((".gz", ".tgz")) and start != b"\x1f\x8b"
        opener = gzip.GzipFile if seekable else _GzipStream
        return body if is_label else io.BufferedReader(opener(fileobj=body))
    if coding in urllib3.HTTPResponse.CONTENT_DECODERS:
        headers = {"Content-Encoding": coding}
        plain: Any = urllib3.HTTPResponse(body, headers, preload_content=False, auto_close=False)
        return io.BufferedReader(plain)
    raise RefusedError(f"the server encoded it as {coding}, which was not asked for")


class _GzipStream(gzip.GzipFile):
    def seekable(self) -> bool:
        return False  # Going back would fetch the file again.
