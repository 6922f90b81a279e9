"""NaN and infinity, empty and single batches, 0-d values, integers, and odd memory."""

import math
from functools import partial

import naive
import numpy as np
import pytest
from comparing import assert_all_close, assert_close, assert_equal, host, leaf, noise
from comparing import output_and_gradients as run

import tinynin as tn
from tinynin import functional as F
from tinynin import nn
from tinynin.backend import to_device

LAYERS = {
    "im2col": lambda: nn.Conv2d(2, 3, 3, padding=1, method="im2col"),
    "spectral": lambda: nn.Conv2d(2, 3, 3, padding=1, method="spectral"),
    "1×1": lambda: nn.Conv2d(2, 3, 1),
    "mlpconv": lambda: nn.MLPConv(2, (3, 3), 3),
    "cnnic": lambda: nn.CNNIC(nn.Sequential(nn.Flatten(), nn.Linear(18, 2)), 3),
    "linear": lambda: nn.Linear(2, 3),
    "relu": nn.ReLU,
    "maxout": lambda: nn.Maxout(2),
    "max pool": lambda: nn.MaxPool2d(3, 2, ceil_mode=True),
    "avg pool": lambda: nn.AvgPool2d(3, 2, ceil_mode=True),
    "global pool": nn.GlobalAvgPool,
    "batch norm": lambda: nn.BatchNorm2d(2),
    "dropout": nn.Dropout,
    "flatten": nn.Flatten,
}


@pytest.fixture(params=LAYERS)
def layer(request, device):
    return LAYERS[request.param]().to(device).eval()


@pytest.mark.filterwarnings("error")
def test_an_empty_batch_gives_an_empty_output_and_zero_gradients(layer, device):
    out, d_x, *d_weights = run(layer, noise(0, 4, 5, 2), device=device)
    assert out.shape == (0, *layer(leaf(noise(1, 4, 5, 2), device)).shape[1:])
    assert d_x.shape == (0, 4, 5, 2)
    assert not any(gradient.any() for gradient in d_weights)


def test_an_image_gives_the_same_output_alone_as_in_a_batch(layer, device):
    x = leaf(noise(3, 4, 5, 2), device)
    assert_close(layer(x[1:2]), layer(x)[1:2])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_or_infinity_shows_in_its_own_image_and_no_other(layer, poison, device):
    x = noise(2, 4, 5, 2)
    clean = layer(leaf(x, device))
    x[0, 1, 1, 1] = poison
    poisoned = layer(leaf(x, device))
    assert not np.isfinite(host(poisoned[0])).all()
    assert_close(poisoned[1], clean[1])


def test_integers_booleans_and_odd_memory_count_as_their_values(layer, device):
    bits = noise(2, 4, 5, 2) > 0
    floats = bits.astype(np.float32)
    read_only = np.broadcast_to(floats, floats.shape)
    expected = layer(to_device(floats, device))
    for x in bits, bits.astype("u1"), bits.astype("i8"), np.asfortranarray(floats), read_only:
        out = layer(to_device(x, device))
        assert out.dtype == np.float32
        assert_equal(out, expected)
    assert floats.flags.writeable  # the caller's array is still the caller's


@pytest.mark.parametrize("method", ["im2col", "spectral"])
@pytest.mark.parametrize("typed", [np.array, list])
def test_a_filter_typed_as_integers_counts_as_its_values(method, typed):
    sobel = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]])[:, :, None, None]
    x = noise(1, 5, 5, 1)
    conv = partial(F.conv2d, method=method)
    ours = run(lambda x: conv(x, typed(sobel.tolist()), typed([1])), x)
    assert_close(ours[0], naive.conv2d(x, sobel, 1))
    assert_all_close(ours, run(lambda x: conv(x, sobel * 1.0, np.ones(1)), x))


@pytest.mark.parametrize("typed", [np.array, list])
def test_dense_weights_typed_as_integers_count_as_their_values(typed):
    assert_equal(F.linear(leaf([[0.5, 1]]), typed([[2], [3]]), typed([1])), [[5]])


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int32, np.uint64])
def test_labels_may_be_of_any_integer_type(kind, device):
    labels = to_device(np.array([1, 0], kind), device)
    assert_close(F.cross_entropy(leaf(np.zeros((2, 300)), device), labels), math.log(300))


@pytest.mark.parametrize(
    ("function", "value", "slope"),
    [
        (F.relu, 2, 1),
        (partial(F.dropout, p=1), 0, 0),
        (tn.Tensor.max, 2, 1),
        (tn.Tensor.mean, 2, 1),
        (lambda x: x[()], 2, 1),
        (lambda x: F.relu(x.T * x), 4, 4),
    ],
)
def test_a_0d_value_stays_0d(function, value, slope, device):
    x = leaf(2, device)
    out = function(x)
    out.backward()
    assert_equal(out, value)
    assert_equal(x.grad, slope)


def test_relu_of_nan_and_infinity(device):
    assert_equal(F.relu(leaf([np.nan, np.inf, -np.inf], device)), [np.nan, np.inf, 0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_infinite_gradient_does_not_reach_what_had_no_part_in_the_output(device):
    x = leaf([-1, 4], device)
    (F.relu(x) ** 0.5).sum().backward()  # the root's slope at 0 is infinite
    assert_equal(x.grad, [0, 0.25])

    x = leaf([[[[-1], [4]]]], device)
    F.max_pool2d(x, (1, 2)).backward([[[[np.inf]]]])
    assert_equal(x.grad.ravel(), [0, np.inf])


@pytest.mark.filterwarnings("error")
def test_huge_and_masked_logits_give_exact_results(device):
    logits = leaf([[1e30, 1e30, -np.inf, -1e30]], device)
    loss = F.cross_entropy(logits, [0])
    loss.backward()
    assert_close(loss, math.log(2), 1e-6)
    assert_close(logits.grad, [[-0.5, 0.5, 0, 0]], 1e-6)
    assert_close(F.softmax(logits), [[0.5, 0.5, 0, 0]], 1e-6)
    assert_equal(F.log_softmax(leaf([0, -1000], device)), [0, -1000])


def test_a_nan_logit_makes_the_loss_nan_even_away_from_the_label(device):
    assert math.isnan(F.cross_entropy(leaf([[1, np.nan]], device), [0]).item())


def test_batch_norm_is_accurate_far_from_zero_and_on_a_constant_channel(device):
    x = np.array([[9999, 7], [10001, 7]], np.float32)
    assert_close(nn.BatchNorm2d(2).to(device)(leaf(x, device)), [[-1, 0], [1, 0]], 1e-5)
