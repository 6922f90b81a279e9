"""A run's record, one row for each epoch, as metrics.csv and as curves."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from tinynin.training.folder import CURVES, METRICS, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# epoch, step, train_loss, test_error (or validation_error) and seconds, in that order
Row: TypeAlias = dict[str, float]

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv"


def write_metrics(folder: Path, rows: Sequence[Row]) -> None:
    """Write metrics.csv afresh."""
    lines = [list(rows[0]), *(map(str, row.values()) for row in rows)]
    with replacing(folder / METRICS) as file:
        file.write("".join(",".join(line) + "\n" for line in lines).encode())


def write_curves(folder: Path, rows: Sequence[Row]) -> None:
    """Draw curves.png afresh."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5))
    draw_curves(figure, [rows])
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.15, top=0.95, wspace=0.25)
    with replacing(folder / CURVES) as file:
        figure.savefig(file, format="png")


def read_metrics(run: str | Path) -> list[Row]:
    """The rows of a run, given its folder, its checkpoint or its metrics.csv."""
    path = Path(run)
    if path.suffix.lower() != ".csv":
        path = (path.parent if path.is_file() else path) / METRICS
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        table = list(csv.DictReader(file))
    try:
        rows = [{column: float(text) for column, text in row.items()} for row in table]
        if {"step", "train_loss", error_column(rows[0])} <= rows[0].keys():
            return rows
    except (IndexError, TypeError, ValueError):
        pass
    raise ValueError(
        f"{path} is not a run's metrics: it needs the comma-separated columns step, train_loss "
        "and test_error, and at least one row of numbers"
    )


def error_column(row: Row) -> str:
    """Which error a row holds: "validation_error" or "test_error"."""
    return "validation_error" if "validation_error" in row else "test_error"


def draw_curves(figure: "Figure", runs: Sequence[Sequence[Row]]) -> "Axes":
    """Draw each run's loss and error against the step, side by side. Returns the error's axes."""
    loss_axes, error_axes = figure.subplots(1, 2)
    for index, rows in enumerate(runs):
        style = {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}
        steps = [row["step"] for row in rows]
        loss_axes.plot(steps, [row["train_loss"] for row in rows], markersize=4, **style)
        error_axes.plot(
            steps, [100 * row[error_column(row)] for row in rows], markersize=4, **style
        )
    splits = sorted({error_column(rows[0]).removesuffix("_error") for rows in runs})
    loss_axes.set(xlabel="step", ylabel="training loss")
    error_axes.set(xlabel="step", ylabel=f"{' or '.join(splits)} error (%)")
    for axes in loss_axes, error_axes:
        axes.set(xlim=(0, 1.03 * axes.get_xlim()[1]), ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.grid(alpha=0.3)
    return error_axes
