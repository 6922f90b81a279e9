"""Initial weights. Each function takes a shape (..., in, out) and returns a float32 array."""

import math
from collections.abc import Callable

import numpy as np

from tinynin import checks
from tinynin.backend import Array, next_generator


def normal(shape: tuple[int, ...], std: float = 0.05) -> Array:
    """N(0, std²) whatever the layer's size, as in the NIN and CNNIC papers."""
    return next_generator().standard_normal(shape, np.float32) * np.float32(std)


def xavier(shape: tuple[int, ...]) -> Array:
    """Variance 2 / (fan in + fan out), a compromise between the forward and the backward pass."""
    fan_in, fan_out = fans(shape)
    return normal(shape, math.sqrt(2 / (fan_in + fan_out)))


def he(shape: tuple[int, ...]) -> Array:
    """Variance 2 / fan in, which makes up for the half of the signal that ReLU cuts off."""
    fan_in, _ = fans(shape)
    return normal(shape, math.sqrt(2 / fan_in))


def uniform(shape: tuple[int, ...]) -> Array:
    """Uniform within ±1 / √(fan in), which is PyTorch's default."""
    bound = 1 / math.sqrt(fans(shape)[0])
    return next_generator().uniform(-bound, bound, shape).astype(np.float32)


def fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """How many inputs feed one output, and how many outputs one input feeds."""
    *kernel, inputs, outputs = shape
    return math.prod(kernel) * inputs, math.prod(kernel) * outputs


def by_name(name: str, shape: tuple[int, ...]) -> Array:
    """Weights from the initialiser of that name."""
    initialisers: dict[str, Callable[[tuple[int, ...]], Array]]
    initialisers = {"uniform": uniform, "normal": normal, "xavier": xavier, "he": he}
    checks.one_of("init", name, initialisers)
    return initialisers[name](shape)
