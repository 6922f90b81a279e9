"""A data set from the user's own NumPy arrays, in memory or in a file."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from tinynin.backend import Array, to_numpy
from tinynin.data.dataset import Dataset, Split, check_labels, take_turns
from tinynin.data.files import naming_damage, read_claimed

MAX_CLASSES = 100_000
TEST_SHARE = 0.2
# The arguments of `from_arrays`, and what files call them. The second names are Keras's.
KEYS = {
    "train_images": ("train_images", "x_train", "images", "x"),
    "train_labels": ("train_labels", "y_train", "labels", "y"),
    "test_images": ("test_images", "x_test"),
    "test_labels": ("test_labels", "y_test"),
    "class_names": ("class_names",),
}


def from_arrays(
    train_images: Array,
    train_labels: Array,
    test_images: Array | None = None,
    test_labels: Array | None = None,
    class_names: Sequence[str] | None = None,
) -> Dataset:
    """Check and convert arrays. Without test images, a fifth of each class is held out.

    Images are (N, H, W), (N, H, W, C) or (N, C, H, W): whole numbers to 255, or floats to 1.
    Labels are class numbers from 0, one-hot rows, or strings.
    """
    if (test_images is None) != (test_labels is None):
        raise ValueError("give both test_images and test_labels, or neither")
    given = {"train": (train_images, train_labels)}
    if test_images is not None:
        given["test"] = (test_images, test_labels)
    images = {part: _images(to_numpy(x), f"{part}_images") for part, (x, _) in given.items()}
    labels = {part: _labels(to_numpy(y), f"{part}_labels") for part, (_, y) in given.items()}
    if len({x.shape[1:] for x in images.values()}) > 1:
        shapes = " and ".join(str(x.shape[1:]) for x in images.values())
        raise ValueError(f"train and test images have shapes {shapes}: resize them to one")

    names = _class_names(labels["train"]) if class_names is None else tuple(map(_text, class_names))
    splits = []
    for part in given:
        numbers = _class_numbers(labels[part], names, f"{part}_labels")
        numbers = check_labels(numbers, len(images[part]), len(names), f"{part}_labels")
        splits.append(Split(images[part], numbers))
    if len(names) < 2:
        raise ValueError(f"every image is of class {names[0]!r}: give two or more classes")
    train, test = splits if len(splits) == 2 else _hold_out(splits[0])
    return Dataset(train, test, names)


def read_npz(path: Path) -> Dataset:
    """A file written by `np.savez`, such as Keras's mnist.npz."""
    arrays = {}
    with path.open("rb") as file, naming_damage(path, OSError, RuntimeError):
        archive = zipfile.ZipFile(file)
        members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
        for argument, keys in KEYS.items():
            if found := [members[key] for key in keys if key in members]:
                arrays[argument] = read_npy(archive.open(found[0]), f"{found[0]} in {path}")
    if not {"train_images", "train_labels"} <= arrays.keys():
        raise ValueError(
            f"{path} holds the arrays {list(members)}: save it with "
            "`np.savez(path, x_train=images, y_train=labels)`, adding x_test and y_test if any"
        )
    try:
        return from_arrays(**arrays)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def read_npy(stream: IO[bytes], source: str) -> Array:
    """Like `np.load`, which would allocate whatever the header claims."""
    try:
        is_old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
    except Exception as error:  # the header is parsed as Python text, which fails in many ways
        raise ValueError(f"{source} is damaged or not a NumPy array ({error})") from error
    if dtype.kind not in "biufSU":
        raise ValueError(
            f"{source} has dtype {dtype}, and loading Python objects could run code: "
            "save plain numbers or strings, with all images of one size"
        )
    content = read_claimed(stream, shape, dtype.itemsize, source)
    return np.ndarray(shape, dtype, content, order="F" if is_fortran else "C")


def _images(images: Array, name: str) -> Array:
    """-> uint8 (N, H, W, C)."""
    if images.ndim not in (3, 4) or images.size == 0 or images.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be numbers of shape (N, H, W) or (N, H, W, C), not {images.dtype} of "
            f"shape {images.shape}. Reshape flat rows, as in `images.reshape(-1, 28, 28)`"
        )
    if images.ndim == 3:
        images = images[..., None]
    elif images.shape[1] <= 4 < images.shape[3]:  # channels first, as PyTorch has them
        images = images.transpose(0, 2, 3, 1)

    low, high = images.min(), images.max()
    if images.dtype.kind in "bf" and low >= 0 and high <= 1:
        images = np.rint(images * np.float32(255))
    elif not (low >= 0 and high <= 255) or (images.dtype.kind == "f" and (images % 1).any()):
        raise ValueError(
            f"{name} runs from {low} to {high}, but pixels are whole numbers from 0 to 255 or "
            "floats from 0 to 1: rescale it, and leave normalising to the preprocessing"
        )
    return np.ascontiguousarray(images, np.uint8)


def _labels(labels: Array, name: str) -> Array:
    """-> (N,), whole numbers or strings."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or labels.size == 0:
        raise ValueError(
            f"{name} has shape {labels.shape} and is not one-hot: give one class for each image, "
            "such as `labels.argmax(axis=1)`"
        )
    if labels.dtype.kind not in "biuf":
        return labels.astype(str)
    labels = labels.astype(np.float64)
    wrong = labels[(labels != labels.round()) | (labels < 0) | (labels >= MAX_CLASSES)]
    if len(wrong):
        raise ValueError(
            f"{name} holds {wrong[0]:g}, which is not a class number: number the classes from 0 "
            "with `np.unique(labels, return_inverse=True)[1]`"
        )
    return labels.astype(np.int64)


def _class_names(labels: Array) -> tuple[str, ...]:
    return tuple(
        map(str, np.unique(labels) if labels.dtype.kind == "U" else range(labels.max() + 1))
    )


def _text(name: object) -> str:
    """HDF5 and MATLAB files give names as bytes."""
    return name.decode() if isinstance(name, bytes) else str(name)


def _class_numbers(labels: Array, names: tuple[str, ...], name: str) -> Array:
    if labels.dtype.kind != "U":
        return labels
    numbers = {class_name: number for number, class_name in enumerate(names)}
    if unknown := sorted(set(labels.tolist()) - numbers.keys()):
        raise ValueError(f"{name} holds {unknown}, but the classes are {list(names)}")
    return np.array([numbers[label] for label in labels])


def _hold_out(split: Split) -> tuple[Split, Split]:
    """The same fifth of every class each time, so that no evaluation sees a training image."""
    rng = np.random.default_rng(0)
    is_test = np.zeros(len(split), bool)
    for label in np.unique(split.labels):
        members = rng.permutation(np.flatnonzero(split.labels == label))
        is_test[members[: int(np.ceil(TEST_SHARE * (len(members) - 1)))]] = True
    if not is_test.any():
        raise ValueError("no class has two images, so none can be held out: add more images")
    return split[~is_test], take_turns(split[is_test])
