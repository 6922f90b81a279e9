"""An experiment's numbers as Markdown tables, as a CSV file and as a plot."""

import csv
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from experiment import UNTESTED, Experiment, Results, overall, spread

from tinynin.plots.canvas import Picture
from tinynin.plots.learning_curves import COLOURS


class Record(NamedTuple):
    """One measured number, and one line of the CSV file."""

    arm: str
    seed: int
    name: str
    value: float
    unit: str


def write_report(experiment: Experiment, records: list[Record], scale: str, stem: Path) -> str:
    """Write `stem`.csv, .png and .md, and return the Markdown."""
    with stem.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Record._fields, *records])

    results: Results = {}
    for arm, _, name, value, _ in records:
        results[arm, name] = np.append(results.get((arm, name), []), value)
    units = {record.name: record.unit for record in records}
    seeds = ", ".join(map(str, sorted({record.seed for record in records})))
    setting = f"{scale.capitalize()}, seeds {seeds}"

    draw(experiment, results, units, setting).savefig(stem.with_suffix(".png"), dpi=90)
    text = "\n\n".join(
        [
            f"# {question(experiment)}",
            f"{setting}: mean ± standard deviation over the seeds.",
            measured(experiment, results, units),
            judged(experiment, results),
            f"![The measured numbers, with a dot for each seed]({stem.name}.png)\n",
        ]
    )
    stem.with_suffix(".md").write_text(text, encoding="utf-8")
    return text


def question(experiment: Experiment) -> str:
    """A title must not assert what the numbers below it may deny."""
    return f"Does this hold: “{experiment.claim}”?"


def measured(experiment: Experiment, results: Results, units: dict[str, str]) -> str:
    """A row for each arm and a column for each number."""
    rows = [["Arm", *(f"{name} ({unit})" for name, unit in units.items())]]
    for arm in experiment.arms:
        cells = (results[arm, name] for name in units)
        rows.append([arm, *(plus_minus(values.mean(), spread(values)) for values in cells)])
    return table(rows)


def judged(experiment: Experiment, results: Results) -> str:
    """A row for each prediction, and the verdict on the whole claim."""
    predictions = experiment.predictions(results)
    rows = [["Prediction", "Margin ± standard error", "Verdict"]]
    for words, less in predictions.items():
        rows.append([words, plus_minus(less.margins.mean(), less.standard_error), less.verdict])
    verdict = overall(less.verdict for less in predictions.values())
    if not experiment.is_tested_by(results):
        return f"The claim as a whole: **{UNTESTED}**."
    return f"{table(rows)}\n\nThe claim as a whole: **{verdict}**."


def plus_minus(mean: float, deviation: float) -> str:
    """Leaves out what is nothing but rounding, and a deviation that is unknown."""
    mean = mean if abs(mean) > 1e-9 else 0
    digits = 2 if abs(mean) >= 1 else 4 if 0 < abs(mean) < 0.01 else 3
    text = f"{mean:.0e}" if 0 < abs(mean) < 1e-4 else f"{mean:.{digits}f}"
    return f"{text} ± {deviation:.{digits}f}" if deviation > 1e-9 else text


def table(rows: Sequence[Iterable[str]]) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---" for _ in header], *body])


def draw(experiment: Experiment, results: Results, units: dict[str, str], setting: str) -> Picture:
    """A panel for each unit, with a bar for each mean and a dot for each seed."""
    panels = {unit: [name for name in units if units[name] == unit] for unit in units.values()}
    del panels["chosen"]  # a setting, which only the table shows
    arms, most_bars = list(experiment.arms), max(map(len, panels.values()))
    figure = Picture(9, 1.5 + 0.2 * most_bars + len(arms) * (0.2 * most_bars + 0.15))
    figure.suptitle(f"{textwrap.fill(question(experiment), 80)}\n{setting}", fontsize=11)

    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (unit, names) in zip(row, panels.items()):
        height = 0.8 / most_bars
        for place, name in enumerate(names):
            values = np.array([results[arm, name] for arm in arms])  # (arms, seeds)
            y = np.arange(len(arms)) + (place - (len(names) - 1) / 2) * height
            axes.barh(y, values.mean(axis=1), height, color=COLOURS[place], alpha=0.7, label=name)
            axes.plot(values, y, "k.", markersize=5)
        axes.set_xlabel(unit)
        axes.grid(axis="x", alpha=0.3)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize=9)
    row[0].set_yticks(range(len(arms)), arms)
    row[0].invert_yaxis()
    return figure
