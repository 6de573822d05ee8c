"""The errors that a user can cause. Each message names the cause and, if there is one, the fix."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator

_MOST_LISTED = 24


class Error(Exception):
    """Base of every error that a user can cause."""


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
def blaming(culprit: str, doing: str) -> Iterator[None]:
    """Turn a stray exception from a plugin's code into an error that says whose it is."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise PluginError(f"{culprit} failed {doing}: {type(error).__name__}: {error}") from error


def suggest(name: str, known: Iterable[str]) -> str:
    """Sentences for an error about `name`: the nearest of `known`, and all of them if few."""
    names = list(dict.fromkeys(known))
    if not names:
        return "There are none."
    nearest = difflib.get_close_matches(name.lower(), names, n=3)
    nearest = nearest or [other for other in names if other.startswith(name)][:3]
    sentences = [f"Did you mean {' or '.join(map(repr, nearest))}?"] if nearest else []
    if len(names) <= _MOST_LISTED or not nearest:
        sentences.append(f"Choose from: {', '.join(names)}.")
    return " ".join(sentences)


def check_integer(name: str, value: object, minimum: int) -> None:
    """Refuse a `value` that is not a whole number of at least `minimum`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise ConfigError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
