"""`registry-core run`."""

import contextlib
import numbers
import sys
from pathlib import Path

import click

from registry_core.cli.commands.runs import echo_runs
from registry_core.cli.forecast import echo_forecast, forecast
from registry_core.cli.options import PATH, option, repeated, set_option
from registry_core.cli.output import brief, echo
from registry_core.cli.summary import echo_summaries
from registry_core.errors import ConfigError, Error
from registry_core.experiment.config import Config
from registry_core.experiment.experiment import Experiment
from registry_core.experiment.files import parse_sweeps, read_config, with_changes
from registry_core.experiment.ranks import has_ranks
from registry_core.experiment.records import FINISHED, is_first_rank
from registry_core.experiment.sweep import Sweep
from registry_core.experiment.table import RunTable
from registry_core.io.paths import expand_path
from registry_core.preparing.cluster import dask_executor


@click.command("run")
@click.argument("config", type=PATH)
@set_option("a key of the config, such as encoder.size=8192")
@repeated("--sweep sweeps", "KEY=A,B,...", "Run once for each value, or each combination.")
@option("--jobs", "N", "Do N runs at a time.", type=click.IntRange(1, 1024))
@option("--scheduler", "ADDRESS", "Do the runs on this Dask cluster.")
def command(
    config: Path, settings: list[str], sweeps: list[str], jobs: int | None, scheduler: str | None
) -> None:
    """Prepare a config file's data and call its runner.

    \b
    Example:
      registry-core run examples/pydoc.toml --set params.hidden_size=64
      registry-core run examples/pydoc.toml --sweep encoder.size=512,2048 --jobs 2
    """
    if scheduler and jobs:
        raise ConfigError("Give --jobs or --scheduler, not both: a cluster has its own workers.")
    if has_ranks() and (scheduler or jobs not in (None, 1)):
        raise ConfigError("Under torchrun all ranks do each run. Leave out --jobs and --scheduler.")
    file = expand_path(config).absolute()
    tables = with_changes(read_config(file, settings), parse_sweeps(sweeps))
    if tables.get("sweep") or scheduler:
        _run_sweep(Sweep(tables, file.parent), jobs or 1, scheduler)
        return
    experiment = Experiment(Config(tables, file.parent))
    experiment.check()
    with contextlib.redirect_stdout(sys.stderr):  # Standard output is the runner's.
        echo_summaries(experiment.datasets.items())
        if "mix" in tables:
            with contextlib.suppress(ConfigError):  # The runner may yet change `[batches]`.
                echo_forecast(forecast(experiment))
    results = experiment.run()
    if isinstance(results, dict):
        for name, value in results.items():
            if isinstance(value, numbers.Real):
                click.echo(f"{brief(str(name))}: {brief(float(value))}", err=True)
    echo(f"Results: {experiment.out}")


def _run_sweep(sweep: Sweep, jobs: int, scheduler: str | None) -> None:
    with dask_executor(scheduler) if scheduler else contextlib.nullcontext() as executor:
        with contextlib.redirect_stdout(sys.stderr):
            echo_summaries(sweep.prepare(executor))
        sweep.run(jobs, executor)
    if not is_first_rank():
        return
    table = RunTable(sweep.folders)
    echo_runs(table)
    for folder in dict.fromkeys(out.parent for out in sweep.folders):
        echo(f"Results: {folder}")
    if left := sum(row.status != FINISHED for row in table.rows):
        raise Error(
            f"{left:,} of {len(table.rows):,} runs did not finish. Run this again to retry them."
        )
