"""The arms that the experiments start from, at each scale.

Full scale is the papers' models and recipes. Small scale gives narrow networks a few thousand
images, so that they can overfit within minutes.
"""

from dataclasses import replace

import numpy as np
from experiment import Arm

from tinynin.data import Split
from tinynin.training import RECIPES, Recipe

SMALL = Recipe("small", optimizer="adam", schedule="linear", warmup=0.05, batch_size=50)
SMALL_CIFAR10 = replace(SMALL, dataset="cifar10", train_size=5000, preprocessing="zca", lr=3e-3)


def nin(scale: str) -> Arm:
    """NIN on CIFAR-10, with dropout between its blocks and global average pooling."""
    if scale == "full":
        return Arm(RECIPES["nin-cifar10"])
    recipe = replace(SMALL_CIFAR10, name="nin", model="nin", epochs=40)
    return Arm(recipe, (halved,)).with_model(width=1 / 3, dropout=0.25)


def conventional_cnn(scale: str) -> Arm:
    """Linear convolutions and global average pooling on CIFAR-10, with no dropout."""
    model = {"name": "cnn", "model": "conventional_cnn", "model_options": {}}
    if scale == "full":
        return nin(scale).with_recipe(**model)
    return nin(scale).with_recipe(**model, epochs=25).with_model(width=0.5)


def cnnic(scale: str) -> Arm:
    """CNNIC on MNIST, with overlapping 16×16 patches and dropout on their logits."""
    if scale == "full":  # CNNIC-2, its sizes spelled out so that an experiment can vary them
        arm = Arm(RECIPES["cnnic2-mnist"]).with_recipe(name="cnnic", model="cnnic")
        return arm.with_model(stages=[[64], [64]], hidden=1024, stride=3)
    recipe = replace(SMALL, name="cnnic", model="cnnic", train_size=3000, lr=2e-2, epochs=20)
    return Arm(recipe).with_model(stages=[[8], [16]], hidden=128, stride=6, dropout=0.3, init="he")


def kernel_alone(scale: str) -> Arm:
    """CNNIC's kernel on the whole image, which is a CNNIC with a single 28×28 patch."""
    arm = cnnic(scale).with_model(patch_size=28)
    return arm if scale == "full" else arm.with_recipe(lr=1e-2)


def halved(split: Split) -> Split:
    """Average each 2×2 block of pixels, which leaves a quarter of the work."""
    count, height, width, channels = split.images.shape
    even = split.images[:, : height // 2 * 2, : width // 2 * 2]
    blocks = even.reshape(count, height // 2, 2, width // 2, 2, channels)
    return Split(blocks.mean(axis=(2, 4), dtype=np.float32).round().astype(np.uint8), split.labels)
