"""The checker must reject every planted fault, accept what is right, and leave no trace."""

import re

import numpy as np
import pytest
from comparing import assert_all_close, assert_equal, leaf, noise

import tinynin as tn
from tinynin import functional as F
from tinynin import nn
from tinynin.backend import array_module, random_state, to_device


def square_with(fault):
    """x², whose backward passes the true gradient through `fault`."""

    @tn.op
    def square(x):
        return x * x, lambda grad: (fault(2 * x * grad),)

    return square


def scale_element(index, factor):
    def fault(gradient):
        gradient[index] *= factor
        return gradient

    return fault


FAULTS = {
    "zero": lambda g: 0 * g,
    "wrong sign": lambda g: -g,
    "0.1% too large": lambda g: 1.001 * g,
    "transposed": lambda g: g.T,
    "averaged": lambda g: 0 * g + g.mean(),
    "clipped": lambda g: g.clip(-abs(g).max() / 2, abs(g).max() / 2),
    "one NaN": scale_element((1, 2), np.nan),
    "one infinity": scale_element((1, 2), np.inf),
}


@pytest.mark.parametrize("scale", [1, 1e-6, 1e-20, 1e12])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_rejected_at_any_scale_of_the_output(fault, scale, device):
    x = leaf(noise(3, 3), device)
    assert tn.gradcheck(lambda x: square_with(lambda g: g)(x) * scale, x)
    with pytest.raises(tn.GradcheckError, match="input 0"):
        tn.gradcheck(lambda x: square_with(FAULTS[fault])(x) * scale, x)


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1e6, 1e12])
def test_a_slight_fault_is_rejected_at_any_scale_of_the_input(scale, device):
    x = leaf(noise(3, 3) * scale, device)
    assert tn.gradcheck(square_with(lambda g: g), x)
    with pytest.raises(tn.GradcheckError):
        tn.gradcheck(square_with(FAULTS["0.1% too large"]), x)


@pytest.mark.parametrize("factor", [0, 1.01])
def test_one_wrong_element_in_ten_thousand_is_found(factor, device):
    with pytest.raises(tn.GradcheckError, match=r"element \(37, 81\)"):
        tn.gradcheck(square_with(scale_element((37, 81), factor)), leaf(noise(100, 100), device))


def test_a_failure_names_the_input_the_worst_element_and_both_values(device):
    def fault(gradient):
        return gradient * to_device(np.array([1.001, 3, 1]), device)

    with pytest.raises(tn.GradcheckError, match=r"input 1, worst at element \(1,\)") as caught:
        tn.gradcheck(lambda a, b: a + square_with(fault)(b), *[leaf([1, 2, 3], device)] * 2)
    analytic, numeric = map(float, re.findall(r"g[ai]ve ([-\d.e]+)", str(caught.value)))
    assert analytic == pytest.approx(3 * numeric)


def test_a_wrong_gradient_of_a_parameter_is_rejected(device):
    class Scale(nn.Module):
        def __init__(self):
            self.gain = nn.Parameter([1, 2])

        def forward(self, x):
            return x * square_with(FAULTS["0.1% too large"])(self.gain)

    model = nn.Sequential(nn.Linear(2, 2), Scale()).to(device)
    with pytest.raises(tn.GradcheckError, match=r"parameter 1\.gain"):
        tn.gradcheck(model, leaf(noise(3, 2), device))
    model[1].gain.requires_grad = False
    assert tn.gradcheck(model, leaf(noise(3, 2), device))


@pytest.mark.parametrize("cut", [lambda x: x.detach() * 2, lambda x: x.detach() * x])
def test_a_cut_in_the_graph_is_rejected(cut, device):
    with pytest.raises(tn.GradcheckError):
        tn.gradcheck(cut, leaf(noise(3), device))


def test_a_kink_does_not_excuse_a_fault(device):
    @tn.op
    def leaky_backward(x):
        return array_module(x).maximum(x, 0), lambda grad: (grad * ((x > 0) + 0.1 * (x <= 0)),)

    with pytest.raises(tn.GradcheckError):
        tn.gradcheck(leaky_backward, leaf(np.zeros(8), device))


def test_a_tie_in_two_windows_whose_gradients_nearly_cancel_is_accepted(device):
    def pooled(x):
        maxima = F.max_pool2d(x, (1, 2), stride=1).reshape(2)
        return maxima[0] - 0.99 * maxima[1]

    # The middle pixel's slopes either side, 0 and 0.01, are close, and far from the -0.99 it gets.
    assert tn.gradcheck(pooled, leaf(np.ones((1, 1, 3, 1)), device))


def test_a_dropout_backward_that_forgets_its_scale_is_rejected(device):
    def forgetful(x):
        thinned = F.dropout(x, 0.5)
        return thinned / 2 + thinned.detach() / 2

    with pytest.raises(tn.GradcheckError):
        tn.gradcheck(forgetful, leaf(noise(20), device))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.softmax(x).sum() - len(x),
        lambda x: F.batch_norm(x, None, None, x[0], x[0] * 0, training=True).sum(),
        lambda x: F.softmax(20 * x),
        lambda x: F.cross_entropy(15 * x, x.numpy().argmax(axis=1).tolist()),
        lambda x: F.relu(x - x[0, 0]) * 1e-12,
        lambda x: (10 * x).exp(),
        lambda x: x + 1e9,
    ],
    ids=["flat", "flat too", "saturated", "confident", "faint", "steep", "far from zero"],
)
@pytest.mark.parametrize("seed", range(2))
def test_rounding_is_not_taken_for_a_fault(function, seed, device):
    assert tn.gradcheck(function, leaf(noise(4, 3, seed=seed), device))


def test_plain_arrays_are_checked_and_labels_are_passed_along(device):
    logits = to_device(noise(3, 4, dtype=np.float32), device)
    assert tn.gradcheck(F.cross_entropy, logits, to_device(np.array([0, 3, 1]), device), 0.1)
    with pytest.raises(tn.GradcheckError):
        tn.gradcheck(square_with(FAULTS["zero"]), logits)


@pytest.mark.parametrize("fault", [lambda g: g, FAULTS["zero"]], ids=["passes", "fails"])
def test_the_model_the_input_and_the_random_state_are_left_as_they_were(fault, device):
    class Square(nn.Module):
        forward = staticmethod(square_with(fault))

    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm2d(2), nn.Dropout(), nn.ReLU(), Square())
    model.to(device)[0].bias.grad = [1, 2]
    x = leaf(np.eye(3, dtype=np.float32), device)
    weights, state = model.state_dict(), random_state()

    try:
        passed = tn.gradcheck(model, x)
    except tn.GradcheckError:
        passed = False

    assert passed == (fault is not FAULTS["zero"])
    assert_all_close(model.state_dict().values(), weights.values(), tolerance=0)
    assert (model[0].weight.dtype, model[0].weight.grad, x.grad) == (np.float32, None, None)
    assert_equal(model[0].bias.grad, [1, 2])
    assert_equal(x, np.eye(3))
    assert model.training and random_state() == state


@pytest.mark.parametrize(
    ("function", "x", "error", "message"),
    [
        (F.relu, np.arange(3), ValueError, "nothing to check"),
        (tn.Tensor.numpy, np.ones(3), TypeError, "must return a Tensor, not ndarray"),
        (lambda x: x * np.inf, np.ones(3), ValueError, "NaN or infinity"),
        (lambda x: x * np.random.default_rng().random(), np.ones(3), ValueError, "different out"),
    ],
)
def test_what_cannot_be_checked_is_not_called_right_or_wrong(function, x, error, message):
    with pytest.raises(error, match=message):
        tn.gradcheck(function, x)


def test_under_no_grad_the_checker_does_not_blame_the_op():
    with tn.no_grad(), pytest.raises(RuntimeError, match="outside no_grad"):
        tn.gradcheck(F.relu, np.ones(2))
