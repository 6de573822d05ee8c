"""`registry-core show`."""

import itertools
import json
from pathlib import Path
from typing import Any

import click

import registry_core as rc
from registry_core.cli.examples import batch_lines, echo_row, origin_line, stored_lines, text_lines
from registry_core.cli.options import flag, option, plugin_names, problem_options, what_is
from registry_core.cli.output import echo
from registry_core.errors import ConfigError, DataError, blaming
from registry_core.io.paths import expand_path

_FEW = 5
_NONE_DROPPED = "A dataset holds no dropped rows. Give --dropped its problem."
_NAMES = plugin_names("problem", or_paths=True)


@click.command("show")
@click.argument("target", metavar="PROBLEM|DIR|CONFIG", shell_complete=_NAMES)
@option("--split", "S", "The split to show. Default: the first.")
@option("-n count", "N", f"How many examples. Default: {_FEW}, or all the rows of a batch.")
@problem_options
@flag("--dropped", "Show the rows that transforms drop, with the rule and the origin.")
@option("--step", "N", "Show a config's batch of this step, from 0.", type=click.IntRange(0))
@option("--world-size", "N", "The number of ranks that took that step. Default: 1.")
@option("--state", "FILE", "Count the steps from this saved state of the batches, in JSON.")
def command(
    target: str,
    split: str | None,
    count: int | None,
    paths: list[str],
    settings: list[str],
    transforms: list[str],
    dropped: bool,
    step: int | None,
    world_size: int | None,
    state: Path | None,
) -> None:
    """Print examples of a problem or a dataset, or a batch of a config.

    Scored text is green on a terminal, and elsewhere in double brackets.

    \b
    Example:
      registry-core show pydoc --split valid -n 3
      registry-core show pydoc --transform '{name="length", min_words=5}' --dropped
      registry-core show pydoc-ids
      registry-core show examples/pydoc.toml --step 100 --world-size 2
    """
    meaning = what_is(target)
    if meaning == "config":
        if paths or transforms or (dropped and step is not None):
            raise ConfigError("With a config, give --set, and either --step or --dropped.")
        experiment = rc.Experiment.from_file(target, settings)
        if not dropped:
            _show_step(experiment, split or "train", step or 0, world_size or 1, state, count)
            return
        if not experiment.problems:
            raise ConfigError(_NONE_DROPPED)
        for name, problem in experiment.problems.items():
            _show_dropped(problem, split, count or _FEW, f"{name}: ")
    elif step is not None or world_size or state:
        raise ConfigError("--step, --world-size and --state go with a config, which ends in .toml.")
    elif meaning == "dataset" and not (paths or settings or transforms):
        if dropped:
            raise ConfigError(_NONE_DROPPED)
        dataset = rc.load(target)
        rows = dataset[split or dataset.splits[0]]
        for number in range(min(count or _FEW, len(rows))):
            origin = origin_line(*rows.provenance(number))
            echo_row(number, [*stored_lines(dataset, rows[number]), origin])
    elif meaning == "file":
        raise ConfigError(f"{target} is a file. Try: registry-core show text --path {target}")
    else:
        from registry_core.cli.arguments import chosen_problem  # A dataset needs none of it.

        problem, _ = chosen_problem(target, paths, transforms, settings)
        with blaming(f"The problem {target!r}", "to give its examples", BrokenPipeError):
            show = _show_dropped if dropped else _show_examples
            show(problem, split, count or _FEW)


def _show_examples(problem: rc.Problem, split: str | None, count: int) -> None:
    examples = list(problem.examples(split or problem.splits[0], num_samples=count))
    for number, example in enumerate(examples):
        echo_row(number, text_lines(example))


def _show_dropped(problem: rc.Problem, split: str | None, count: int, prefix: str = "") -> None:
    rows = list(itertools.islice(problem.dropped(split or problem.splits[0]), count))
    for number, (row, rule, file, line) in enumerate(rows):
        lines = text_lines({**row, "dropped by": rule})
        echo_row(number, [*lines, origin_line(file, line, prefix)])
    if not rows:
        echo(f"{prefix}No rows are dropped.")


def _show_step(
    run: "rc.Experiment", split: str, step: int, ranks: int, state: Path | None, count: int | None
) -> None:
    dataset, *others = run.datasets.values()
    if others and split != "train":
        raise ConfigError(f"Only train is mixed. For {split}, show the folder of one dataset.")
    saved = _saved_state(state) if state else None
    first = run.batches(split, rank=0, world_size=ranks, state=saved)
    if not state:
        first.seek(step)  # Once for all ranks, since it can take seconds.
    for rank in range(ranks):
        batches = first.replace(rank=rank, state=saved) if rank else first
        served = next(batches.server()(first.progress, first.epochs, step if state else 0), None)
        if served is None:
            raise ConfigError(f"The run ends before step {step:,}. Steps are counted from 0.")
        batch = served[0]
        echo(f"Step {step:,}" + (f", rank {rank} of {ranks}" if ranks > 1 else ""))
        for number, origins in enumerate(batches.trace(batch)[:count]):
            row = {name: each[number] for name, each in batch.items() if getattr(each, "ndim", 0)}
            lines = batch_lines(dataset, row)
            for source, index, file, line in origins:
                prefix = f"{source}, " if run.mixture else ""
                lines.append(origin_line(file, line, f"{prefix}example {index}, "))
            echo_row(number, lines)


def _saved_state(file: Path) -> Any:
    try:
        return json.loads(expand_path(file).read_bytes())
    except ValueError as error:
        raise DataError(f"{file} is not JSON. Save `batches.state_dict()` as that.") from error
