"""`registry-core show`."""

import itertools
from collections.abc import Collection
from pathlib import Path

import click

from registry_core.cli.arguments import chosen_problem, names_dataset, names_plugin
from registry_core.cli.options import (
    option,
    path_option,
    plugin_names,
    set_option,
    transform_option,
)
from registry_core.cli.output import printable
from registry_core.errors import ConfigError, blaming
from registry_core.store.dataset import load


@click.command("show")
@click.argument(
    "target", metavar="PROBLEM|DIR", shell_complete=plugin_names("problem", or_paths=True)
)
@option("--split", "S", "The split to show. Default: the first.")
@option("-n count", "N", "How many examples. Default: 5.", default=5)
@path_option
@set_option("an option, such as problem.valid_set=tst2012")
@transform_option
def command(
    target: str,
    split: str | None,
    count: int,
    paths: tuple[str, ...],
    settings: tuple[str, ...],
    transforms: tuple[str, ...],
) -> None:
    """Print the first examples of a problem or of a prepared dataset.

    \b
    Example:
      registry-core show pydoc --split valid -n 3
      registry-core show pydoc-ids
    """
    if names_dataset(target) and not (paths or settings or transforms):
        dataset = load(target)
        for number, row in enumerate(itertools.islice(dataset[split or dataset.splits[0]], count)):
            lines = []
            for field in dataset.fields:
                text = dataset.encoders[field].decode(row[field][:-1].tolist())
                lines += [(field, text), ("ids", " ".join(map(str, row[field])))]
            for name in dataset.value_types:
                classes = dataset.classes.get(name)
                lines.append(
                    (name, f"{classes[row[name]]} ({row[name]})" if classes else row[name])
                )
            _echo_example(number, lines)
    elif Path(target).is_file() and not names_plugin(target):
        raise ConfigError(
            f"{target} is a file. To read it: registry-core show text --path {target}"
        )
    else:
        problem, _ = chosen_problem(target, paths, transforms, settings)
        with blaming(f"The problem {target!r}", "to give its examples"):
            examples = list(problem.examples(split or problem.splits[0], num_samples=count))
        for number, example in enumerate(examples):
            _echo_example(number, example.items())


def _echo_example(number: int, lines: Collection[tuple[str, object]]) -> None:
    width = max(len(label) for label, _ in lines)
    for place, (label, text) in enumerate(lines):
        click.echo(f"{'' if place else number:<4} {label:<{width}}  {printable(str(text))}")
