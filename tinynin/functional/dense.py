"""The dense layer. Applied at every pixel, it is a 1×1 convolution."""

from typing import Any

from tinynin import checks
from tinynin.arithmetic import Needs
from tinynin.autograd import Backward
from tinynin.backend import Array, array_module, channel_sums, matmul, per_channel
from tinynin.functional.steps import Step, chain
from tinynin.tensor import op


@op
def linear(x: Array, w: Array, b: Array = None, *, needs: Needs) -> tuple[Array, Backward]:
    """`x @ w + b` along the last axis: (..., in) -> (..., out), with w (in, out) and b (out,)."""
    w, b = as_weights(x, w, b)
    if w.ndim != 2:
        raise ValueError(f"linear needs weights (in, out), not shape {w.shape}")
    checks.channels("linear", x.shape, len(w))
    return with_bias(lambda x: dense(x, w, needs[0]), b, w.shape[1])(x)


def dense(x: Array, w: Array, needs_d_x: bool) -> tuple[Array, Backward]:
    """(..., in) @ (in, out) -> (..., out). Filters (1, 1, in, out) are such a matrix too."""
    c_in, c_out = w.shape[-2:]
    rows, matrix = x.reshape(-1, c_in), w.reshape(c_in, c_out)

    def backward(grad: Array) -> tuple[Array, Array]:
        grad = grad.reshape(-1, c_out)
        d_x = matmul(grad, matrix.T).reshape(x.shape) if needs_d_x else None
        return d_x, matmul(rows.T, grad).reshape(w.shape)

    return matmul(rows, matrix).reshape(*x.shape[:-1], c_out), backward


def as_weights(x: Array, w: Any, b: Any) -> tuple[Array, Array]:
    """Weights and bias in the precision of x, even if they were typed as lists or integers."""
    xp = array_module(x)
    return xp.asarray(w, x.dtype), None if b is None else xp.asarray(b, x.dtype)


def with_bias(step: Step, b: Array, channels: int) -> Step:
    """`step`, and then the bias `b`, if there is one."""
    if b is None:
        return step
    if b.shape != (channels,):
        raise ValueError(f"the bias needs one value per output, ({channels},), not {b.shape}")

    def add_bias(out: Array) -> tuple[Array, Backward]:
        out += per_channel(b, out)  # in place, since the step has only just made this array
        return out, lambda grad: (grad, channel_sums(grad))

    return chain([step, add_bias])
