"""`Tensor`, an array that remembers how it was made, and `@op`, which does the remembering."""

from __future__ import annotations

import copy
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinynin import arithmetic
from tinynin.arithmetic import Axes, Shape
from tinynin.autograd import Backward, Node, backpropagate, is_grad_enabled
from tinynin.backend import (
    Array,
    DeviceError,
    array_module,
    device_of,
    is_array,
    to_device,
    to_numpy,
)

OPS: dict[str, Callable[..., Tensor]] = {}  # every op, by its full name


def _comparison(compare: Callable[[Array, Array], Array]) -> Callable[[Tensor, Any], Array]:
    """A comparison has no gradient, so it gives a plain array of booleans, as in `x[x > 0]`."""

    def method(self: Tensor, other: Any) -> Array:
        if other is None or isinstance(other, str):
            return NotImplemented
        return compare(*_unwrap("a comparison", [self, self._operand(other)]))

    return method


class Tensor:
    """An array of floats, on the CPU or a GPU, whose gradient can be asked for.

    It copies its values. A float64 array stays float64, and anything else becomes float32.
    """

    __array_ufunc__ = None  # tells NumPy to leave `array * tensor` to us

    def __init__(self, values: Any, requires_grad: bool = False) -> None:
        self.array = _floats(values)  # ops share this array, so only ever read it
        self.node: Node | None = None
        self._shared = False
        self.requires_grad = requires_grad

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded."""
        return self.node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.node = (self.node or Node(self.shape, self.dtype)) if wanted else None

    @property
    def grad(self) -> Array:
        """The gradient that `backward` has added up for this leaf: a plain array, or None."""
        return self.node.grad if self.node else None

    @grad.setter
    def grad(self, values: Array) -> None:
        if self.node:
            self.node.grad = None if values is None else self._fitted(values)
        elif values is not None:
            raise ValueError("only a tensor with requires_grad=True can hold a gradient")

    def backward(self, grad: Any = None) -> None:
        """Add the gradient of this tensor to the `.grad` of every leaf that it was made from.

        A tensor of several elements needs `grad`: the gradient of the loss with respect to it.
        """
        if self.node is None:
            raise RuntimeError(
                "this tensor has no graph: it was made under no_grad(), or from no tensor with "
                "requires_grad=True"
            )
        if grad is None and self.size != 1:
            raise ValueError(
                f"backward() needs a single number, not shape {self.shape}: take .sum() or "
                ".mean() first, or pass a gradient of that shape"
            )
        start = self._fitted(np.ones(self.shape) if grad is None else grad)
        for leaf, total in backpropagate(self.node, start).items():
            xp = array_module(total)
            # Either way the array is new, so no two leaves share one.
            leaf.grad = xp.asarray(total.copy() if leaf.grad is None else leaf.grad + total)

    def detach(self) -> Tensor:
        """The same values, cut off from the graph."""
        return Tensor(self)

    # Values

    @property
    def data(self) -> Array:
        """The values, to read or to change, as in `w.data -= 0.1 * w.grad`.

        Graphs and other tensors that used the old values keep them.
        """
        if self._shared:
            self.array, self._shared = self.array.copy(), False
        return self.array

    @data.setter
    def data(self, values: Any) -> None:
        self.array, self._shared = self._fitted(values), False

    def numpy(self) -> Array:
        """A copy of the values, as a NumPy array."""
        return to_numpy(self.array).copy()

    def item(self) -> float:
        """The value of a tensor with one element."""
        if self.size != 1:
            raise ValueError(f"shape {self.shape} is not one number: use .numpy() or .mean()")
        return self.array.item()

    def to(self, device: str) -> Tensor:
        """This tensor on "cpu" or "cuda". Gradients flow back to where it came from."""
        return transfer(self, device)

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> int:
        return self.array.size

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    @property
    def device(self) -> str:
        return device_of(self.array)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return self.item()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        name = type(self).__name__
        values = np.array2string(to_numpy(self.array), separator=", ", prefix=f"{name}(")
        notes = [", dtype=float64"] * (self.dtype == np.float64)
        notes += [", device='cuda'"] * (self.device == "cuda")
        notes += [", requires_grad=True"] * self.requires_grad
        return f"{name}({values}{''.join(notes)})"

    # Arithmetic. The derivatives are in arithmetic.py.

    def __add__(self, other: Any) -> Tensor:
        return add(self, self._operand(other))

    def __sub__(self, other: Any) -> Tensor:
        return self + -self._operand(other)

    def __rsub__(self, other: Any) -> Tensor:
        return -self + other

    def __mul__(self, other: Any) -> Tensor:
        return multiply(self, self._operand(other))

    def __truediv__(self, other: Any) -> Tensor:
        return divide(self, self._operand(other))

    def __rtruediv__(self, other: Any) -> Tensor:
        return divide(self._operand(other), self)

    def __pow__(self, other: Any) -> Tensor:
        return power(self, self._operand(other))

    def __rpow__(self, other: Any) -> Tensor:
        return power(self._operand(other), self)

    def __neg__(self) -> Tensor:
        return negative(self)

    def __matmul__(self, other: Any) -> Tensor:
        a, b = self, self._operand(other)
        if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
            raise ValueError(f"cannot multiply {a.shape} @ {b.shape}: the inner sizes must agree")
        if b.ndim == 1:
            return (a @ b.reshape(len(b), 1)).reshape(a.shape[:-1])
        if b.ndim == 2 and a.ndim != 2:  # one tall product is quicker than many short ones
            rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
            return matmul(rows, b).reshape(*a.shape[:-1], b.shape[1])
        if a.ndim == 1:
            return matmul(a.reshape(1, len(a)), b).reshape(*b.shape[:-2], b.shape[-1])
        return matmul(a, b)

    def __rmatmul__(self, other: Any) -> Tensor:
        return self._operand(other) @ self

    __radd__, __rmul__ = __add__, __mul__

    def __iadd__(self, other: Any) -> Any:
        # `w -= step` would only give the name w to a new tensor, and leave the weight as it was.
        if type(self) is not Tensor or (self.node and not self.node.parents):
            raise TypeError("tensors do not change in place: to update a weight, change its .data")
        return NotImplemented

    __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = __iadd__

    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = object.__hash__  # sets and dicts still tell tensors apart by identity

    def exp(self) -> Tensor:
        """e to the power of each element."""
        return exp(self)

    def log(self) -> Tensor:
        """The natural logarithm of each element."""
        return log(self)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The sum over one axis, several, or all."""
        return total(self, axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The mean over one axis, several, or all."""
        return self.sum(axis, keepdims) / arithmetic.reduced_count(self.shape, axis)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The largest value over one axis, several, or all. Of equals, the first counts."""
        return largest(self, axis, keepdims)

    def reshape(self, *shape: Any) -> Tensor:
        """The same elements in another shape, in which one size may be -1."""
        return reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Tensor:
        """Swap two axes, as in PyTorch, or give the new order of all of them, as in NumPy."""
        order = list(range(self.ndim))
        if len(axes) == 2:
            first, second = (normalize_axis_index(axis, self.ndim) for axis in axes)
            order[first], order[second] = second, first
            return transpose(self, order)
        return transpose(self, axes[0] if len(axes) == 1 else axes or order[::-1])

    @property
    def T(self) -> Tensor:
        """The axes in reverse order."""
        return self.transpose()

    def __getitem__(self, key: Any) -> Tensor:
        # In a tuple, a NumPy array may index either device. The copy is safe from later changes.
        return index(self, copy.deepcopy(key if isinstance(key, tuple) else (key,)))

    def _operand(self, other: Any) -> Tensor:
        """A number or an array beside this tensor takes its precision."""
        if isinstance(other, Tensor):
            return other
        return Tensor(_floats(other if is_array(other) else self._nearby(other), self.dtype))

    def _fitted(self, values: Any) -> Array:
        """A copy of `values` with this tensor's precision and device. It must have its shape."""
        array = _floats(self._nearby(values), self.dtype)
        if array.shape != self.shape:
            raise ValueError(f"expected an array of shape {self.shape}, not {array.shape}")
        return array

    def _nearby(self, values: Any) -> Array:
        values = values.array if isinstance(values, Tensor) else values
        return to_device(values if is_array(values) else np.asarray(values), self.device)


def op(function: Callable[..., tuple[Array, Backward]]) -> Callable[..., Tensor]:
    """Turn a function over plain arrays into a differentiable one over tensors.

    The function returns its output and a `backward(grad)`, which returns a tuple: the gradients
    of the leading arguments, in order. Neither may change an array that it is given.

    The first argument, and each further tensor or array of floats, arrives as an array, all with
    one precision and device. Other arguments arrive as they are. A function that declares the
    keyword `needs` is told, for each argument, whether its gradient is wanted.
    """
    signature = inspect.signature(function)
    asks_needs = "needs" in signature.parameters

    @wraps(function)
    def apply(*arguments: Any, **settings: Any) -> Tensor:
        if settings:  # give named arguments their places
            call = signature.bind_partial(*arguments, **settings)
            call.apply_defaults()
            arguments, settings = call.args, call.kwargs
        if any(isinstance(setting, Tensor) for setting in settings.values()):
            raise TypeError(f"{function.__name__} got a tensor for a keyword-only setting")
        recording = is_grad_enabled()
        parents = [x.node if recording and isinstance(x, Tensor) else None for x in arguments]
        if asks_needs:
            settings["needs"] = tuple(parent is not None for parent in parents)

        inputs = _unwrap(function.__name__, arguments)
        outcome = function(*inputs, **settings)
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and callable(outcome[1])):
            raise TypeError(f"{function.__name__} must return a pair: `output, backward`")
        output, backward = outcome

        result = Tensor.__new__(Tensor)  # the output is ours already: no need to copy it
        xp = array_module(output)
        result.array, result.node = xp.asarray(output, inputs[0].dtype), None
        _share(result)
        if any(parents):
            result.node = Node(result.shape, result.dtype, function.__name__, parents, backward)
        return result

    OPS[f"{function.__module__}.{function.__name__}"] = apply
    return apply


def as_tensor(values: Any) -> Tensor:
    """`values` if it is a tensor, or else a new tensor of them."""
    return values if isinstance(values, Tensor) else Tensor(values)


def concatenate(tensors: Iterable[Any], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they already have."""
    parts = [x if is_array(x) else as_tensor(x) for x in tensors]
    if not parts:
        raise ValueError("there are no tensors to concatenate")
    return _concatenate(*parts, axis=axis)


def _unwrap(name: str, arguments: Sequence[Any]) -> list[Any]:
    """An op's arguments as plain values that nobody else can change before the backward pass."""
    tensors = [x for x in arguments if isinstance(x, Tensor)]
    # As in PyTorch, a single float64 number does not widen a whole float32 array.
    deciding = [x for x in tensors if x.ndim] or tensors or [Tensor(arguments[0])]
    dtype = np.float64 if any(x.dtype == np.float64 for x in deciding) else np.float32

    inputs: list[Any] = []
    for x in arguments:
        if isinstance(x, Tensor):
            x = _share(x).astype(dtype, copy=False)
        elif is_array(x) and x.dtype.kind != "f" and inputs:
            x = x.copy()  # labels or a mask
        elif is_array(x) or not inputs:
            x = _floats(x, dtype)
        inputs.append(x)
    if len({device_of(x) for x in inputs if is_array(x)}) > 1:
        raise DeviceError(
            f"{name} got arrays on both cpu and cuda: move the model and its input to one device "
            "with .to('cuda') or .to('cpu')"
        )
    return inputs


def _share(tensor: Tensor) -> Array:
    """Lend out a tensor's array. From now on `.data` hands out a copy to write to."""
    tensor._shared = True
    if isinstance(tensor.array, np.ndarray):
        tensor.array.setflags(write=False)
    return tensor.array


def _floats(values: Any, dtype: Any = None) -> Array:
    """A new array of floats in C order."""
    values = values.array if isinstance(values, Tensor) else values
    xp = array_module(values)
    array = xp.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a tensor holds real numbers, not {array.dtype}: got {values!r:.60}")
    is_double = hasattr(values, "dtype") and array.dtype.kind == "f" and array.dtype.itemsize >= 8
    return xp.array(array, dtype or (np.float64 if is_double else np.float32), order="C")


add = op(arithmetic.add)
negative = op(arithmetic.negative)
multiply = op(arithmetic.multiply)
divide = op(arithmetic.divide)
power = op(arithmetic.power)
exp = op(arithmetic.exp)
log = op(arithmetic.log)
matmul = op(arithmetic.matmul)
total = op(arithmetic.sum)
largest = op(arithmetic.max)
reshape = op(arithmetic.reshape)
transpose = op(arithmetic.transpose)
index = op(arithmetic.index)
transfer = op(arithmetic.transfer)
_concatenate = op(arithmetic.concatenate)
