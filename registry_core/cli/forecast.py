"""What a config's run will draw from each source, and how many passes that is."""

from collections.abc import Sequence
from typing import Any

from registry_core.batching.shares import Drawn
from registry_core.cli.output import echo, echo_json, echo_table
from registry_core.cli.summary import echo_summaries
from registry_core.experiment.experiment import Experiment


def describe_config(file: str, settings: Sequence[str], as_json: bool) -> None:
    experiment = Experiment.from_file(file, settings)
    if as_json:
        echo_json(forecast(experiment))
    else:
        echo_summaries(experiment.datasets.items())
        echo_forecast(experiment)


def forecast(experiment: Experiment) -> dict[str, Any]:
    """The `sources` over a run's first `tokens`, which are all of them unless it is `endless`."""
    mix, batches = experiment._config.mix, experiment._config.batches
    trains = {name: each["train"] for name, each in experiment.datasets.items() if "train" in each}
    sizes = {name: split.scored_tokens() for name, split in trains.items()}
    if len(trains) < len(experiment.datasets):
        return {"tokens": 0, "endless": False, "sources": {}}
    if mix and experiment.mixture:
        end = mix.tokens or (batches and batches.tokens)
        run = experiment.batches() if batches else experiment.mixture
        drawn = list(run.forecast(end or mix.horizon(sum(sizes.values()))).values())
    else:
        end = batches.epochs if batches else 1
        whole = Drawn(sum(sizes.values()), 1.0, 1)
        drawn = [*experiment.batches(epochs=end or 1).forecast().values()] if batches else [whole]
    sources = {
        n: {"size": sizes[n], **each._asdict()} for n, each in zip(sizes, drawn, strict=True)
    }
    return {"tokens": sum(each.tokens for each in drawn), "endless": not end, "sources": sources}


def echo_forecast(experiment: Experiment) -> None:
    found = forecast(experiment)
    if not found["sources"]:
        return
    opening = "The run has no end. In its first {:,} tokens it draws:"
    echo((opening if found["endless"] else "The run draws {:,} tokens:").format(found["tokens"]))
    rows = [["source", "in train", "drawn", " share", "passes", "  lost"]]
    for name, each in found["sources"].items():
        shares = f"{each['share']:6.1%}", f"{each['passes']:6,.2f}", f"{each['lost']:6.1%}"
        rows.append([name, each["size"], each["tokens"], *shares])
    is_lost = any(each["lost"] for each in found["sources"].values())
    echo_table([row if is_lost else row[:-1] for row in rows])
