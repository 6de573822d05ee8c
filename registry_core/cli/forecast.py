"""Say how many tokens a config's run will draw from each source."""

from typing import Any

from registry_core.batching.shares import Drawn
from registry_core.cli.output import echo, echo_table
from registry_core.experiment.experiment import Experiment


def forecast(experiment: Experiment) -> dict[str, Any]:
    """The `sources` over a run's first `tokens`, which are all of them unless it is `endless`."""
    mix, batches = experiment._config.mix, experiment._config.batches
    if not all("train" in each for each in experiment.datasets.values()):
        return {"tokens": 0, "endless": False, "sources": {}}
    sizes = {name: each["train"].scored_tokens() for name, each in experiment.datasets.items()}
    if mix and experiment.mixture:
        end = experiment._config.tokens
        run = experiment.batches() if batches else experiment.mixture
        drawn = run.forecast(end or mix.staged_tokens or sum(sizes.values()))
    elif batches:
        end = batches.epochs
        (whole,) = experiment.batches(epochs=end or 1).forecast().values()
        drawn = dict.fromkeys(sizes, whole)
    else:
        end = 1
        drawn = {name: Drawn(size, 1.0, 1) for name, size in sizes.items()}
    sources = {name: {"size": sizes[name], **each._asdict()} for name, each in drawn.items()}
    tokens = sum(each.tokens for each in drawn.values())
    return {"tokens": tokens, "endless": not end, "sources": sources}


def echo_forecast(found: dict[str, Any]) -> None:
    if not found["sources"]:
        return
    if found["endless"]:
        echo(f"The run has no end. In its first {found['tokens']:,} tokens it draws:")
    else:
        echo(f"The run draws {found['tokens']:,} tokens:")
    rows = [["source", "in train", "drawn", " share", "passes", "  lost"]]
    for name, each in found["sources"].items():
        shares = f"{each['share']:6.1%}", f"{each['passes']:6,.2f}", f"{each['lost']:6.1%}"
        rows.append([name, each["size"], each["tokens"], *shares])
    is_lost = any(each["lost"] for each in found["sources"].values())
    echo_table([row if is_lost else row[:-1] for row in rows])
