"""CNNIC: one small CNN looks at every patch of an image, and the patches' logits are averaged.

The sizes are a reconstruction, from the authors' figure and their code of December 2017.
"""

from collections.abc import Sequence
from typing import Any

from tinynin import checks, nn


def cnnic2(**options: Any) -> nn.Sequential:
    """CNNIC-2: conv 64, pool, conv 64, pool, dense 1024. Takes the options of `cnnic`."""
    return cnnic(stages=[[64], [64]], hidden=1024, **options)


def cnnic3(**options: Any) -> nn.Sequential:
    """CNNIC-3: conv 32, conv 64, pool, conv 64, pool, dense 1024. Takes the options of `cnnic`."""
    return cnnic(stages=[[32, 64], [64]], hidden=1024, **options)


def cnnic(
    *,
    input_shape: Sequence[int] = (28, 28, 1),
    patch_size: int = 16,
    stride: int = 3,
    **kernel_options: Any,
) -> nn.Sequential:
    """A CNNIC layer and global average pooling. Further options go to `kernel_network`."""
    height, width, channels = checks.image_shape(input_shape)
    if checks.whole("patch_size", patch_size) > min(height, width):
        raise ValueError(
            f"a patch of {patch_size} pixels does not fit {height}×{width} images: use a patch "
            f"size of {min(height, width)} or less, and check that input_shape is (H, W, C)"
        )
    kernel = kernel_network(input_shape=(patch_size, patch_size, channels), **kernel_options)
    return nn.Sequential(nn.CNNIC(kernel, patch_size, stride), nn.GlobalAvgPool())


def kernel_network(
    *,
    stages: Sequence[Sequence[int]] = ((16,), (32,)),
    hidden: int = 256,
    input_shape: Sequence[int] = (16, 16, 1),
    classes: int = 10,
    dropout: float = 0.5,
    logit_dropout: float | None = None,
    batch_norm: bool = False,
    init: str = "normal",
) -> nn.Sequential:
    """The CNN that maps one patch to logits.

    Each stage lists the widths of its 5×5 convolutions, and ends in 2×2 average pooling.
    The logits are dropped out too, at the rate `dropout` unless `logit_dropout` is given.
    """
    height, width, channels = checks.image_shape(input_shape)
    if min(height, width) < 2 ** len(stages):
        raise ValueError(
            f"{height}×{width} patches are too small to be halved {len(stages)} times: use a "
            f"patch size of {2 ** len(stages)} or more, and check that input_shape is (H, W, C)"
        )
    layers: list[nn.Module] = []
    for stage in stages:
        for filters in stage:
            layers += nn.MLPConv(channels, [filters], 5, batch_norm=batch_norm, init=init)
            channels = filters
        layers += [nn.AvgPool2d(2), nn.Dropout(dropout)]
        height, width = height // 2, width // 2
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Linear(height * width * channels, hidden, init=init),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(hidden, classes, init=init),
        nn.Dropout(dropout if logit_dropout is None else logit_dropout),
    )
