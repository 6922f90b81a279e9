"""Runs an experiment: trains each arm with each seed, measures it, and writes the report."""

import hashlib
import inspect
import json
import math
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from experiment import Arm, Experiment, Trained
from report import Record, write_report

import tinynin as tn
from tinynin import data
from tinynin.cli.console import Parser, add_device_flag, natural, path, plain_messages, positive
from tinynin.data import Dataset
from tinynin.training import train
from tinynin.training.diagnosis import DivergenceError
from tinynin.training.folder import CHECKPOINT

SCALES = ("toy", "small", "full")
TOY_IMAGES = 20
VALIDATION_SHARE = 0.1  # of the training images, held out while a rate is chosen
WATCHED_IMAGES = 200  # scored after each epoch, for the run's curves. Measures use all of them


def main(design: Callable[[str], Experiment], arguments: Sequence[str] | None = None) -> None:
    """The command line of one experiment. `design` lays it out for "small" or "full"."""
    flags = read_flags(design("small").claim, arguments)
    experiment = design("full" if flags.scale == "full" else "small")
    scale = flags.scale + (f"-{flags.epochs}-epochs" if flags.epochs else "")
    folder = flags.out / scale
    with plain_messages():
        try:
            records = carry_out(experiment, folder / "runs", flags)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Stopped. Give the same command again to go on") from None
        stem = folder / Path(inspect.getfile(design)).stem
        length = f", {flags.epochs} epochs" if flags.epochs else ""
        print(write_report(experiment, records, f"{flags.scale} scale{length}", stem))
        print(f"Wrote {stem}.md, .csv and .png")


def read_flags(about: str, arguments: Sequence[str] | None) -> Namespace:
    parser = Parser(description=about.replace("%", "%%"))
    add = parser.add_argument
    add("--scale", choices=SCALES, default="small", help="default small; toy only checks it runs")
    add("--epochs", type=positive, metavar="N", help="train every arm for this long instead")
    add("--seeds", type=natural, nargs="+", default=[0, 1, 2], metavar="N", help="default 0 1 2")
    add("--data", type=path, metavar="DIR", help="a copy of the data set")
    add("--out", type=path, default="runs/experiments", metavar="DIR", help="default %(default)s")
    add_device_flag(parser)
    flags = parser.parse_args(arguments)
    flags.seeds = sorted(set(flags.seeds))  # a seed counted twice would hide noise
    return flags


def carry_out(experiment: Experiment, runs: Path, flags: Namespace) -> list[Record]:
    """Every number of every arm and seed."""
    (name,) = {arm.recipe.dataset for arm in experiment.arms.values()}
    source = data.load(name, flags.data)
    if flags.scale == "toy":
        source = replace(source, train=source.train[:TOY_IMAGES], test=source.test[:TOY_IMAGES])

    records = []
    for label, arm in experiment.arms.items():
        if flags.epochs or flags.scale == "toy":
            arm = arm.with_recipe(epochs=flags.epochs or 2, usual_epochs=None)
        dataset = images_for(arm, source)
        arm = arm.at_rate(best_rate(label, arm, dataset, runs, flags.device) / arm.slowdown)
        for seed in flags.seeds:
            print(f"== {label}, seed {seed}", flush=True)
            run = train_or_resume(arm, dataset, seed, runs, flags.device)
            for unit, take in experiment.measures:
                records += [Record(label, seed, *each, unit) for each in take(run).items()]
            records.append(Record(label, seed, "learning rate", arm.recipe.lr, "chosen"))
    return records


def best_rate(label: str, arm: Arm, dataset: Dataset, runs: Path, device: str) -> float:
    """Which of `arm.rates` ends with the lowest validation error. No test image has a say."""
    trial = arm.with_recipe(validation=math.ceil(VALIDATION_SHARE * len(dataset.train)))

    def validation_error(factor: float) -> float:
        print(f"== {label}, trying {factor:g} times the rate", flush=True)
        try:
            run = train_or_resume(trial.at_rate(factor), dataset, 0, runs, device)
        except DivergenceError:
            return math.inf
        return run.metrics[-1]["validation_error"]

    return min(arm.rates, key=validation_error) if len(arm.rates) > 1 else arm.rates[0]


def images_for(arm: Arm, source: Dataset) -> Dataset:
    """The images that `arm` learns from and is scored on, which no seed changes."""
    training, test = source.train, source.test
    for change in arm.changes:
        training, test = change(training), change(test)
    return replace(source, train=training, test=test)


def train_or_resume(arm: Arm, dataset: Dataset, seed: int, runs: Path, device: str) -> Trained:
    """Train, going on from whatever is in the run's folder. A finished run has no steps left."""
    folder = runs / f"{arm.recipe.name}-{fingerprint(arm)}-seed{seed}"
    tn.manual_seed(seed)
    model, metrics = train(
        arm.recipe,
        replace(dataset, test=dataset.test[:WATCHED_IMAGES]),
        folder,
        seed=seed,
        network=arm.network(arm.recipe, dataset) if arm.network else None,
        device=device,
        resume=(folder / CHECKPOINT).is_file(),
    )
    return Trained(model, metrics, dataset)


def fingerprint(arm: Arm) -> str:
    """Equal arms get the same folder, whichever experiment asks, and unequal ones never do."""
    functions = [function.__name__ for function in (*arm.changes, arm.network) if function]
    settings = json.dumps([arm.recipe.to_dict(), functions], sort_keys=True)
    return hashlib.sha256(settings.encode()).hexdigest()[:10]
