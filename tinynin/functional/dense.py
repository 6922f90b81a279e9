"""The dense layer. Applied at every pixel, it is a 1×1 convolution."""

from tinynin import checks
from tinynin.arithmetic import Needs
from tinynin.autograd import Backward
from tinynin.backend import Array, channel_sums, matmul, per_channel
from tinynin.functional.steps import Step, chain
from tinynin.tensor import op


@op
def linear(x: Array, w: Array, b: Array = None, *, needs: Needs) -> tuple[Array, Backward]:
    """`x @ w + b` along the last axis: (..., in) -> (..., out), with w (in, out) and b (out,)."""
    if w.ndim != 2:
        raise ValueError(f"linear needs weights (in, out), not shape {w.shape}")
    checks.channels("linear", x.shape, len(w))
    return with_bias(lambda x: dense(x, w, needs[0]), b, w.shape[1])(x)


def dense(x: Array, w: Array, needs_d_x: bool) -> tuple[Array, Backward]:
    """(..., in) @ (in, out) -> (..., out)."""
    rows = x.reshape(-1, len(w))

    def backward(grad: Array) -> tuple[Array, Array]:
        grad = grad.reshape(-1, w.shape[1])
        d_x = matmul(grad, w.T).reshape(x.shape) if needs_d_x else None
        return d_x, matmul(rows.T, grad)

    return matmul(rows, w).reshape(*x.shape[:-1], w.shape[1]), backward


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
