"""2-D convolution: the checks, and the choice among three ways to the same result."""

import math
from collections.abc import Sequence
from functools import partial

from tinynin import checks
from tinynin.arithmetic import Needs
from tinynin.autograd import Backward
from tinynin.backend import Array
from tinynin.backend.primitives import CHUNK
from tinynin.checks import Pair
from tinynin.functional.dense import dense, with_bias
from tinynin.functional.im2col import im2col_conv
from tinynin.functional.spectral import periods, spectral_conv
from tinynin.functional.steps import Step, chain, in_chunks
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
    then: Sequence[Step] = (),
    needs: Needs,
) -> tuple[Array, Backward]:
    """Slide filters (kh, kw, C, K) over images (N, H, W, C), giving maps (N, oh, ow, K).

    `padding` is a number, a pair, or "same". `method` is "im2col", "spectral", or "auto" for the
    one that should be quicker. They differ by rounding, and in that "spectral" spreads a NaN or
    an infinity over its whole image. `then` lists steps, such as ReLU and pooling, to apply to
    each chunk of the output while it is in cache; `nn.Sequential` fills it in.
    """
    checks.images("conv2d", x.shape)
    if w.ndim != 4 or w.size == 0:
        raise ValueError(f"conv2d needs filters (kh, kw, in, out), not shape {w.shape}")
    checks.channels("conv2d", x.shape, w.shape[2])
    checks.one_of("method", method, METHODS)
    window = Window.over(x.shape, w.shape[:2], stride, padding)
    *_, c_in, c_out = w.shape
    if method == "auto":
        method = quicker_method(window, len(x), c_in, c_out, needs)

    # A chunk of images should fit the cache, yet be worth a pass over all the weights.
    step: Step
    places = math.prod(window.places)
    share = max(CHUNK, 2 * w.size) / (places * max(w.size // c_out, c_out))
    if method == "spectral":
        step = spectral_conv(w, window, needs[0])
        share = max(48, CHUNK / (places * max(c_in, c_out)))
    elif window.size == window.stride == (1, 1) and window.places == window.image:
        step = partial(dense, w=w[0, 0], needs_d_x=needs[0])
    else:
        step = partial(im2col_conv, w=w, window=window, needs_d_x=needs[0])
    out, backward = in_chunks(chain([with_bias(step, b, c_out), *then]), x, share)

    def shaped(grad):
        d_x, d_w, *d_b = backward(grad)
        return d_x, d_w.reshape(w.shape), *d_b

    return out, shaped


def quicker_method(window: Window, batch: int, c_in: int, c_out: int, needs: Needs) -> str:
    """Estimate the time of both methods, in multiply-adds, and name the quicker one."""
    taps, places = math.prod(window.size), math.prod(window.places)
    tall, wide = periods(window)
    planes = (tall // 2 + 1) * 3 * wide
    im2col = batch * places * taps * c_in * (c_out + 20)
    spectral = (
        planes
        * (batch * (c_in * c_out + (c_in + c_out) * (3 * wide + 20)) + c_in * c_out * (taps + 30))
        + 2e7
    )
    return "spectral" if spectral < im2col else "im2col"
