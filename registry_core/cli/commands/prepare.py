"""`registry-core prepare`."""

import contextlib
from typing import Any

import click

from registry_core.cli.arguments import chosen_problem
from registry_core.cli.options import flag, option, plugin_names, problem_options, repeated
from registry_core.cli.summary import echo_summary
from registry_core.errors import ConfigError
from registry_core.experiment.resolved_file import without_none
from registry_core.preparing.cluster import dask_executor
from registry_core.preparing.encoders import encoders_from_tables
from registry_core.preparing.prepare import prepare


@click.command("prepare")
@click.argument("name", metavar="PROBLEM", shell_complete=plugin_names("problem"))
@option("--encoder", "ENCODER", "The encoder, if not the problem's default.")
@option("--encoder-from", "DIR|URL", "Use the encoder of this dataset.")
@problem_options
@repeated("--split splits", "S", "Prepare only this split.")
@option("--out", "DIR|URL", "Where to. Default: the cache.")
@option("--workers", "N", "Processes. Default: one for each core.")
@option("--scheduler", "ADDRESS", "Run on this Dask cluster instead.")
@flag("--update", "Keep the vocabulary in --out, and encode only new and changed files.")
@flag("--force", "Replace a different dataset in --out, or repair a damaged one.")
def command(
    name: str,
    encoder: str | None,
    encoder_from: str | None,
    paths: tuple[str, ...],
    settings: tuple[str, ...],
    transforms: tuple[str, ...],
    scheduler: str | None,
    **options: Any,
) -> None:
    """Encode a problem's text into a folder of token ids.

    \b
    Example:
      registry-core prepare pydoc --out pydoc-ids
      registry-core prepare text --path news.txt --set encoder.size=8192 --out news-ids
      registry-core prepare parallel --path pairs.tsv --transform dedup --set encoders.source=byte
    """
    if scheduler and options["workers"]:
        raise ConfigError("Give --workers or --scheduler, not both: a cluster has its own workers.")
    problem, tables = chosen_problem(name, paths, transforms, settings, ("encoder", "encoders"))
    shared = tables.get("encoder", {}) | without_none({"name": encoder, "from": encoder_from})
    encoders = encoders_from_tables(problem, shared, tables.get("encoders", {}))
    with dask_executor(scheduler) if scheduler else contextlib.nullcontext() as executor:
        dataset = prepare(problem, encoders, executor=executor, **options)
    echo_summary(dataset)
