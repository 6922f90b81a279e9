"""Convolution by the convolution theorem: among waves, it is a product, frequency by frequency.

Images and filters are turned into planes, three for each frequency. Each plane of the images is
multiplied by the same plane of the filters, and the products are turned back into maps. Every
stage is a real matrix product, so each backward is a product with the transposed matrix.

Why three? With ω = exp(2πi / 3), a complex product needs only three real ones:

    z w = 4/3 Σₖ Re(z ωᵏ) Re(w ωᵏ) ωᵏ,    k = 0, 1, 2.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tinynin.autograd import Backward
from tinynin.backend import Array, array_module, device_of, matmul, parallel_map, to_device
from tinynin.functional.steps import Step
from tinynin.functional.windows import Window


class Transforms(NamedTuple):
    """Fixed matrices, for U frequencies down the image (bands) with P planes in each."""

    to_bands: Array  # (U 2, H): the real and the imaginary part of each band
    to_planes: Array  # (P, 2 W)
    filter_planes: Array  # (U, P, kh kw)
    from_planes: Array  # (2 ow, P)
    from_bands: Array  # (oh, U 2)


def spectral_conv(w: Array, window: Window, needs_d_x: bool) -> Step:
    """The step from images (N, H, W, C) to maps (N, oh, ow, K), for filters (kh, kw, C, K)."""
    xp, (*_, c_in, c_out) = array_module(w), w.shape
    t = transforms(window, w.dtype, device_of(w))
    bands, planes, taps = t.filter_planes.shape
    w_planes = matmul(t.filter_planes.reshape(-1, taps), w.reshape(taps, -1))
    w_planes = w_planes.reshape(bands, planes, c_in, c_out)

    def step(x: Array) -> tuple[Array, Backward]:
        x_bands = _split_rows(t.to_bands, x)  # (U, N, 2 W, C)
        out_bands = xp.empty((len(x), bands, len(t.from_planes), c_out), x.dtype).swapaxes(0, 1)

        def forward_band(u: int) -> None:  # a band at a time, to stay in cache
            x_planes = _to_planes(t.to_planes, x_bands[u])  # (P, N, C)
            _from_planes(t.from_planes, x_planes @ w_planes[u], out=out_bands[u])

        parallel_map(forward_band, range(bands))
        return _join_rows(t.from_bands, out_bands), lambda grad: backward(x, grad)

    def backward(x: Array, grad: Array) -> tuple[Array, Array]:
        x_bands, grad_bands = _split_rows(t.to_bands, x), _split_rows(t.from_bands.T, grad)

        def backward_band(u: int) -> Array:
            x_planes = _to_planes(t.to_planes, x_bands[u])  # quicker to redo than to keep
            grad_planes = _to_planes(t.from_planes.T, grad_bands[u])
            if needs_d_x:  # this band of x has served, so its gradient can take its place
                d_planes = grad_planes @ w_planes[u].swapaxes(1, 2)
                _from_planes(t.to_planes.T, d_planes, out=x_bands[u])
            d_w_planes = x_planes.swapaxes(1, 2) @ grad_planes  # (P, C, K)
            return t.filter_planes[u].T @ d_w_planes.reshape(planes, -1)

        d_w: Array = sum(parallel_map(backward_band, range(bands)))
        return _join_rows(t.to_bands.T, x_bands) if needs_d_x else None, d_w.reshape(w.shape)

    return step


def periods(window: Window) -> list[int]:
    """A DFT wraps around, so one margin of zeros pads both edges of the image."""
    return [n + max(margins) for n, *margins in zip(window.image, window.before, window.after)]


@lru_cache(maxsize=64)
def transforms(window: Window, dtype: Any, device: str) -> Transforms:
    """Work out the matrices, which depend on sizes alone."""
    tall, wide = periods(window)
    u = np.arange(tall // 2 + 1)  # a real image's other bands are the conjugates of these
    v, k = np.divmod(np.arange(3 * wide), 3)  # a plane's frequency across, and its power of ω

    def down(rows: Array) -> Array:
        return np.exp(2j * np.pi * np.outer(u, rows) / tall)  # (U, rows)

    def across(columns: Array) -> Array:
        return np.exp(2j * np.pi * (np.outer(v, columns) / wide + k[:, None] / 3))  # (P, columns)

    pixels = [np.arange(n) for n in window.image]
    taps = [np.arange(n) for n in window.size]
    corners = [np.arange(n) * s - p for n, s, p in zip(window.places, window.stride, window.before)]
    copies = np.where(2 * u % tall == 0, 1, 2)  # a band stands for its conjugate too

    to_bands, to_planes = down(-pixels[0]), across(-pixels[1])
    filter_planes = np.einsum("ui,pj->upij", down(taps[0]), across(taps[1]))
    from_planes = across(corners[1]).T * 4 / 3 / wide
    from_bands = down(corners[0]).T * copies / tall
    matrices = (  # in real numbers, using Re(c z) = Re c Re z − Im c Im z
        np.stack([to_bands.real, to_bands.imag], axis=1).reshape(2 * len(u), -1),
        np.hstack([to_planes.real, -to_planes.imag]),
        filter_planes.real.reshape(len(u), len(v), -1),
        np.vstack([from_planes.real, from_planes.imag]),
        np.stack([from_bands.real, -from_bands.imag], axis=2).reshape(-1, 2 * len(u)),
    )
    return Transforms(*(to_device(matrix.astype(dtype, order="C"), device) for matrix in matrices))


def _split_rows(matrix: Array, maps: Array) -> Array:
    """(N, H, W, C) -> (U, N, 2 W, C)."""
    batch, height, width, channels = maps.shape
    bands = matrix @ maps.reshape(batch, height, width * channels)
    return bands.reshape(batch, len(matrix) // 2, 2 * width, channels).swapaxes(0, 1)


def _join_rows(matrix: Array, bands: Array) -> Array:
    """(U, N, 2 W, C) -> (N, H, W, C)."""
    count, batch, doubled, channels = bands.shape
    maps = matrix @ bands.swapaxes(0, 1).reshape(batch, 2 * count, doubled // 2 * channels)
    return maps.reshape(batch, len(matrix), doubled // 2, channels)


def _to_planes(matrix: Array, band: Array) -> Array:
    """(N, 2 W, C) -> (P, N, C)."""
    return (matrix @ band).swapaxes(0, 1)


def _from_planes(matrix: Array, planes: Array, out: Array) -> None:
    """(P, N, C) -> (N, 2 W, C)."""
    array_module(planes).matmul(matrix, planes.swapaxes(0, 1), out=out)
