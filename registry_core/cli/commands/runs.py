"""`registry-core runs`."""

from pathlib import Path

import click

from registry_core.cli.options import PATH, flag, force_plot_option, option, repeated
from registry_core.cli.plot import save_figure
from registry_core.cli.run_plot import draw_runs
from registry_core.cli.run_tables import echo_runs, echo_runs_as_csv, echo_runs_as_json
from registry_core.errors import ConfigError
from registry_core.experiment.table import find_runs, tabulate
from registry_core.io.paths import expand_path


@click.command("runs")
@click.argument("folder", metavar="DIR", type=PATH)
@repeated("--over", "KEY", "Average the runs that differ only in this setting, such as a seed.")
@option("--sort", "KEY", "Sort by this column; -KEY puts the largest first.")
@flag("--json as_json", "Print JSON.")
@flag("--csv as_csv", "Print CSV.")
@option("--plot", "FILE", "Draw results against a setting, as .png, .svg or .pdf.")
@force_plot_option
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
    table = tabulate(find_runs(expand_path(folder)), over)
    shown = table.sorted_by(sort) if sort else table
    if plot:
        save_figure(lambda: draw_runs(table, x, y), expand_path(plot), force)
    (echo_runs_as_json if as_json else echo_runs_as_csv if as_csv else echo_runs)(shown)
