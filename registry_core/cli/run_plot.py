"""Draw the results of runs against one of their settings."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from registry_core.cli.output import brief
from registry_core.cli.plot import LEGEND, new_figure
from registry_core.errors import ConfigError
from registry_core.experiment.table import RunRow, RunTable, column, is_number, order

_MOST_PANELS = 6
_MOST_TICKS = 12
_MOST_LINES = 20
_MARKERS = "osD^vP"


def draw_runs(table: RunTable, x: str | None, results: Sequence[str]) -> Any:
    """A matplotlib figure with a panel for each of `results`, by default the first few."""
    numeric = [k for k in table.results if any(is_number(r.results.get(k)) for r in table.rows)]
    numeric = [key for key in numeric if key.endswith(".mean") or not table.is_averaged]
    if not numeric:
        raise ConfigError("There is nothing to plot: no run has a result that is a number.")
    results = [column(key, numeric) for key in results] or numeric[:_MOST_PANELS]
    rows = [row for row in table.rows if any(is_number(row.results.get(k)) for k in results)]
    values = {key: _values(rows, key) for key in ("run", *table.settings)}
    varying = [key for key in table.settings if len(values[key]) > 1]
    # By default a numeric setting, and of those the one with the most values.
    best = max(
        varying, key=lambda k: (all(map(is_number, values[k])), len(values[k])), default="run"
    )
    x = column(x, list(values)) if x else best
    lines: dict[str, list[RunRow]] = {}
    for row in rows:
        rest = (key for key in varying if x not in (key, "run") and row.settings[key] is not None)
        label = ", ".join(f"{key} = {brief(row.settings[key])}" for key in rest)
        lines.setdefault(label, []).append(row)

    figure, panels = new_figure(len(results))
    for axes, result in zip(panels, results, strict=True):
        name = result.removesuffix(".mean")
        deviation = f"{name}.deviation" if table.is_averaged else None
        _draw_lines(axes, lines.values(), x, values[x], result, deviation)
        label = f"{brief(name)}, mean ± deviation" if deviation else brief(result)
        axes.set(xlabel=_literal(brief(x)), ylabel=_literal(label))
    if 1 < len(lines) <= _MOST_LINES:
        side_by_side = max(1, min(len(lines), 60 * min(len(panels), 3) // max(map(len, lines)) - 1))
        handles = [line for line, _, _ in panels[0].containers]
        labels = [_literal(label or "not set") for label in lines]
        figure.legend(handles, labels, loc="outside lower center", ncols=side_by_side, **LEGEND)
    return figure


def _draw_lines(
    axes: Any, lines: Iterable[list[RunRow]], x: str, values: list[Any], y: str, bar: str | None
) -> None:
    """`values` are all those of the setting `x`. The result `bar` gives the error bars."""
    is_scale = all(map(is_number, values))
    places = values if is_scale else list(range(len(values)))
    for number, rows in enumerate(lines):
        drawn = [row.cells() for row in rows if is_number(row.results.get(y))]
        drawn.sort(key=lambda cells: order(cells[x]))
        axes.errorbar(
            [places[values.index(cells[x])] for cells in drawn],
            [cells[y] for cells in drawn],
            [cells[bar] or 0 for cells in drawn] if bar else None,
            capsize=4,
            elinewidth=0.8,
            marker=_MARKERS[number % len(_MARKERS)],
            # Hollow, so that runs with equal results do not hide one another.
            markerfacecolor="none",
            linestyle="-" if is_scale else "none",
        )
    heights = [height for line, _, _ in axes.containers for height in line.get_ydata()]
    if 0 < 30 * min(heights) < max(heights):  # Else one bad run would flatten all the others.
        axes.set_yscale("log")
    if is_scale and values[0] > 0 and values[-1] >= 4 * values[0] and _is_geometric(values):
        axes.set_xscale("log")
    if len(values) <= _MOST_TICKS or not is_scale:
        labels = [_literal("not set" if each is None else brief(each)) for each in values]
        slanted = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 45 else {}
        axes.set_xticks(places, labels, **slanted)
        axes.set_xticks([], minor=True)
    if not is_scale:
        axes.set_xlim(-0.5, len(values) - 0.5)


def _values(rows: Sequence[RunRow], key: str) -> list[Any]:
    return sorted({order(row.cells()[key]): row.cells()[key] for row in rows}.values(), key=order)


def _is_geometric(values: Sequence[float]) -> bool:
    """Whether the middle value lies nearer the middle of a logarithmic axis than of a plain one."""
    low, middle, high = values[0], values[(len(values) - 1) // 2], values[-1]
    on_log = math.log(middle / low) / math.log(high / low)
    return abs(on_log - 0.5) <= abs((middle - low) / (high - low) - 0.5)


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # Between two of them, matplotlib would see a formula.
