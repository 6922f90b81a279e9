"""`tinynin predict`: classify picture files."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from tinynin import data
from tinynin.backend import Array
from tinynin.cli.console import complain, path
from tinynin.training import Classifier, load_model, predict


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="+", metavar="IMAGE", help="a photo, scan or screenshot")
    add("--model", default="cnnic-mnist", help="a run's folder or checkpoint (default cnnic-mnist)")
    add("--json", action="store_true", help="print one object a line")
    add("--plot", type=path, metavar="FILE", help="draw what the network saw, and the votes")


def run(flags: Namespace) -> None:
    """Classify picture files: by default, photos of handwritten digits."""
    model = load_model(flags.model)
    names, images = [], []
    for name in flags.images:
        try:
            image = _prepare(model, path(name))
        except (ValueError, OSError) as error:  # unreadable or blank: the others still get a turn
            complain(error)
            continue
        _report(name, predict(model, image[None])[0], model.class_names, flags.json)
        names.append(Path(name).name)
        images.append(image)

    if flags.plot and images:
        from tinynin.plots import canvas, patch_votes  # Matplotlib takes long to import

        shown = slice(canvas.MOST_ROWS)
        canvas.save(patch_votes(model, np.stack(images[shown]), names[shown]), flags.plot)
        print(f"Drew {len(images[shown])} of {len(images)} in {flags.plot}", file=sys.stderr)
    if len(images) < len(flags.images):
        sys.exit(1)


def _prepare(model: Classifier, file: Path) -> Array:
    if model.description.mnist_digits:
        return data.prepare_digit(file)
    height, width, channels = model.description.image_shape
    return data.prepare_image(file, (height, width, channels))


def _report(name: str, odds: Array, class_names: tuple[str, ...], as_json: bool) -> None:
    label = int(odds.argmax())
    if as_json:
        result = {"path": name, "label": label, "class_name": class_names[label]}
        print(json.dumps(result | {"probabilities": odds.tolist()}))
    else:
        print(f"{name}: {class_names[label]} ({odds[label]:.1%})")
