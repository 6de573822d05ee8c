"""How commands talk: results to standard output, notices and errors to standard error."""

import contextlib
import io
import json
import logging
import sys
from collections.abc import Iterator, Sequence

import click

from registry_core.errors import Error, printable, readable

_INTERRUPTED = 130
_WIDEST = 60


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(readable(record.getMessage()), err=True)


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Show the library's notices, and its errors as messages with no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # What the terminal's encoding lacks is spelt out, as in \u732b.
            stream.reconfigure(errors="backslashreplace")
    handler = _Notices()
    loggers = [logging.getLogger(name) for name in ("registry_core", "registry_plugins")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly, as befits `| head`.
    except (Error, OSError) as error:
        raise click.ClickException(readable(str(error))) from error
    except click.ClickException as error:
        error.message = readable(error.message)  # type: ignore[misc]
        raise
    except KeyboardInterrupt:
        click.echo("\nInterrupted.", err=True)
        raise click.exceptions.Exit(_INTERRUPTED) from None
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


def echo(text: str = "") -> None:
    click.echo(printable(text, keep="\n"))


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def as_text(value: object) -> str:
    """Any value, safe to print: a string as it is, nothing for None, and the rest as JSON."""
    if value is None or isinstance(value, str):
        return printable(value or "")
    return printable(json.dumps(value, ensure_ascii=False, default=str))


def brief(value: object) -> str:
    """A value for a cell or a label. Of long text the end is kept, since paths differ there."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e12 else f"{value:.6g}"
    text = as_text(value)
    return text if len(text) <= _WIDEST else f"...{text[3 - _WIDEST :]}"


def echo_table(rows: Sequence[Sequence[object]], indent: str = "") -> None:
    """Aligned columns. One that holds whole numbers is aligned to the right."""
    cells = [[f"{c:,}" if isinstance(c, int) else printable(str(c)) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(c, int) for c in column) for column in zip(*rows, strict=True)]
    for row in cells:
        padded = [
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ]
        click.echo((indent + "  ".join(padded)).rstrip())
