"""Pooling: each window of a map, or the whole map, becomes one number."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from tinynin import checks
from tinynin.autograd import Backward, is_grad_enabled
from tinynin.backend import Array, array_module
from tinynin.checks import Pair
from tinynin.functional.steps import in_chunks
from tinynin.functional.windows import Window
from tinynin.tensor import op


@op
def max_pool2d(
    x: Array,
    kernel_size: int | Pair,
    stride: int | Pair | None = None,
    padding: int | Pair = 0,
    ceil_mode: bool = False,
) -> tuple[Array, Backward]:
    """The largest value in each window: (N, H, W, C) -> (N, oh, ow, C).

    The stride defaults to the kernel's size. `ceil_mode` rounds the output's size up.
    """
    window = pooling_window(x.shape, kernel_size, stride, padding, ceil_mode)
    return in_chunks(partial(max_pool_step, window=window), x)


def max_pool_step(x: Array, window: Window) -> tuple[Array, Backward]:
    seen = window.gather(x, fill=-np.inf)  # padding must never win
    taps = seen.transpose(3, 4, 0, 1, 2, 5).copy()  # (kh, kw, N, oh, ow, C)
    out = taps.max(axis=(0, 1))

    if is_grad_enabled():
        # `argmax` over the taps, several times quicker. Of equal values, the first ranks highest.
        last = math.prod(window.size) - 1
        ranks = last - array_module(x).arange(last + 1, dtype=np.min_scalar_type(last))
        winner = last - ((taps == out) * ranks.reshape(*window.size, 1, 1, 1, 1)).max(axis=(0, 1))

    def backward(grad: Array) -> tuple[Array]:
        # Only the winner moves the output. A pixel that wins several windows gets them all.
        return (window.scatter_to(winner, grad),)

    return out, backward


@op
def avg_pool2d(
    x: Array,
    kernel_size: int | Pair,
    stride: int | Pair | None = None,
    padding: int | Pair = 0,
    ceil_mode: bool = False,
) -> tuple[Array, Backward]:
    """The mean of each window: (N, H, W, C) -> (N, oh, ow, C).

    As in PyTorch, padding counts as zeros, while the overhang of `ceil_mode` does not count.
    """
    window = pooling_window(x.shape, kernel_size, stride, padding, ceil_mode)
    return in_chunks(partial(avg_pool_step, window=window), x)


def avg_pool_step(x: Array, window: Window) -> tuple[Array, Backward]:
    xp, area = array_module(x), _areas(window, x)

    def backward(grad: Array) -> tuple[Array]:
        # Each pixel of a window gets an equal share of that window's gradient.
        share = (grad / area)[:, :, :, None, None, :]
        shape = (*grad.shape[:3], *window.size, grad.shape[3])
        return (window.scatter(xp.broadcast_to(share, shape)),)

    return reduce(xp.add, window.taps(window.gather(x))) / area, backward


@op
def global_avg_pool(x: Array) -> tuple[Array, Backward]:
    """Average each feature map: (N, H, W, C) -> (N, C)."""
    checks.images("global_avg_pool", x.shape)
    batch, height, width, channels = x.shape

    def backward(grad: Array) -> tuple[Array]:
        # Every position weighs 1 / (H W) in the mean, so each gets that share of the gradient.
        share = grad[:, None, None, :] / (height * width)
        return (array_module(grad).broadcast_to(share, (batch, height, width, channels)),)

    return x.mean(axis=(1, 2)), backward


def pooling_window(
    shape: tuple[int, ...], size: Any, stride: Any, padding: Any, ceil_mode: bool
) -> Window:
    """The window of a pooling layer, which must see some of the image at every place."""
    padding = checks.pair("padding", padding, least=0)
    window = Window.over(shape, size, size if stride is None else stride, padding, ceil_mode)
    if any(2 * margin > k for margin, k in zip(window.before, window.size)):
        raise ValueError(f"padding {padding} is more than half the pooling window {window.size}")
    return window


def _areas(window: Window, x: Array) -> Array:
    """The pixels in each window, padding included: one number, or (oh, ow, 1) if they vary."""
    if window.after == window.before:
        return math.prod(window.size)
    xp = array_module(x)
    heights, widths = (
        xp.minimum(k, n + 2 * margin - step * xp.arange(count))
        for k, n, margin, step, count in zip(
            window.size, window.image, window.before, window.stride, window.places
        )
    )
    return xp.outer(heights, widths)[..., None].astype(x.dtype)
