"""A convolution takes along the simple layers that follow it.

Run one by one, every layer writes its large maps out to memory and the next reads them back.
Run together on a few images at a time, they give the same result and the maps stay in cache.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tinynin.arithmetic import Needs
from tinynin.autograd import Backward
from tinynin.backend import Array
from tinynin.functional.convolution import plan_conv
from tinynin.functional.dense import dense, with_bias
from tinynin.functional.steps import Step, chain, in_chunks
from tinynin.nn.layers import AvgPool2d, Conv2d, MaxPool2d, ReLU
from tinynin.nn.module import Module
from tinynin.tensor import Tensor, op


def joins(run: Sequence[Module], layer: Module) -> bool:
    """Whether `layer` can run together with those before it. A subclass may do anything: no."""
    if type(run[0]) is not Conv2d:
        return False
    if type(layer) is Conv2d:
        channels = [each.weight.shape[3] for each in run if isinstance(each, Conv2d)][-1]
        return (layer.weight.shape[:3], layer.stride, layer.padding) == ((1, 1, channels), 1, 0)
    return type(layer) in (ReLU, MaxPool2d, AvgPool2d)


def run_together(layers: Sequence[Module], x: Any) -> Tensor:
    """Apply a convolution and the layers that join it."""
    layers = list(layers)
    for place in range(len(layers) - 1):
        # The largest ReLU is the ReLU of the largest, and after pooling there are fewer to take.
        if isinstance(layers[place], ReLU) and isinstance(layers[place + 1], MaxPool2d):
            layers[place], layers[place + 1] = layers[place + 1], layers[place]
    convs = [layer for layer in layers if isinstance(layer, Conv2d)]
    weights = [p for conv in convs for p in (conv.weight, conv.bias) if p is not None]
    return fused(x, *weights, layers=layers)


@op
def fused(x: Array, *weights: Array, layers: Any, needs: Needs) -> tuple[Array, Backward]:
    """The layers' steps as one op. `weights` are their filters and biases, in order."""
    unused = iter(weights)
    steps: list[Step] = []
    for layer in layers:
        if not isinstance(layer, Conv2d):
            steps.append(layer.step)
            continue
        w, b = next(unused), None if layer.bias is None else next(unused)
        if not steps:
            step, chunks = plan_conv(x, w, b, layer.stride, layer.padding, layer.method, needs[0])
        else:
            step = with_bias(partial(dense, w=w, needs_d_x=True), b, w.shape[3])
        steps.append(step)
    return in_chunks(chain(steps), x, chunks)
