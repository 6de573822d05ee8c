"""The errors that a user can cause. Each message names the cause and, if there is one, the fix."""

import contextlib
import os
import re
import reprlib
import traceback
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from registry_core.urls import redact_urls

_FEW_NAMES, _MOST_NAMES = 24, 48
_LONGEST_LINE, _LONGEST_MESSAGE = 1200, 4000


class Error(Exception):
    """Base of every error that a user can cause."""

    def __str__(self) -> str:
        # Here, since any message may hold users' text, and plugins write their own.
        return readable(super().__str__())


class NotFoundError(Error, LookupError):
    """A name that nothing provides."""


class ConfigError(Error, ValueError):
    """A bad setting or argument."""


class DataError(Error):
    """A file that is missing or has bad contents."""


class DownloadError(Error):
    """A file that could not be fetched."""


class PluginError(Error):
    """A plugin that cannot be loaded or breaks its contract."""


@contextlib.contextmanager
def blaming(culprit: str, doing: str, sparing: type[Exception] = Error) -> Iterator[None]:
    """Turn a stray exception from a plugin's code into an error that says whose it is."""
    try:
        yield
    except (Error, sparing):
        raise
    except Exception as error:
        raise PluginError(f"{culprit} failed {doing}: {explain(error)}") from error


@contextlib.contextmanager
def os_errors(doing: str, advice: str = "") -> Iterator[None]:
    """Turn an OSError into a DataError, which says "Cannot `doing`", why, and the `advice`."""
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot {doing}: {error.strerror or error}. {advice}".rstrip()) from error


@contextlib.contextmanager
def naming(place: str, caught: type[Error] = Error) -> Iterator[None]:
    """Put `place`, such as the key of a config, before the message of an error of ours."""
    try:
        yield
    except caught as error:
        error.args = (f"{place}: {error}",)
        raise


def explain(error: BaseException) -> str:
    """An exception in one line, with the first place outside the core that it passed through."""
    core, library = str(Path(__file__).parent) + os.sep, str(Path(os.__file__).parent) + os.sep
    # A plugin that came to a worker by value knows its file only through its globals.
    every = [
        (str(frame.f_globals.get("__file__") or frame.f_code.co_filename), line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    places = [
        (file, line)
        for file, line in every
        if not file.startswith((core, library, "<attrs"))
        or ("site-packages" in file and core not in file)
    ]
    # The innermost line of the first such file is the plugin's own, not a library's.
    own = [place for place in places if place[0] == places[0][0]]
    where = " ({}, line {})".format(*own[-1]) if own else ""
    return f"{type(error).__name__}: {readable(str(error))}{where}"


def suggest(name: str, known: Iterable[str]) -> str:
    """Sentences for an error about `name`: the nearest of `known`, and all of them if few."""
    import difflib

    name, names = str(name), [_shortened(str(each), 200) for each in dict.fromkeys(known)]
    if not names:
        return "There are none."
    nearest = difflib.get_close_matches(name[:200].lower(), names, n=3)
    nearest = nearest or [other for other in names if other.startswith(name)][:3]
    sentences = [f"Did you mean {' or '.join(map(repr, nearest))}?"] if nearest else []
    if len(names) <= _FEW_NAMES or not nearest:
        if len(names) > _MOST_NAMES:  # One large family must not crowd out the other names.
            names = list(dict.fromkeys(re.sub("/.+", "/...", each) for each in names))
        rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        sentences.append(f"Choose from: {', '.join(names[:_MOST_NAMES])}{rest}.")
    return " ".join(sentences)


def quote(value: object, limit: int = 80) -> str:
    """Users' text, or any value, as a message shows it: in quotes, cut short and escaped."""
    if isinstance(value, bytes):
        value = value[: 4 * limit + 4].decode(errors="replace")
    if isinstance(value, str):
        text = redact_urls(value[: limit + _LONGEST_MESSAGE])
        return repr(text if len(text) <= limit else f"{text[:limit]}...")
    brief = Brief()
    brief.maxstring = brief.maxother = limit
    try:
        return brief.repr(value)
    except ValueError:  # Python refuses to spell out an integer of thousands of digits.
        return "a number too long to show"


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


class Brief(reprlib.Repr):
    """A short `repr` with no credentials."""

    def repr_str(self, text: str, level: int) -> str:
        return super().repr_str(redact_urls(text[:_LONGEST_MESSAGE]), level)

    def repr_dict(self, table: dict[Any, Any], level: int) -> str:
        shown = {key: ... if key == "storage_options" else item for key, item in table.items()}
        return super().repr_dict(shown, level)

    def repr_instance(self, value: Any, level: int) -> str:
        if isinstance(value, str):  # reprlib goes by the name of the exact class.
            return self.repr_str(value, level)
        return super().repr_instance(value, level)


def readable(message: str) -> str:
    """A message with no credentials or raw control characters, and cut short if it is long."""
    # Cut before escaping too, so that a huge message costs little.
    message = redact_urls(_shortened(message, 100 * _LONGEST_MESSAGE))
    lines = message.replace("\r\n", "\n").split("\n")
    short = "\n".join(_shortened(printable(line), _LONGEST_LINE) for line in lines)
    return _shortened(short, _LONGEST_MESSAGE)


def printable(text: str, keep: str = "") -> str:
    """`text` with its control characters escaped, so that it cannot steer a terminal."""

    def escaped(match: re.Match[str]) -> str:
        character = match.group()
        # Joiners are part of ordinary spelling in Persian, Indic scripts and emoji.
        is_control = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        if not is_control or character in keep + "\u200c\u200d":
            return character
        return character.encode("unicode_escape").decode()

    return re.sub(r"[^ -~]", escaped, text)


def _shortened(text: str, limit: int) -> str:
    # The end is kept, since that is where a message gives its fix.
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 4 :]}"


def check_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> None:
    """Refuse a `value` that is not a whole number from `minimum` to `maximum`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise ConfigError(
            f"{name} must be a whole number of at least {minimum}, not {quote(value)}."
        )
    if maximum is not None and value.__index__() > maximum:
        raise ConfigError(f"{name} is {quote(value)}, which is over the limit of {maximum:,}.")
