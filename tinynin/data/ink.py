"""Telling ink from paper in a grey picture, whatever the lighting."""

import numpy as np

from tinynin.backend import Array
from tinynin.data.morphology import (
    bounds,
    dilate,
    edge_strength,
    extent,
    frame,
    label_blobs,
    opening,
)

MIN_CONTRAST = 6  # grey levels; anything fainter is compression or banding
INK_LEVEL = 0.4  # of the digit's strongest ink; fainter marks are ruled lines or show-through


def find_ink(grey: Array, polarity: int) -> tuple[Array, float]:
    """The digit's ink, from 0 to 1, and a score for how clearly it is outlined: 0 if no digit.

    `polarity` is +1 to look for light ink and -1 for dark. The wrong one finds only the gaps
    between strokes, which have less of an outline.
    """
    # The paper is whatever remains when everything as thin as a stroke is taken away.
    paper = opening(polarity * grey, radius=max(grey.shape) // 6)
    relief = polarity * grey - paper
    # At least a quarter of a picture is paper. Of normal noise, these are one deviation apart.
    low, quartile = np.percentile(relief, (5, 25))
    relief = (relief - quartile).clip(0)
    marks = relief > MIN_CONTRAST + 4 * (quartile - low)
    if not marks.any():
        return np.zeros_like(grey), 0

    edges = np.minimum(edge_strength(grey), edge_strength(relief))  # real ones are in both
    ink = relief / (np.abs(paper) + 32)  # a shadow dims ink and paper by the same factor
    blobs = label_blobs(marks)
    main = blobs == _outlines(blobs, edges).argmax()
    ink /= np.percentile(ink[main], 95)

    blobs = label_blobs(marks & (ink > INK_LEVEL))
    outlines = _outlines(blobs, edges)
    digit = _gather_strokes(blobs, outlines)
    rim = dilate(digit, 1)  # soft edges belong to the digit too
    # Noise is everywhere, but ink stands out from what lies around it.
    if rim.all() or np.median(relief[digit]) < 2.5 * np.percentile(relief[~rim], 75):
        return np.zeros_like(grey), 0
    return ink.clip(0, 1) * rim, max(outlines[np.unique(blobs[digit])].sum(), 0)


def add_margin(grey: Array) -> Array:
    """Put paper around a digit that was cropped so tightly that its strokes run along the edges."""
    dark, light = np.percentile(grey, (0.5, 99.5))
    mask = grey > (dark + light) / 2
    if frame(mask).mean() > 0.5:
        mask = ~mask
    two_tones = (np.abs(grey - (dark + light) / 2) < (light - dark) / 6).mean() < 0.25
    if not (two_tones and mask.any() and mask[bounds(mask)].size > 0.9 * mask.size):
        return grey
    if edge_strength(mask).sum() < 1.3 * frame(mask).sum():  # a table's edge or a shadow
        return grey
    return np.pad(grey, max(grey.shape) // 6, constant_values=np.median(grey[~mask]))


def _outlines(blobs: Array, edges: Array) -> Array:
    """How sharp an outline each blob has. Running out of the picture counts against it."""

    outlines = np.bincount(dilate(blobs, 1).ravel(), edges.ravel() ** 2)
    outlines[frame(blobs)] /= 4
    outlines[0] = -1  # the background
    return outlines


def _gather_strokes(blobs: Array, outlines: Array) -> Array:
    """The best blob, and the sizeable ones near it: the bar of a 5, or a skipping pen's pieces."""
    best = outlines.argmax()
    digit, sizeable = blobs == best, outlines > 0.04 * outlines[best]
    while True:
        is_near = np.zeros_like(sizeable)
        is_near[blobs[dilate(digit, 1 + extent(digit) // 4)]] = True
        grown = digit | (is_near & sizeable)[blobs]
        if (grown == digit).all():
            return digit
        digit = grown
