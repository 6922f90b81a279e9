"""Train a CNNIC on MNIST, which comes with tinynin. Try --recipe cnnic2-mnist for the paper's."""

from tinynin import data
from tinynin.cli import plain_messages, read_training_flags
from tinynin.training import train

with plain_messages():  # a mistake gets one sentence instead of a traceback
    # 1. The recipe is plain data: the network, the optimiser, the rate, the epochs.
    #    Flags such as --lr 0.001 or --stride 3 change it.
    recipe, options = read_training_flags("cnnic-mnist-quick", __doc__)

    # 2. The data: 60,000 digits to learn from and 10,000 to be scored on, uint8 (N, 28, 28, 1).
    dataset = data.load(recipe.dataset, recipe.data_path)

    # 3. The trainer. A CNNIC slides one small CNN over the image and averages its patches'
    #    logits. Each step, from batch to weight update, is in tinynin/training/loop.py.
    model, metrics = train(recipe, dataset, **options)
