"""Present a run's results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import registry_core as rc

Scores = dict[str, Any]


def report(
    run: rc.Experiment, scores: Mapping[str, Scores], summary: str, losses: list[float]
) -> Scores:
    """Print each source's `summary`, draw loss.png, and return what results.json is to hold."""
    is_mixed = run.mixture is not None
    lines = [summary.format(**each) for each in scores.values()]
    if is_mixed:
        lines = [f"{name}: {line}" for name, line in zip(scores, lines, strict=True)]
    print(*lines, sep="\n")
    plot(losses, "\n".join(lines)).savefig(run.out / "loss.png", dpi=120)
    return {**(scores if is_mixed else next(iter(scores.values()))), "losses": losses}


def plot(losses: list[float], title: str) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    steps = np.arange(1, len(losses) + 1)
    window = len(losses) // 50 + 1
    axes.plot(steps, losses, linewidth=0.6, color="lightsteelblue", label="each step")
    means = (np.convolve(each, np.ones(window) / window, "valid") for each in (steps, losses))
    axes.plot(*means, label=f"mean of {window:,}")
    axes.set(title=title, xlabel="step", ylabel="training loss (nats a token)")
    axes.legend()
    return figure
