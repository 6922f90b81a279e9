"""Classic tools for shapes in a 2-D array: growing, opening, and finding connected blobs."""

import numpy as np

from tinynin.backend import Array


def dilate(image: Array, radius: int) -> Array:
    """The maximum over a square around each pixel. Bright shapes grow by `radius`."""
    window = 2 * radius + 1
    image = np.pad(image, radius, mode="edge")
    for _ in range(2):  # down the columns, then (transposed) along the rows
        covered = 1
        while covered < window:  # each pass doubles the stretch that a pixel is the maximum of
            step = min(covered, window - covered)
            image = np.maximum(image[:-step], image[step:])
            covered += step
        image = image.T
    return image


def opening(image: Array, radius: int) -> Array:
    """Shrink bright shapes, then grow them back. Thin ones vanish; slopes and steps remain."""
    height, width = image.shape
    padded = np.pad(image, radius, mode="edge")
    return dilate(-dilate(-padded, radius), radius)[radius:, radius:][:height, :width]


def label_blobs(mask: Array) -> Array:
    """Number the groups of touching pixels (corners count) from 1. The background gets 0."""
    # Cut each row into runs, and number those.
    starts = mask & ~np.pad(mask, ((0, 0), (1, 0)))[:, :-1]
    runs = np.cumsum(starts).reshape(mask.shape) * mask

    # Runs that touch must share a number. Keep passing the smaller number on until they do.
    width = mask.shape[1]
    below = np.pad(runs[1:], ((0, 0), (1, 1)))
    pairs = np.concatenate([(runs[:-1], below[:, i : i + width]) for i in range(3)], axis=1)
    pairs = pairs[:, pairs.all(axis=0)]
    number = np.arange(runs.max() + 1)
    while ((ends := number[pairs])[0] != ends[1]).any():
        np.minimum.at(number, ends.max(axis=0), ends.min(axis=0))
        while (number != number[number]).any():
            number = number[number]
    return np.unique(number, return_inverse=True)[1][runs]


def largest_blob(mask: Array) -> Array:
    """`mask` with only its largest group of touching pixels."""
    blobs = label_blobs(mask)
    return blobs == np.bincount(blobs[mask]).argmax()


def edge_strength(image: Array) -> Array:
    """The size of the gradient. Summed over a shape, it is outline length times contrast."""
    return np.hypot(*np.gradient(image.astype(np.float32)))


def frame(image: Array) -> Array:
    """The outermost pixels."""
    return np.concatenate([image[0], image[-1], image[1:-1, 0], image[1:-1, -1]])


def bounds(mask: Array) -> tuple[slice, slice]:
    """The rows and columns of the smallest box around `mask`."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def extent(mask: Array) -> int:
    """The longer side of that box."""
    return max(mask[bounds(mask)].shape)


def resize(image: Array, longest: int) -> Array:
    """A float32 copy of the same proportions, whose longer side is `longest`."""
    from PIL import Image

    height, width = (max(2, round(side * longest / max(image.shape))) for side in image.shape)
    picture = Image.fromarray(image.astype(np.float32))
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))


def shrink(image: Array, longest: int) -> Array:
    """Like `resize`, but never enlarging."""
    return resize(image, min(longest, max(image.shape)))
