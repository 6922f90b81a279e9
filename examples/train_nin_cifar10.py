"""Train a narrow Network In Network on CIFAR-10. Try --recipe nin-cifar10 for the paper's."""

from tinynin import data
from tinynin.cli import plain_messages, read_training_flags
from tinynin.training import train

with plain_messages():  # a mistake gets one sentence instead of a traceback
    # 1. The recipe is plain data: the network, the preprocessing, the optimiser, the epochs.
    #    Flags such as --lr 0.001 or --dropout 0.3 change it.
    recipe, options = read_training_flags("nin-cifar10-quick", __doc__)

    # 2. The data: 50,000 photos to learn from and 10,000 to be scored on, uint8 (N, 32, 32, 3).
    #    It is downloaded once, unless --data points at a copy or at your own images.
    dataset = data.load(recipe.dataset, recipe.data_path)

    # 3. The trainer. NIN slides small MLPs over the image, ends in one map for each class and
    #    averages each map. Each step, from batch to weight update, is in tinynin/training/loop.py.
    model, metrics = train(recipe, dataset, **options)
