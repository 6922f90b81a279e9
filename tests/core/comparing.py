"""Run something forward and backward on a device, and compare what comes out."""

import numpy as np

import tinynin as tn
from tinynin.backend import to_device, to_numpy


def noise(*shape, dtype=np.float64, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape), dtype)


def leaf(values, device="cpu"):
    """A tensor that wants its gradient. Lists become float32."""
    return tn.Tensor(to_device(tn.Tensor(values).numpy(), device), requires_grad=True)


def host(values):
    return values.numpy() if isinstance(values, tn.Tensor) else to_numpy(values)


def output_and_gradients(function, *arrays, device="cpu"):
    """The output, then the gradient of each input and parameter, for a fixed random upstream."""
    inputs = [leaf(array, device) for array in arrays]
    parameters = function.parameters() if isinstance(function, tn.nn.Module) else []
    for parameter in parameters:
        parameter.grad = None
    output = function(*inputs)
    output.backward(noise(*output.shape, seed=1))
    return [host(output), *(host(x.grad) for x in [*inputs, *parameters])]


def assert_close(actual, expected, tolerance=1e-10):
    """The same shape, and the same values to within `tolerance`, relative or absolute."""
    actual, expected = host(actual), host(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def assert_equal(actual, expected):
    assert_close(actual, expected, tolerance=0)


def assert_all_close(actual, expected, tolerance=1e-10):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, tolerance)
