"""The named recipes: one for each row of the two papers, and a few quicker or newer ones."""

from dataclasses import replace

from tinynin.data import Augmentation
from tinynin.training.recipe import Recipe

# What the quicker recipes share, after Jordan (2024, arXiv:2404.00498).
WITH_MUON = Recipe(
    name="",
    optimizer="muon",
    momentum=0.8,
    betas=(0.9, 0.99),
    schedule="linear",
    warmup=0.03,
    label_smoothing=0.1,
    batch_size=128,
)

# What both networks share on CIFAR-10, where they have batch norm.
CIFAR10_WITH_MUON = replace(
    WITH_MUON,
    dataset="cifar10",
    preprocessing="standardize",
    augmentation=Augmentation(shift=2),
    alternate_flips=True,
    lr=0.035,
    adam_lr=0.015,
    hold_norm=True,
    label_smoothing=0.2,
    epochs=15,
    score_every=3,
)

CNNIC2_MNIST = Recipe(
    name="cnnic2-mnist",
    about="CNNIC-2 as its authors trained it",
    model="cnnic2",
    model_options={"dropout": 0.5, "init": "normal"},
    dataset="mnist",
    optimizer="adam",
    lr=1e-3,
    schedule="steps",
    milestones=(0.5, 0.7, 0.9),
    gamma=0.3,
    epochs=100,
    batch_size=100,
)

CNNIC3_MNIST = replace(
    CNNIC2_MNIST, name="cnnic3-mnist", about="CNNIC-3 as its authors trained it", model="cnnic3"
)

CNNIC_MNIST_QUICK = replace(
    WITH_MUON,
    name="cnnic-mnist-quick",
    about="A small CNNIC, for a first run",
    model="cnnic",
    model_options={"stride": 6, "dropout": 0.0, "init": "he"},
    dataset="mnist",
    lr=0.15,
    epochs=2,
)

CNNIC_MNIST_FAST = replace(
    CNNIC_MNIST_QUICK,
    name="cnnic-mnist-fast",
    about="A middle-sized CNNIC with warps, for the paper's error in minutes",
    augmentation=Augmentation(shift=1, rotate=10.0, scale=0.1),
    lr=0.12,
    weight_decay=0.01,
    epochs=10,
).with_model_options(stages=((24,), (48,)), stride=4)

CNNIC_MNIST_BUNDLED = Recipe(
    name="cnnic-mnist-bundled",
    about="The recipe of cnnic-mnist, the trained model in the package",
    model="cnnic",
    model_options={
        "stages": ((24,), (48,)),
        "hidden": 512,
        "dropout": 0.1,
        "logit_dropout": 0.2,
        "init": "he",
    },
    dataset="mnist",
    augmentation=Augmentation(shift=2, rotate=12.0, scale=0.12),
    optimizer="adamw",
    lr=6e-3,
    weight_decay=0.02,
    schedule="linear",
    warmup=0.03,
    label_smoothing=0.1,
    epochs=16,
    batch_size=64,
)

CNNIC2_MNIST_SHORT = replace(
    WITH_MUON,
    name="cnnic2-mnist-short",
    about="CNNIC-2 with Muon and no augmentation, in 4 epochs",
    model="cnnic2",
    model_options={"dropout": 0.2, "logit_dropout": 0.0, "init": "he"},
    dataset="mnist",
    lr=0.12,
    adam_lr=0.005,
    weight_decay=0.01,
    epochs=4,
)

CNNIC3_MNIST_AUGMENTED = Recipe(
    name="cnnic3-mnist-augmented",
    about="CNNIC-3 with warps, AdamW and label smoothing",
    model="cnnic3",
    model_options={"dropout": 0.3, "logit_dropout": 0.0, "init": "he"},
    dataset="mnist",
    augmentation=Augmentation(shift=2, rotate=12.0, scale=0.12),
    optimizer="adamw",
    lr=2e-3,
    weight_decay=0.02,
    schedule="linear",
    warmup=0.05,
    label_smoothing=0.1,
    epochs=60,
    batch_size=100,
)

CNNIC_CIFAR10 = replace(
    CIFAR10_WITH_MUON,
    name="cnnic-cifar10",
    about="A CNNIC for colour images, with four large patches, batch norm and Muon",
    model="cnnic",
    model_options={"dropout": 0.0, "batch_norm": True, "init": "he"},
).with_model_options(stages=((32,), (64,), (128,)), patch_size=24, stride=8)

CNNIC_CIFAR100 = replace(CNNIC_CIFAR10, name="cnnic-cifar100", dataset="cifar100")

NIN_CIFAR10 = Recipe(
    name="nin-cifar10",
    about="NIN after its authors' recipe",
    model="nin",
    model_options={"dataset": "cifar10", "dropout": 0.5, "init": "normal"},
    dataset="cifar10",
    preprocessing="zca",
    optimizer="sgd",
    lr=0.1,
    bias_lr_factor=2.0,
    last_layer_lr_factor=0.1,
    weight_decay=1e-4,
    schedule="steps",
    milestones=(200 / 260, 230 / 260),
    gamma=0.1,
    epochs=260,
    batch_size=128,
)

NIN_CIFAR10_AUGMENTED = replace(
    NIN_CIFAR10,
    name="nin-cifar10-augmented",
    about="NIN after its authors' recipe, with shifts and flips",
    augmentation=Augmentation(flip=True, shift=4),
)

NIN_CIFAR10_TUTORIAL = Recipe(
    name="nin-cifar10-tutorial",
    about="NIN as Chen Jianqu's tutorial trains it",
    model="nin",
    model_options={"dataset": "cifar10", "dropout": 0.5, "init": "xavier"},
    dataset="cifar10",
    preprocessing="standardize",
    augmentation=Augmentation(flip=True, shift=4),
    optimizer="sgd",
    lr=0.01,
    weight_decay=5e-4,
    decay_biases=True,
    schedule="exponential",
    gamma=0.99,
    epochs=30,
    batch_size=128,
)

NIN_CIFAR10_MODERN = replace(
    CIFAR10_WITH_MUON,
    name="nin-cifar10-modern",
    about="The paper's NIN with batch norm and Muon, in 15 epochs",
    model="nin",
    model_options={"dataset": "cifar10", "dropout": 0.0, "batch_norm": True, "linear_maps": True},
    early_crop=0.75,
    early_crop_until=0.6,
)

NIN_CIFAR10_UNAUGMENTED = replace(
    NIN_CIFAR10_MODERN,
    name="nin-cifar10-modern-unaugmented",
    about="The same with no augmentation, in 9 epochs",
    augmentation=Augmentation(),
    alternate_flips=False,
    early_crop=1.0,
    early_crop_until=0.0,
    lr=0.045,
    epochs=9,
).with_model_options(dropout=0.15)

NIN_CIFAR10_QUICK = replace(
    NIN_CIFAR10_MODERN,
    name="nin-cifar10-quick",
    about="A narrow NIN with batch norm, for a first run",
    augmentation=Augmentation(),
    alternate_flips=False,  # a first run is often on one's own letters or digits
    early_crop_until=0.5,
    lr=0.06,
    epochs=6,
    score_every=1,
).with_model_options(width=1 / 3)

NIN_CIFAR100_MODERN = replace(
    NIN_CIFAR10_MODERN, name="nin-cifar100-modern", dataset="cifar100"
).with_model_options(dataset="cifar100")

NIN_MNIST_MODERN = replace(
    NIN_CIFAR10_QUICK,
    name="nin-mnist-modern",
    about="The paper's NIN for MNIST with batch norm and Muon, in 5 epochs",
    dataset="mnist",
    early_crop=1.0,
    early_crop_until=0.0,
    epochs=5,
).with_model_options(dataset="mnist", width=1.0, dropout=0.1)

NIN_CIFAR100 = replace(
    NIN_CIFAR10,
    name="nin-cifar100",
    dataset="cifar100",
    lr=0.02,
    last_layer_lr_factor=1.0,
    weight_decay=5e-4,
).with_model_options(dataset="cifar100", first_block_std=(0.001, 0.01, 0.01))

NIN_SVHN = replace(
    NIN_CIFAR10, name="nin-svhn", dataset="svhn", preprocessing="gcn", epochs=60
).with_model_options(dataset="svhn")

NIN_MNIST = replace(
    NIN_CIFAR10, name="nin-mnist", dataset="mnist", preprocessing="standardize", epochs=60
).with_model_options(dataset="mnist")

RECIPES = {
    recipe.name: replace(recipe, usual_epochs=recipe.epochs)
    for recipe in (
        CNNIC_MNIST_QUICK,
        CNNIC_MNIST_FAST,
        CNNIC_MNIST_BUNDLED,
        CNNIC2_MNIST,
        CNNIC3_MNIST,
        CNNIC2_MNIST_SHORT,
        CNNIC3_MNIST_AUGMENTED,
        CNNIC_CIFAR10,
        CNNIC_CIFAR100,
        NIN_CIFAR10_QUICK,
        NIN_CIFAR10,
        NIN_CIFAR10_AUGMENTED,
        NIN_CIFAR10_TUTORIAL,
        NIN_CIFAR10_MODERN,
        NIN_CIFAR10_UNAUGMENTED,
        NIN_CIFAR100,
        NIN_CIFAR100_MODERN,
        NIN_SVHN,
        NIN_MNIST,
        NIN_MNIST_MODERN,
    )
}
