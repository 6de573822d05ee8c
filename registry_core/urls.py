"""Take URLs apart, and keep credentials out of all that is shown or recorded."""

import re
from collections.abc import Callable, Mapping
from typing import Any

WITHHELD = "<withheld>"

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+(::.*)?://", re.IGNORECASE)
_URL = re.compile(r"\w{2,9}://\S{1,4000}")
_WORD_WITH_QUERY = re.compile(r"(?<!\S)[^\s?]*\?\S+?(?=[:'\")]*(?:\s|$))")
_USER = re.compile(
    # A password that was not escaped may hold slashes; a port or a revision is none.
    # In Azure's URLs, what comes before the @ is the container.
    r"(?<=://)(?<!abfs://)(?<!abfss://)(?:[^/\s:]*:(?!\d+/)\S*|[^/\s]*)@"
    r"|^[^/\s:]+:[^/\s]+@"  # The same, where the scheme was forgotten.
)
# Hiding too much costs little, so any name that could be a credential's is taken for one.
_MAYBE_SECRET = re.compile(r"sig|token|key|auth(?!or\b)|secret|password", re.IGNORECASE)
# Taking two files for one costs much, so only these are known to say nothing of which is meant.
_SIGNATURES = re.compile(r"x-amz-.*|x-goog-.*|(access_|private_)?token", re.IGNORECASE)
_SIGNED_WITH = {
    "sig": re.compile(r"s(ig|v|s|rt|p|e|t|pr|r|ip|i|dd|k[a-z]+)"),  # Azure.
    "Signature": re.compile("Signature|Expires|Policy|Key-Pair-Id|AWSAccessKeyId|GoogleAccessId"),
}


def is_url(text: str) -> bool:
    return bool(_SCHEME.match(text))


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def split_query(url: str) -> tuple[str, str]:
    """The URL up to its query, and that with its ?. Outside HTTP, a lone ? is a wildcard."""
    if re.search("https?://", url, re.IGNORECASE):
        query = re.search(r"\?.*", url)
    elif re.search("(s3a?|gc?s)://", url):  # A key may hold any character.
        query = re.search(r"\?(versionId|generation|X-Amz-\w+|token|secret)=.*", url)
    else:
        query = re.search(r"\?[^?/=]*=.*", url)
    return (url[: query.start()], query[0]) if query else (url, "")


def public_url(url: str) -> str:
    """`url` with no user, password or query."""
    return split_query(_USER.sub("", url))[0]


def lasting_part(url: str) -> str:
    """What stays of `url` when it is signed anew. It is for hashing, never for showing."""
    return "&".join([public_url(url), *(pair for pair, signs in _query(url) if not signs)])


def marked(url: str) -> str:
    """`url` with WITHHELD for its password and signature. The rest of its query stays."""
    base, query = split_query(url)
    pairs = []
    for pair, signs in _query(url):
        name, _, value = pair.partition("=")
        is_secret = value and (signs or _MAYBE_SECRET.search(name))
        pairs.append(f"{name}={WITHHELD}" if is_secret else pair)
    return _USER.sub(f"{WITHHELD}@", base) + query[:1] + "&".join(pairs)


def _query(url: str) -> list[tuple[str, bool]]:
    """Each `name=value` of the query, and whether it is part of a signature."""
    pairs = split_query(url)[1][1:].split("&")
    names = [pair.partition("=")[0] for pair in pairs]
    rules = [_SIGNATURES, *(rule for name, rule in _SIGNED_WITH.items() if name in names)]
    signing = [any(rule.fullmatch(name) for rule in rules) for name in names]
    return list(zip(pairs, signing, strict=True))


def redact(text: object, secrets: object = None) -> str:
    """`text`, a URL or a message that may hold some, with no user, password or query.

    `secrets`, a string or a table of them, are taken out too.
    """
    if isinstance(secrets, Mapping):
        for each in secrets.values():
            text = redact(text, each)
    elif isinstance(secrets, str) and len(secrets) > 3:
        text = str(text).replace(secrets, WITHHELD)
    return _WORD_WITH_QUERY.sub(lambda word: split_query(word[0])[0], _USER.sub("", str(text)))


def redact_urls(text: str) -> str:
    """As `redact`, for users' text, in which nothing but a whole URL may change."""
    return _URL.sub(lambda url: redact(url[0]), text)


def public_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a driver's `storage_options` that are known to hold no credentials."""
    every = {**options.get("client_kwargs", {}), **options}
    kept = {"anon": True} if every.get("anon") else {}
    url = every.get("endpoint_url")
    return {**kept, "endpoint_url": redact(url)} if url else kept


def without_credentials(value: Any, key: str = "", hide: Callable[[str], str] = redact) -> Any:
    """The setting `key`, which may be dotted, as it may be written down. URLs go through `hide`."""
    if isinstance(value, dict):
        return {n: without_credentials(each, f"{key}.{n}", hide) for n, each in value.items()}
    if isinstance(value, list):
        return [without_credentials(each, key, hide) for each in value]
    if "storage_options." in key and not public_options({key.rpartition(".")[2]: "any"}):
        return value and WITHHELD
    return hide(value) if isinstance(value, str) and "://" in value else value
