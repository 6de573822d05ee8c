"""Take URLs apart."""

import re

from registry_core.errors import redact

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+(::.*)?://", re.IGNORECASE)
# The parts of a query that sign a request and say nothing of which file is meant.
_SIGNING = re.compile(
    r"(x-amz-.*|x-goog-.*|.*(sig|token|key|auth|secret|password|expires|policy).*|s[a-z]|sk[a-z]+)",
    re.IGNORECASE,
)


def is_url(text: str) -> bool:
    return bool(_SCHEME.match(text))


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def split_query(url: str) -> tuple[str, str]:
    """The URL up to its query, and that with its ?. Outside HTTP, a lone ? is a wildcard."""
    query = re.search(r"\?.*" if is_web(url) else r"\?[^?/=]*=.*", url)
    return (url[: query.start()], query[0]) if query else (url, "")


def lasting_part(url: str) -> str:
    """What stays of `url` when it is signed anew. It is for hashing, never for showing."""
    pairs = split_query(url)[1][1:].split("&")
    return "&".join(
        [redact(url), *(p for p in pairs if not _SIGNING.fullmatch(p.partition("=")[0]))]
    )


def with_credentials_as(marker: str, url: str) -> str:
    """`url` with `marker` for its password and signature. The rest of its query stays."""
    base, query = split_query(url)
    pairs = (pair.partition("=") for pair in query[1:].split("&"))
    kept = (
        name + sign + (marker if value and _SIGNING.fullmatch(name) else value)
        for name, sign, value in pairs
    )
    if (plain := redact(base)) != base:
        plain = plain.replace("://", f"://{marker}@", 1)
    return plain + query[:1] + "&".join(kept)
