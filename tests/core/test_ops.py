"""What must hold for every op, over random shapes, strides and padding."""

from functools import partial

import numpy as np
import pytest
from comparing import assert_all_close, assert_close, leaf, noise, output_and_gradients
from hypothesis import given, settings
from hypothesis import strategies as st
from op_cases import CASES, REPEATABLE

import tinynin as tn
from tinynin.autograd import ancestry
from tinynin.tensor import OPS

briefly = settings(max_examples=settings().max_examples // 4)


def test_every_registered_op_has_a_case():
    ours = [name.rpartition(".")[2] for name in OPS if name.startswith("tinynin.")]
    assert sorted(ours) == sorted({case.op for case in CASES.values()})


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_forward_matches_its_twin_and_backward_matches_finite_differences(name, device, data):
    op, function, twin, calls = CASES[name]
    *arrays, options = data.draw(calls)
    inputs = [leaf(array, device) for array in arrays]

    output = function(*inputs, **options)
    assert op in {node.op for node in ancestry(output.node)}, "this case does not run its op"
    assert (output.dtype, output.device) == (np.float64, device)
    if twin:
        assert_close(output, twin(*arrays, **options))
    assert tn.gradcheck(partial(function, **options), *inputs, probes=4)


@pytest.mark.parametrize("name", CASES)
@briefly
@given(data=st.data())
def test_float32_stays_float32(name, device, data):
    *arrays, options = data.draw(CASES[name].calls)
    function, singles = partial(CASES[name].function, **options), [a.astype("f4") for a in arrays]

    results = output_and_gradients(function, *singles, device=device)
    assert all(result.dtype == np.float32 for result in results)
    exact = output_and_gradients(function, *(a.astype("f8") for a in singles), device=device)
    assert_all_close(results, exact, 1e-4)


@pytest.mark.parametrize("name", REPEATABLE)
@briefly
@given(data=st.data())
def test_the_layout_in_memory_makes_no_difference(name, device, data):
    *arrays, options = data.draw(CASES[name].calls)
    function = partial(CASES[name].function, **options)

    def scrambled(x):
        """The same values, as a read-only view: column by column, backwards, and with gaps."""
        spaced = x.T[..., None] * tn.Tensor([0, 1]).to(device)
        backwards = (slice(None, None, -1),) * x.ndim
        return spaced[backwards].reshape(-1).reshape(spaced.shape)[backwards][..., 1].T

    def awkward(*inputs):
        return function(*map(scrambled, inputs)).T  # the upstream gradient arrives transposed too

    expected = output_and_gradients(lambda *xs: function(*xs).T, *arrays, device=device)
    assert_all_close(output_and_gradients(awkward, *arrays, device=device), expected)


@pytest.mark.parametrize("name", [n for n in CASES if n.startswith(("conv", "lin", "pow", "mat"))])
@briefly
@given(data=st.data())
def test_a_gradient_is_the_same_when_no_other_is_wanted(name, device, data):
    *arrays, options = data.draw(CASES[name].calls)
    function = partial(CASES[name].function, **options)
    output, *gradients = output_and_gradients(function, *arrays, device=device)

    for wanted, gradient in enumerate(gradients):
        inputs = [tn.Tensor(array).to(device) for array in arrays]
        inputs[wanted].requires_grad = True
        function(*inputs).backward(noise(*output.shape, seed=1))
        assert_close(inputs[wanted].grad, gradient)
