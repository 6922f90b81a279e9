"""Convolution by the convolution theorem: among waves, it is a product, frequency by frequency.

Images and filters are turned into planes, three for each frequency. Each plane of the images is
multiplied by the same plane of the filters, and the products are turned back into maps. Every
stage is a real matrix product, so its backward is a product with the transposed matrix.

Why three? With ω = exp(2πi / 3), a complex product needs only three real ones:

    z w = 4/3 Σₖ Re(z ωᵏ) Re(w ωᵏ) ωᵏ,    k = 0, 1, 2.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tinynin.autograd import Backward
from tinynin.backend import Array, array_module, device_of, parallel_map, to_device
from tinynin.functional.windows import Window


def spectral_conv(x: Array, w: Array, window: Window, needs_d_x: bool) -> tuple[Array, Backward]:
    """Images (N, H, W, C) and filters (kh, kw, C, K) -> maps (N, oh, ow, K)."""
    image, kernel, output = transforms(window, x.dtype, device_of(x))
    w = w.transpose(2, 0, 1, 3)  # (C, kh, kw, K): a batch of tiny images
    x_bands, w_bands = image.bands(x), kernel.bands(w)
    out_bands = output.empty_bands(len(x), w.shape[3])

    def forward_band(u: int) -> None:  # one band at a time, so that its planes stay in cache
        # (P, N, C) @ (P, C, K) -> (P, N, K)
        output.fold(image.planes(x_bands[u]) @ kernel.planes(w_bands[u]), into=out_bands[u])

    def backward(grad: Array) -> tuple[Array, Array]:
        # The bands of x are quicker to redo than to keep. Once used, they make way for d_x's.
        x_bands, grad_bands = image.bands(x), output.bands(grad)
        d_w_bands = kernel.empty_bands(len(w), w.shape[3])
        transposed_bands: Array = kernel.bands(w.swapaxes(0, 3)) if needs_d_x else None

        def backward_band(u: int) -> None:  # a dense layer's backward, in every plane
            x_planes, grad_planes = image.planes(x_bands[u]), output.planes(grad_bands[u])
            kernel.fold(x_planes.swapaxes(1, 2) @ grad_planes, into=d_w_bands[u])
            if needs_d_x:
                image.fold(grad_planes @ kernel.planes(transposed_bands[u]), into=x_bands[u])

        parallel_map(backward_band, range(len(x_bands)))
        d_x = image.maps(x_bands) if needs_d_x else None
        return d_x, kernel.maps(d_w_bands).transpose(1, 2, 0, 3)

    parallel_map(forward_band, range(len(x_bands)))
    return output.maps(out_bands), backward


@dataclass(frozen=True)
class Transform:
    """A 2-D Fourier transform in two stages, and the transpose of each.

    Going down the maps gives U bands, one for each vertical frequency, as real and imaginary
    parts. Going across a band gives its P planes.
    """

    down: Array  # (2 U, H)
    across: Array  # (P, 2 W)

    def bands(self, maps: Array) -> Array:
        """(N, H, W, C) -> (U, N, 2 W, C)."""
        batch, height, width, channels = maps.shape
        bands = self.down @ maps.reshape(batch, height, width * channels)
        return bands.reshape(batch, len(self.down) // 2, 2 * width, channels).swapaxes(0, 1)

    def planes(self, band: Array) -> Array:
        """(N, 2 W, C) -> (P, N, C)."""
        return (self.across @ band).swapaxes(0, 1)

    def fold(self, planes: Array, into: Array) -> None:
        """The transpose of `planes`: (P, N, C) -> (N, 2 W, C)."""
        array_module(planes).matmul(self.across.T, planes.swapaxes(0, 1), out=into)

    def maps(self, bands: Array) -> Array:
        """The transpose of `bands`: (U, N, 2 W, C) -> (N, H, W, C)."""
        count, batch, doubled, channels = bands.shape
        maps = self.down.T @ bands.swapaxes(0, 1).reshape(batch, 2 * count, doubled // 2 * channels)
        return maps.reshape(batch, self.down.shape[1], doubled // 2, channels)

    def empty_bands(self, batch: int, channels: int) -> Array:
        """Room for bands, laid out so that `maps` need not copy them."""
        shape = (batch, len(self.down) // 2, self.across.shape[1], channels)
        return array_module(self.down).empty(shape, self.down.dtype).swapaxes(0, 1)


def periods(window: Window) -> list[int]:
    """A DFT wraps around, so one margin of zeros pads both edges of the image."""
    return [n + max(margins) for n, *margins in zip(window.image, window.before, window.after)]


@lru_cache(maxsize=64)
def transforms(window: Window, dtype: Any, device: str) -> tuple[Transform, Transform, Transform]:
    """The transforms of the images, the filters and the output. They depend on sizes alone."""
    tall, wide = periods(window)
    u = np.arange(tall // 2 + 1)[:, None]  # a real image's other bands are conjugates of these
    v, k = np.divmod(np.arange(3 * wide)[:, None], 3)  # each plane's frequency, and its power of ω

    def transform(rows: Array, columns: Array, weight: Array = 1) -> Transform:
        """Plane (u, v, k) is Σ pixel · weight · cos 2π (u row / tall + v column / wide + k / 3)."""
        down = np.exp(2j * np.pi * u * rows / tall) * weight
        across = np.exp(2j * np.pi * (v * columns / wide + k / 3))
        # In real numbers, Re(across · down) = Re across Re down − Im across Im down.
        down = np.stack([down.real, down.imag], axis=1).reshape(2 * len(u), len(rows))
        across = np.hstack([across.real, -across.imag])
        return Transform(*(to_device(matrix.astype(dtype), device) for matrix in (down, across)))

    # Output (i, j) belongs to the window whose top left corner is at (i, j) · stride − padding.
    corners = [np.arange(n) * s - p for n, s, p in zip(window.places, window.stride, window.before)]
    copies = np.where(2 * u % tall == 0, 1, 2)  # a band stands for its conjugate too
    return (
        transform(-np.arange(window.image[0]), -np.arange(window.image[1])),
        transform(np.arange(window.size[0]), np.arange(window.size[1])),
        transform(corners[0], corners[1], weight=copies * 4 / 3 / (tall * wide)),
    )
