"""The papers' networks. Each is a `Sequential` from images (N, H, W, C) to logits (N, classes)."""

from collections.abc import Callable
from typing import Any

from tinynin import checks, nn
from tinynin.models.cnnic import cnnic, cnnic2, cnnic3, kernel_network
from tinynin.models.nin import conventional_cnn, nin

ARCHITECTURES: dict[str, Callable[..., nn.Sequential]] = {
    "cnnic": cnnic,
    "cnnic2": cnnic2,
    "cnnic3": cnnic3,
    "kernel_network": kernel_network,
    "nin": nin,
    "conventional_cnn": conventional_cnn,
}


def build(name: str, **options: Any) -> nn.Sequential:
    """The network that a recipe or a checkpoint names."""
    checks.one_of("architecture", name, ARCHITECTURES)
    return ARCHITECTURES[name](**options)


__all__ = [
    "ARCHITECTURES",
    "build",
    "cnnic",
    "cnnic2",
    "cnnic3",
    "conventional_cnn",
    "kernel_network",
    "nin",
]
