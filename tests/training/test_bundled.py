"""The trained model in the package."""

from dataclasses import replace

import numpy as np

from tinynin import data
from tinynin.training import RECIPES, load_model, predict
from tinynin.training.classifier import find_checkpoint


def test_it_is_small_and_records_how_it_was_trained():
    assert find_checkpoint("cnnic-mnist").stat().st_size < 5e6
    description, recipe = load_model("cnnic-mnist").description, RECIPES["cnnic-mnist-bundled"]
    assert (replace(description.recipe, about=recipe.about), description.seed) == (recipe, 0)


def test_it_misreads_at_most_one_test_digit_in_200():
    test = data.load("mnist").test
    guesses = predict(load_model("cnnic-mnist"), test.images).argmax(axis=1)
    assert np.count_nonzero(guesses != test.labels) <= 50
