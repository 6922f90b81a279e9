"""Splits, preprocessing and augmentation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from tinynin import data
from tinynin.backend import device_of, to_device, to_numpy
from tinynin.data import preprocessing
from tinynin.data.augmentation import cut_out, translate, warp

IMAGES = np.random.default_rng(0).integers(0, (256, 100, 30), (300, 3, 4, 3), np.uint8)
FLOATS = IMAGES[:4].astype(np.float32) + 1


def test_split_indexing(device):
    split = data.Split(IMAGES, np.arange(300)).to(device)
    assert device_of(split.images) == device_of(split.labels) == device
    assert to_numpy(split[5:7].labels).tolist() == [5, 6]
    assert_array_equal(to_numpy(split[[9, 2]].images), IMAGES[[9, 2]])
    assert repr(split) == "Split(300 images of shape (3, 4, 3))"
    with pytest.raises(TypeError, match=r"not 3; one image is `split.images\[i\]`"):
        split[3]


def test_validation_comes_from_training_images_alone():
    dataset = data.Dataset(data.Split(IMAGES, np.arange(300)), None, ("a",))
    held = dataset.with_validation(50)
    assert len(held.test) == 50
    assert sorted([*held.train.labels, *held.test.labels]) == list(range(300))
    assert_array_equal(held.test.images, IMAGES[held.test.labels])
    assert_array_equal(dataset.with_validation(50).test.labels, held.test.labels)
    assert set(dataset.with_validation(50, seed=1).test.labels) != set(held.test.labels)
    for count in (0, 300):
        with pytest.raises(ValueError, match=f"hold out {count} of 300"):
            dataset.with_validation(count)


def by_the_book(kind, train, images):
    def gcn(x):
        x = x.reshape(len(x), -1)
        return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)

    u, s, _ = np.linalg.svd(np.cov(gcn(train).T, bias=True))
    return {
        "scale": images / 255,
        "standardize": (images - train.mean(axis=(0, 1, 2))) / train.std(axis=(0, 1, 2)),
        "gcn": gcn(images),
        "zca": (gcn(images) - gcn(train).mean(axis=0)) @ u @ np.diag((s + 0.1) ** -0.5) @ u.T,
    }[kind].reshape(images.shape)


@pytest.mark.parametrize("kind", preprocessing.KINDS)
def test_preprocessing_matches_its_formula(kind, device, monkeypatch):
    monkeypatch.setattr(preprocessing, "CHUNK_VALUES", 2000)
    train, unseen = IMAGES[:250], IMAGES[250:]
    fitted = data.fit_preprocessing(kind, to_device(train, device))
    for step in (fitted, fitted, data.Preprocessing(fitted.kind, fitted.arrays)):
        result = step(to_device(unseen, device))
        assert (result.dtype, device_of(result)) == (np.float32, device)
        assert_allclose(to_numpy(result), by_the_book(kind, train, unseen), atol=1e-5)
    assert fitted(unseen[:0]).shape == (0, 3, 4, 3)
    assert repr(fitted) == f"Preprocessing('{kind}')"


@pytest.mark.parametrize("kind", ["standardize", "gcn", "zca"])
def test_flat_images_become_zero(kind):
    flat = np.full((1, 2, 2, 1), 77, np.uint8)
    assert_array_equal(data.fit_preprocessing(kind, flat)(flat), 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.fit_preprocessing("pca", IMAGES), "'pca': choose from scale"),
        (lambda: data.fit_preprocessing("zca", IMAGES[:0]), "on 0 images"),
        (lambda: data.fit_preprocessing("zca", np.ones((1, 64, 64, 3), np.uint8)), "12288×12288"),
        (lambda: data.Preprocessing("zca", {}), "needs the arrays"),
        (lambda: data.Preprocessing("scale", {})(FLOATS), "not float32"),
        (lambda: data.Preprocessing("scale", {})(IMAGES[0]), r"shape \(3, 4, 3\)"),
        (lambda: data.fit_preprocessing("standardize", IMAGES)(IMAGES[..., :1]), r"in \(3,\)"),
        (lambda: data.Augmentation(shift=0.125), "whole number of pixels.*0.125"),
        (lambda: data.Augmentation(cutout=-1), "cutout.*-1"),
        (lambda: data.Augmentation(rotate=float("nan")), "degrees.*nan"),
        (lambda: data.Augmentation(scale=12), "fraction.*12"),
        (lambda: data.Augmentation()(IMAGES, None), "preprocess the batch first"),
        (lambda: data.Augmentation(shift=3)(FLOATS, None), "would empty a 3×4 image"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(st.integers(1, 6), st.integers(1, 6), st.integers(1, 3), st.integers(0, 999))
def test_warp_and_translate_match_scipy(device, height, width, channels, seed):
    rng = np.random.default_rng(seed)
    images = rng.random((3, height, width, channels))
    degrees, zooms = rng.uniform(-180, 180, 3), rng.uniform(0.3, 2, 3)
    offsets = rng.integers(-3, 4, (3, 2))
    warped = to_numpy(warp(to_device(images, device), degrees, zooms))
    moved = to_numpy(translate(to_device(images, device), offsets))
    centre = (np.array(images.shape[1:]) - 1) / 2
    for i, image in enumerate(images):
        cos, sin = (
            np.array([np.cos(np.radians(degrees[i])), np.sin(np.radians(degrees[i]))]) / zooms[i]
        )
        matrix = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        expected = ndimage.affine_transform(
            image, matrix, centre - matrix @ centre, order=1, mode="grid-constant"
        )
        assert_allclose(warped[i], expected, atol=1e-12)
        assert_array_equal(moved[i], ndimage.shift(image, (*offsets[i], 0), order=0))


def test_a_quarter_turn_is_anticlockwise():
    square = FLOATS[:1, :, :3]
    assert_allclose(warp(square, [90], [1]), np.rot90(square, axes=(1, 2)), atol=1e-4)


def test_cutout(device):
    expected = FLOATS[:2].copy()
    expected[0, :1, :1] = expected[1, 1:3, 2:4] = 0
    result = cut_out(to_device(FLOATS[:2], device), np.array([[0, 0], [2, 3]]), 2)
    assert_array_equal(to_numpy(result), expected)


def test_each_image_gets_its_own_draw_over_the_whole_range():
    dots = np.zeros((400, 21, 21, 1), np.float32)
    dots[:, 10, 16] = 1

    def places(**options):  # (down, right) from the centre
        result = data.Augmentation(**options)(dots, np.random.default_rng(0))[..., 0]
        return np.einsum("nhw,khw->kn", result, np.indices((21, 21)) - 10) / result.sum(axis=(1, 2))

    assert set(places(flip=True)[1]) == {-6, 6}
    assert abs(places(flip=True)[1].mean()) < 1
    assert set(zip(*places(shift=1))) == {(y, x) for y in (-1, 0, 1) for x in (5, 6, 7)}
    degrees = np.degrees(np.arctan2(*places(rotate=30)))
    assert_allclose([degrees.min(), degrees.max()], [-30, 30], atol=1.5)
    distances = places(scale=0.25)[1]
    assert_allclose([distances.min(), distances.max()], [4.5, 7.5], atol=0.1)


def test_augmentation_is_seeded_and_leaves_its_input_alone(device):
    augment = data.Augmentation(flip=True, shift=1, rotate=10, scale=0.1, cutout=1)
    batch = to_device(FLOATS.copy(), device)
    result = augment(batch, np.random.default_rng(1))
    assert (result.dtype, device_of(result)) == (np.float32, device)
    assert_allclose(to_numpy(result), augment(FLOATS, np.random.default_rng(1)), atol=1e-3)
    assert_array_equal(to_numpy(batch), FLOATS)
    assert_array_equal(data.Augmentation()(FLOATS, None), FLOATS)
    assert augment(FLOATS[:0], np.random.default_rng(1)).shape == (0, 3, 4, 3)
