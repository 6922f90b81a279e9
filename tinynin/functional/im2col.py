"""Convolution as one matrix product: lay every window out as a row, and multiply by the filters."""

import math

from tinynin.autograd import Backward
from tinynin.backend import Array, array_module, matmul
from tinynin.functional.windows import Window


def im2col_conv(x: Array, w: Array, window: Window, needs_d_x: bool) -> tuple[Array, Backward]:
    """Images (N, H, W, C) and filters (kh, kw, C, K) -> maps (N, oh, ow, K)."""
    filters = w.reshape(-1, w.shape[3])  # (kh kw C, K)
    out = matmul(im2col(x, window), filters)  # (N oh ow, K)

    def backward(grad: Array) -> tuple[Array, Array]:
        grad = grad.reshape(-1, w.shape[3])
        # The rows take kh kw times the memory of x, so they are made again, not kept.
        d_w = matmul(im2col(x, window).T, grad).reshape(w.shape)
        return col2im(_d_rows(grad, w, x, window), window) if needs_d_x else None, d_w

    return out.reshape(len(x), *window.places, w.shape[3]), backward


def im2col(x: Array, window: Window) -> Array:
    """One row for each place of the window: (N, H, W, C) -> (N oh ow, kh kw C)."""
    row_length = math.prod(window.size) * x.shape[3]
    if not _has_few_channels(x, window):
        return window.gather(x).reshape(-1, row_length)
    # The same matrix, built column by column from one plane for each channel.
    planes = array_module(x).ascontiguousarray(window.pad(x).transpose(3, 0, 1, 2))
    seen = window.view(planes.transpose(1, 2, 3, 0))
    return seen.transpose(3, 4, 5, 0, 1, 2).reshape(row_length, -1).T


def col2im(rows: Array, window: Window) -> Array:
    """The adjoint of `im2col`: add every entry back onto the pixel that it was copied from."""
    channels = rows.shape[-1] // math.prod(window.size) if rows.ndim == 2 else rows.shape[-1]
    return window.scatter(rows.reshape(-1, *window.places, *window.size, channels))


def _d_rows(grad: Array, w: Array, x: Array, window: Window) -> Array:
    """`grad @ filters.T` as (..., kh, kw, C), laid out so that `col2im` reads it in long runs."""
    *taps, c_out = w.shape
    if len(x) <= x.shape[3] and not _has_few_channels(x, window):  # runs along the channels
        return matmul(grad, w.swapaxes(2, 3)).transpose(2, 0, 1, 3)
    places = math.prod(window.places)  # runs along the batch
    grad = grad.reshape(len(x), places, c_out).swapaxes(0, 1).reshape(-1, c_out)
    d_rows = matmul(w.reshape(-1, c_out), grad.T).reshape(*taps, places, len(x))
    return d_rows.transpose(4, 3, 0, 1, 2)


def _has_few_channels(x: Array, window: Window) -> bool:
    """Whether the window's rows are shorter than the map's. NumPy is quicker on long runs."""
    return window.size[1] * x.shape[3] < window.places[1]
