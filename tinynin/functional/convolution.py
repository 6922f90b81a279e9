"""2-D convolution: the checks, and the choice among three ways to the same result."""

import math
from functools import partial
from typing import Any

from tinynin import checks
from tinynin.arithmetic import Needs
from tinynin.autograd import Backward
from tinynin.backend import Array, split_batch
from tinynin.checks import Pair
from tinynin.functional.dense import as_weights, dense, with_bias
from tinynin.functional.im2col import im2col_conv
from tinynin.functional.spectral import periods, spectral_conv
from tinynin.functional.steps import Step, in_chunks
from tinynin.functional.windows import Window
from tinynin.tensor import op

METHODS = ("auto", "im2col", "spectral")


@op
def conv2d(
    x: Array,
    w: Array,
    b: Array = None,
    stride: int | Pair = 1,
    padding: int | Pair | str = 0,
    method: str = "auto",
    *,
    needs: Needs,
) -> tuple[Array, Backward]:
    """Slide filters (kh, kw, C, K) over images (N, H, W, C), giving maps (N, oh, ow, K).

    `padding` is a number, a pair, or "same". `method` is "im2col", "spectral", or "auto" for the
    one that should be quicker. They differ by rounding, and in that "spectral" spreads a NaN or
    an infinity over its whole image.
    """
    w, b = as_weights(x, w, b)
    step, chunks = plan_conv(x, w, b, stride, padding, method, needs[0])
    return in_chunks(step, x, chunks)


def plan_conv(
    x: Array, w: Array, b: Array, stride: Any, padding: Any, method: str, needs_d_x: bool
) -> tuple[Step, list[slice]]:
    """The step that convolves these images, and the chunks to run it on."""
    checks.images("conv2d", x.shape)
    if w.ndim != 4 or w.size == 0:
        raise ValueError(f"conv2d needs filters (kh, kw, in, out), not shape {w.shape}")
    checks.channels("conv2d", x.shape, w.shape[2])
    checks.one_of("method", method, METHODS)
    window = Window.over(x.shape, w.shape[:2], stride, padding)
    *_, c_in, c_out = w.shape
    places = math.prod(window.places)
    if method == "auto":
        method = quicker_method(window, len(x), c_in, c_out)

    # A chunk should be small enough for the cache, yet worth a pass over all the filters.
    if method == "spectral":
        step = partial(spectral_conv, w=w, window=window, needs_d_x=needs_d_x)
        chunks = split_batch(x, places * (c_in + c_out), least=min(c_in, c_out, 64))
    else:
        step = partial(im2col_conv, w=w, window=window, needs_d_x=needs_d_x)
        if window.size == window.stride == (1, 1) and window.places == window.image:
            step = partial(dense, w=w, needs_d_x=needs_d_x)
        chunks = split_batch(x, places * max(w.size // c_out, c_out), least=c_out / places)
    return with_bias(step, b, c_out), chunks


def quicker_method(window: Window, batch: int, c_in: int, c_out: int) -> str:
    """Estimate the time of both methods, and name the quicker one.

    The unit is one multiply-add of a large product. The other prices were fitted to timings of
    some 600 random shapes; `examples/conv_sweep.py` shows how well they suit a machine.
    """
    rows, row_length = batch * math.prod(window.places), math.prod(window.size) * c_in
    im2col = rows * row_length * (c_out + 35) + rows * c_out * 12 + row_length * c_out * 75

    tall, wide = periods(window)
    bands = tall // 2 + 1
    products = c_in * c_out * (1.5 * batch + 30)  # for one plane
    transforms = batch * ((c_in + c_out) * (1.5 * wide + 15) + 700)
    spectral = bands * (3 * wide * (products + transforms) + 2e6)
    return "spectral" if spectral < im2col else "im2col"
