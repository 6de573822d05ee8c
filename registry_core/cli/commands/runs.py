"""`registry-core runs`."""

import csv
import io
import unicodedata
from pathlib import Path
from typing import Any

import attrs
import click

from registry_core.cli.options import PATH, flag, option, repeated
from registry_core.cli.output import as_text, brief, echo, echo_json, echo_table
from registry_core.cli.plot import save_figure
from registry_core.cli.run_plot import draw_runs
from registry_core.errors import ConfigError, readable
from registry_core.experiment.table import RunTable, find_runs, is_number
from registry_core.io.paths import expand_path


@click.command("runs")
@click.argument("folder", metavar="DIR", type=PATH)
@repeated("--over", "KEY", "Average the runs that differ only in this setting, such as a seed.")
@option("--sort", "KEY", "Sort by this column; -KEY puts the largest first.")
@flag("--json as_json", "Print JSON.")
@flag("--csv as_csv", "Print CSV.")
@option("--plot", "FILE", "Draw results against a setting, as .png, .svg or .pdf.")
@flag("--force", "Let --plot replace a file that is not an earlier plot.")
@option("-x --x", "KEY", "The setting on the plot's horizontal axis.")
@repeated("-y --y", "KEY", "A result to plot.")
def command(
    folder: Path,
    over: tuple[str, ...],
    sort: str | None,
    as_json: bool,
    as_csv: bool,
    plot: Path | None,
    force: bool,
    x: str | None,
    y: tuple[str, ...],
) -> None:
    """Compare the settings and results of the runs in a folder.

    \b
    Example:
      registry-core runs examples/runs --sort perplexity
      registry-core runs examples/runs --plot sweep.png -x encoder.size -y perplexity
    """
    if as_json and as_csv:
        raise ConfigError("Give --json or --csv, not both.")
    if (x or y) and not plot:
        raise ConfigError("-x and -y choose what is drawn, so they need --plot FILE.")
    table = RunTable(find_runs(expand_path(folder)), over)
    rows = table.sorted_by(sort) if sort else table.rows  # A bad key must leave no plot behind.
    if plot:
        save_figure(draw_runs(table, x, y), expand_path(plot), force)
    table.rows = rows
    if as_json:
        objects = map(attrs.asdict, table.rows)
        echo_json([each if over else {"run": each.pop("runs")[0], **each} for each in objects])
    elif as_csv:
        _echo_csv(table.grid([*table.columns, "error"]))
    else:
        echo_runs(table)


def echo_runs(table: RunTable) -> None:
    echo_table([list(map(brief, row)) for row in table.grid(table.columns)])
    if failed := [row for row in table.rows if row.error]:
        echo()
    for row in failed:
        echo(readable(row.error if table.is_averaged else f"{row.runs[0]}: {row.error}"))


def _echo_csv(rows: list[list[Any]]) -> None:
    text = io.StringIO()
    # All text is quoted, so that a spreadsheet which splits at ; finds no new cell within it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([v if is_number(v) else _no_formula(as_text(v)) for v in row] for row in rows)
    click.echo(text.getvalue().encode(), nl=False)  # UTF-8, whatever the terminal.


def _no_formula(text: str) -> str:
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
