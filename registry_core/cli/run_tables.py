"""Print a table of runs: aligned, as JSON or as CSV."""

import csv
import io
import json
import unicodedata
from typing import Any

import attrs
import click

from registry_core.cli.output import echo, echo_json, echo_table
from registry_core.errors import printable, readable
from registry_core.experiment.table import RunTable, is_number

_WIDEST = 60


def echo_runs(table: RunTable) -> None:
    echo_table([list(map(brief, row)) for row in _cells(table, table.columns)])
    if failed := [row for row in table.rows if row.error]:
        echo()
    for row in failed:
        echo(readable(row.error if table.is_averaged else f"{row.runs[0]}: {row.error}"))


def echo_runs_as_json(table: RunTable) -> None:
    rows = map(attrs.asdict, table.rows)
    echo_json([row if table.is_averaged else {"run": row.pop("runs")[0], **row} for row in rows])


def echo_runs_as_csv(table: RunTable) -> None:
    text = io.StringIO()
    # All text is quoted, so that a spreadsheet which splits at ; finds no new cell within it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_for_spreadsheet, row) for row in _cells(table, [*table.columns, "error"]))
    click.echo(text.getvalue().encode(), nl=False)  # UTF-8, whatever the terminal.


def brief(value: Any) -> str:
    """A value for a cell or a label. Of long text the end is kept, since paths differ there."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e12 else f"{value:.6g}"
    text = printable(_spelt(value))
    return text if len(text) <= _WIDEST else f"...{text[3 - _WIDEST :]}"


def _cells(table: RunTable, columns: list[str]) -> list[list[Any]]:
    return [columns, *(list(map(row.cells().get, columns)) for row in table.rows)]


def _spelt(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _for_spreadsheet(value: Any) -> Any:
    if is_number(value):
        return value
    text = printable(_spelt(value))
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
