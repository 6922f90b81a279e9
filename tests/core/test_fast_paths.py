"""Every quick way to a result, against the plain way."""

import math
from contextlib import contextmanager, nullcontext
from functools import partial, reduce
from unittest.mock import patch

import naive
import numpy as np
import pytest
from comparing import assert_all_close, assert_close, assert_equal, host, leaf, noise
from comparing import output_and_gradients as run
from hypothesis import given, settings
from hypothesis import strategies as st
from op_cases import CASES

import tinynin as tn
from tinynin import backend, nn
from tinynin import functional as F
from tinynin.backend import primitives, to_device
from tinynin.strategies import arrays, convolutions, images, shapes


@contextmanager
def tiny_chunks():
    """Make small arrays count as large, so that they are split."""
    with patch.multiple(primitives, CHUNK=8, BIG_ARRAY=2, BIG_PRODUCT=2):
        assert len(backend.split_batch(np.ones((2, 2)))) == 2
        yield


# Convolution


@given(convolutions(), st.integers(0, 99))
def test_col2im_is_the_adjoint_of_im2col(device, convolution, seed):
    x, w, _, options = convolution
    window = F.Window.over(x.shape, w.shape[:2], **options)
    rows = host(F.im2col(to_device(x, device), window))
    y = noise(*rows.shape, seed=seed)
    folded = host(F.col2im(to_device(y, device), window))

    assert folded.shape == x.shape
    assert_close((rows * y).sum(), (x * folded).sum())  # ⟨A x, y⟩ = ⟨x, Aᵀ y⟩


@pytest.mark.parametrize("channels", [1, 2, 9], ids=["by columns", "by columns too", "by rows"])
def test_im2col_gives_one_row_for_each_patch_however_it_builds_them(channels, device):
    x = noise(2, 5, 12, channels)
    rows = F.im2col(to_device(x, device), F.Window.over(x.shape, (3, 2), stride=(2, 1)))
    assert_equal(rows, naive.patches(x, (3, 2), (2, 1)).reshape(-1, 3 * 2 * channels))


@settings(max_examples=2 * settings().max_examples)
@given(convolutions())
def test_every_method_gives_the_same_convolution(device, convolution):
    *inputs, options = convolution
    plain, *others = (
        run(partial(F.conv2d, **options, method=method), *inputs, device=device)
        for method in ("im2col", "spectral", "auto")
    )
    for other in others:
        assert_all_close(other, plain)


@pytest.mark.parametrize("kernel", [(5, 5), (2, 4), (6, 1)])
def test_spectral_is_accurate_in_float32_on_a_batch_large_enough_to_split(kernel, device):
    x, w = noise(40, 16, 13, 8), noise(*kernel, 8, 16) / 10
    conv = partial(F.conv2d, padding="same")
    single = run(partial(conv, method="spectral"), x.astype("f4"), w.astype("f4"), device=device)
    for ours, exact in zip(single, run(partial(conv, method="im2col"), x, w, device=device)):
        assert abs(ours - exact).max() < 5e-6 * abs(exact).max()


@given(images(channels=2), arrays((2, 3)))
def test_a_1x1_convolution_is_a_matrix_product(device, x, w):
    convolved = run(lambda x, w: F.conv2d(x, w[None, None]), x, w, device=device)
    assert_all_close(convolved, run(lambda x, w: x @ w, x, w, device=device))


@pytest.mark.parametrize(("stride", "padding"), [(2, 0), (1, 1), (2, 1)])
def test_a_1x1_convolution_still_strides_and_pads(stride, padding, device):
    x, w = noise(1, 3, 3, 2), noise(1, 1, 2, 2)  # with stride 2 and padding 1, 3×3 stays 3×3
    out = F.conv2d(leaf(x, device), leaf(w, device), None, stride, padding)
    assert_close(out, naive.conv2d(x, w, None, stride, padding))


# Fusing and chunking

LAYERS = {
    "conv": lambda: nn.Conv2d(2, 2, (3, 2), padding="same"),
    "strided conv": lambda: nn.Conv2d(2, 2, 3, 2, 1, bias=False),
    "spectral conv": lambda: nn.Conv2d(2, 2, 3, padding=1, method="spectral"),
    "1×1 conv": lambda: nn.Conv2d(2, 2, 1),
    "1×1 conv, no bias": lambda: nn.Conv2d(2, 2, 1, bias=False),
    "1×1 conv, strided": lambda: nn.Conv2d(2, 2, 1, stride=2),
    "1×1 conv, padded": lambda: nn.Conv2d(2, 2, 1, padding=1),
    "relu": nn.ReLU,
    "max pool": lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "avg pool": lambda: nn.AvgPool2d(2, padding=1),
    "dropout": nn.Dropout,
    "batch norm": lambda: nn.BatchNorm2d(2),
}


class LayerByLayer(nn.Sequential):
    def forward(self, x):
        return reduce(lambda x, layer: layer(x), self, x)


@settings(max_examples=2 * settings().max_examples)
@given(st.lists(st.sampled_from(list(LAYERS)), max_size=6), st.booleans(), st.integers(0, 99))
def test_sequential_equals_its_layers_one_by_one(device, names, training, seed):
    tn.manual_seed(seed)
    layers = [LAYERS[name]() for name in ["conv", *names]]
    fused = nn.Sequential(*layers).to(device, np.float64).train(training)
    for parameter in fused.parameters():
        parameter.data = noise(*parameter.shape, seed=seed)
    x, results = noise(5, 6, 7, 2, seed=seed), []

    for model in fused, LayerByLayer(*layers):
        tn.manual_seed(seed)
        results.append(run(model, x, device=device))
    assert_all_close(*results, 1e-8)
    tn.manual_seed(seed)
    with tn.no_grad():
        assert_close(fused(leaf(x, device)), results[0][0])


def test_a_subclass_is_not_fused_as_if_it_were_its_parent(device):
    class Doubled(nn.ReLU):
        def forward(self, x):
            return 2 * super().forward(x)

    conv, x = nn.Conv2d(2, 2, 3).to(device), leaf(noise(1, 4, 4, 2), device)
    assert_close(nn.Sequential(conv, Doubled())(x), 2 * F.relu(conv(x)))


def test_a_frozen_layer_among_fused_ones_still_passes_the_gradient_on(device):
    model = nn.MLPConv(2, (3, 3, 2), 3).to(device, np.float64)
    x = noise(2, 4, 4, 2)
    _, _, *expected = run(model, x, device=device)

    model.zero_grad()
    model[2].weight.requires_grad = model[0].bias.requires_grad = False
    model(to_device(x, device)).backward(noise(2, 4, 4, 2, seed=1))
    for parameter, gradient in zip(model.parameters(), expected):
        if parameter.requires_grad:
            assert_close(parameter.grad, gradient)


@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("conv", "max_", "avg", "pat", "batch"))]
)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_an_op_in_chunks_equals_the_op_at_once(name, data):
    x, *others, options = data.draw(CASES[name].calls)
    x = np.concatenate([x, -x, x[:1] ** 2])
    function = partial(CASES[name].function, **options)
    at_once = run(function, x, *others)
    with tiny_chunks():
        assert_all_close(run(function, x, *others), at_once)


@pytest.mark.parametrize("batch_norm", [False, True])
def test_a_network_in_chunks_equals_the_network_at_once(batch_norm):
    model = tn.models.nin(
        width=0.02, dropout=0, batch_norm=batch_norm, head="dense", classes=3, input_shape=(6, 5, 2)
    ).to(dtype=np.float64)
    at_once = run(model, noise(7, 6, 5, 2))
    with tiny_chunks():
        assert_all_close(run(model, noise(7, 6, 5, 2)), at_once, 1e-8)


# The backend's primitives, against what their docstrings say they equal


@given(st.integers(0, 3000), st.integers(1, 5000))
def test_chunks_cover_the_batch_once_and_in_order(rows, row_size):
    chunks = backend.split_batch(np.broadcast_to(0.0, (rows, row_size)))
    assert [row for chunk in chunks for row in range(rows)[chunk]] == list(range(rows))
    assert len(chunks) == 1 or all(chunk.stop > chunk.start for chunk in chunks)


@pytest.mark.parametrize("shape", [(900, 100, 101), (101, 100, 900), (1, 3000, 3000), (3, 4, 5)])
def test_matmul(shape, device):
    n, k, m = shape
    a, b = noise(k, n).T, np.resize(noise(9973), (k, m))
    assert_close(backend.matmul(to_device(a, device), to_device(b, device)), a @ b)


@given(arrays(shapes(min_dims=1)), st.booleans())
def test_row_by_row_primitives(device, x, is_split):
    there = to_device(x, device)
    first = there[(0,) * (x.ndim - 1)]
    with tiny_chunks() if is_split else nullcontext():
        assert_equal(backend.map_chunks(lambda a, b: a * b, there, there + 1), x * (x + 1))
        assert_close(backend.sum_chunks(lambda a: a.sum(axis=0), there), x.sum(axis=0))
        assert_close(backend.channel_sums(there), x.sum(axis=tuple(range(x.ndim - 1))))
        assert_equal(there + backend.per_channel(first, there), x + host(first))
        assert_equal(backend.masked(there + np.inf, there > 0), np.where(x > 0, np.inf, 0))
        assert_equal(backend.Gate(there > 0)(there + 3), (x + 3) * (x > 0))


@pytest.mark.parametrize("probability", [0, 0.01, 0.3, 0.5, 1])
def test_a_random_mask_has_its_probability_and_no_pattern(probability, device):
    like = to_device(np.zeros((2, 2**19 + 1), bool), device)
    first, second = (host(backend.random_mask(like, probability)) for _ in range(2))
    flat = first.ravel()

    def assert_rate(mask, expected):
        assert abs(mask.mean() - expected) <= 5 * math.sqrt(expected * (1 - expected) / mask.size)

    assert (first.shape, first.dtype) == (like.shape, bool)
    assert_rate(first, probability)
    for one, other in (first, second), first, (flat[::2], flat[1::2]):  # draws, chunks, neighbours
        assert_rate(one & other, probability**2)
