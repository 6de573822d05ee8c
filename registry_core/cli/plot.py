"""Make and save matplotlib figures, such as that of a prepared dataset."""

import math
from pathlib import Path
from typing import Any

import numpy as np

import registry_core as rc
from registry_core.errors import ConfigError, os_errors
from registry_core.io.outputs import record_written, written_names

_MOST_BARS = 100
_SHARE_SHOWN = 0.999
_FIELD_STYLES = ("-", "--", ":", "-.")
LEGEND = {"frameon": False, "fontsize": "small"}


def save_figure(figure: Any, path: Path, force: bool) -> None:
    """Write a picture in the format that the extension of `path` names."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise ConfigError(f"The plot's name must end in .png, .svg, .pdf or .jpg: {path}")
    if path.is_file() and not force and path.name not in written_names(path.parent):
        raise ConfigError(f"The plot would replace {path}. Give --force, or choose another name.")
    with os_errors(f"write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with rc.atomic_write(path) as temporary:
            figure.savefig(temporary, format=kind, dpi=130)
        record_written(path.parent, [path.name])


def new_figure(panels: int) -> tuple[Any, list[Any]]:
    """A matplotlib figure, and the axes of its panels."""
    columns = min(panels, 3)
    rows = math.ceil(panels / columns)
    # Not through pyplot, which would look for a display.
    figure = rc.import_extra("matplotlib.figure", "plot").Figure(
        figsize=(5 * columns, 4.2 * rows), layout="constrained"
    )
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(panels)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(alpha=0.25)
    return figure, axes


def draw_dataset(dataset: "rc.Dataset") -> Any:
    """A matplotlib figure: a histogram of lengths for each field, then rank against frequency."""
    figure, axes = new_figure(len(dataset.fields) + 1)
    recipe = dataset.manifest.recipe
    encoders = (
        f"{recipe.encoder_of(f).name} ({dataset.vocab_size_of(f):,} ids)" for f in dataset.fields
    )
    title = f"{recipe.problem.name}, encoder {' and '.join(dict.fromkeys(encoders))}"
    figure.suptitle(title, parse_math=False)
    for each, field in zip(axes, dataset.fields, strict=False):
        _draw_lengths(each, dataset, field)
    _draw_ranks(axes[-1], dataset)
    return figure


def _draw_lengths(axes: Any, dataset: "rc.Dataset", field: str) -> None:
    lengths = {name: split.lengths(field) for name, split in dataset.items()}
    longest = max(int(each.max()) for each in lengths.values())
    # One huge example must not squeeze all the others into the first bar.
    shown = max(int(np.quantile(each, _SHARE_SHOWN, method="higher")) for each in lengths.values())
    shown = longest if longest <= 1.5 * shown else shown
    width = math.ceil(shown / _MOST_BARS)
    # Every bar spans the same number of whole lengths; otherwise a comb pattern appears.
    edges = np.arange(0, shown + width, width) + 0.5
    for place, (name, each) in enumerate(lengths.items()):
        percent = 100 * np.histogram(each, edges)[0] / len(each)
        label = f"{name} ({len(each):,} examples)"
        axes.stairs(percent, edges, label=label, color=f"C{place}", zorder=3 - place / 100)
    beyond = f"; the longest has {longest:,}" if longest > edges[-1] else ""
    axes.set(title=f"Length of {field}", xlabel=f"tokens, with EOS{beyond}", xlim=(0, None))
    axes.set(ylabel="% of examples" + (f", in bars of {width:,}" if width > 1 else ""))
    axes.locator_params(axis="x", integer=True)
    axes.legend(**LEGEND)


def _draw_ranks(axes: Any, dataset: "rc.Dataset") -> None:
    for place, (name, split) in enumerate(dataset.items()):
        for number, field in enumerate(dataset.fields):
            counts = split.counts(field)
            counts = np.sort(counts[counts > 0])[::-1]
            series = f"{name} {field}" if len(dataset.fields) > 1 else name
            style = f"C{place % 10}{_FIELD_STYLES[number % len(_FIELD_STYLES)]}"
            label = f"{series} ({len(counts):,} ids used)"
            axes.loglog(np.arange(1, len(counts) + 1), counts, style, label=label)
    axes.set(title="Frequency of ids", xlabel="rank", ylabel="occurrences")
    axes.legend(loc="lower left", **LEGEND)
