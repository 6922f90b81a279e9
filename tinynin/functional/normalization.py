"""Batch normalisation."""

from collections.abc import Callable
from typing import Any

from tinynin import checks
from tinynin.autograd import Backward
from tinynin.backend import Array, channel_sums, map_chunks, per_channel, sum_chunks
from tinynin.tensor import Tensor, as_tensor, op


def batch_norm(
    x: Any,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Any,
    bias: Any,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of x (N, ..., C), then scale it by `weight` and add `bias`.

    Training uses the batch's own mean and variance, and moves the running ones, if given, a
    fraction `momentum` of the way towards them. Evaluation uses the running ones.
    """
    x = as_tensor(x)
    for values in (weight, bias):
        checks.channels("batch_norm", x.shape, len(values))
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("batch_norm needs the running mean and variance, or training=True")
        return normalize(x, weight, bias, running_mean.array, running_var.array, eps, False)

    count = x.size // x.shape[-1]
    if count < 2:
        raise ValueError(
            f"batch_norm cannot train on shape {x.shape}, which has {count} values per channel: "
            "use a larger batch, or call .eval() first"
        )
    mean = sum_chunks(channel_sums, x.array) / count
    centre = per_channel(mean, x.array)
    variance = sum_chunks(lambda x: channel_sums((x - centre) ** 2), x.array) / count
    if running_mean is not None and running_var is not None:
        unbiased = variance * count / (count - 1)
        running_mean.data = (1 - momentum) * running_mean.array + momentum * mean
        running_var.data = (1 - momentum) * running_var.array + momentum * unbiased
    return normalize(x, weight, bias, mean, variance, eps, True)


@op
def normalize(
    x: Array, weight: Array, bias: Array, mean: Array, variance: Array, eps: float, own: bool
) -> tuple[Array, Backward]:
    """weight (x − mean) / √(variance + eps) + bias. `own` says that the statistics are x's own."""
    count, deviation = x.size // x.shape[-1], (variance + eps) ** 0.5
    scale = weight / deviation

    def backward(grad: Array) -> tuple[Array, Array, Array]:
        centre = per_channel(mean, x)
        d_bias = sum_chunks(channel_sums, grad)
        d_weight = sum_chunks(lambda x, g: channel_sums((x - centre) * g), x, grad) / deviation
        # Each element also moves its batch's mean and variance, and through them every output:
        # d_x = scale · (grad − via_mean − via_variance · (x − mean)).
        share = 1 / count if own else 0
        via_mean, via_variance = share * d_bias, share * d_weight / deviation
        indirect = _line(-via_variance, via_variance * mean - via_mean, x)
        scales = per_channel(scale, x)

        def d_x(x: Array, grad: Array) -> Array:
            total = indirect(x)
            total += grad
            total *= scales
            return total

        return map_chunks(d_x, x, grad), d_weight, d_bias

    return map_chunks(_line(scale, bias - mean * scale, x), x), backward


def _line(slope: Array, offset: Array, like: Array) -> Callable[[Array], Array]:
    """x -> slope · x + offset, with a slope and an offset for each channel."""
    slope, offset = per_channel(slope, like), per_channel(offset, like)

    def line(x: Array) -> Array:
        out = x * slope
        out += offset
        return out

    return line
