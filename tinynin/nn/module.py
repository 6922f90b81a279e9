"""`Module`: a function with weights, which it finds by looking through its own attributes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from textwrap import indent
from typing import Any, NamedTuple, Self

import numpy as np

from tinynin.autograd import no_grad
from tinynin.backend import Array, resolve_device, to_device
from tinynin.tensor import Tensor

# While `trace` runs, every finished call of a module is noted here.
call_log: ContextVar[list[tuple[Module, Tensor]] | None] = ContextVar("call_log", default=None)


class Parameter(Tensor):
    """A tensor that its module learns."""

    def __init__(self, values: Any, requires_grad: bool = True) -> None:
        super().__init__(values, requires_grad)


class Buffer(Tensor):
    """A tensor that its module saves and moves, but does not learn."""


class Module:
    """The base of all layers and networks. Set attributes in `__init__`, and write `forward`.

    Parameters and other modules are found in attributes, and in lists, tuples and dicts there.
    """

    training = True

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Compute the output. Call the module itself, not this method."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *inputs: Any, **options: Any) -> Tensor:
        output = self.forward(*inputs, **options)
        if (log := call_log.get()) is not None:
            log.append((self, output))
        return output

    def multiply_adds(self, output_shape: tuple[int, ...]) -> int:
        """The multiply-adds in this layer's own weighted sums, for an output of that shape."""
        return 0

    # What a module holds

    def members(self) -> Mapping[str, Any]:
        """The attributes to search, by name."""
        return vars(self)

    def parameters(self) -> list[Parameter]:
        """Every parameter, once, even if two layers share it."""
        return [parameter for _, parameter in self.named_parameters()]

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Every parameter with its path, such as "0.weight"."""
        return self._find(Parameter)

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, named "", and every module within it."""
        return self._find(Module)

    def _find(self, kind: Any) -> list[tuple[str, Any]]:
        found, seen = [], set()

        def visit(path: str, value: Any) -> None:
            if id(value) in seen:
                return
            seen.add(id(value))
            if isinstance(value, kind):
                found.append((path, value))
            inside = value.members() if isinstance(value, Module) else value
            if isinstance(inside, Mapping | list | tuple):
                for key, item in (
                    inside.items() if isinstance(inside, Mapping) else enumerate(inside)
                ):
                    visit(f"{path}.{key}" if path else str(key), item)

        visit("", self)
        return found

    def zero_grad(self) -> None:
        """Forget the gradients of all parameters."""
        for parameter in self.parameters():
            parameter.grad = None

    # Modes

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch normalisation to training, or with False to evaluation."""
        for _, module in self.named_modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch to evaluation."""
        return self.train(False)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within `with model.evaluating():`, the model is in evaluation mode under `no_grad`."""
        modes = [(module, module.training) for _, module in self.named_modules()]
        self.eval()
        try:
            with no_grad():
                yield
        finally:
            for module, mode in modes:
                module.training = mode

    # Moving, saving and loading

    @property
    def device(self) -> str:
        """Where the weights are."""
        return next((tensor.device for _, tensor in self._find(Parameter | Buffer)), "cpu")

    def to(self, device: str | None = None, dtype: Any = None) -> Self:
        """Move the weights to "cpu" or "cuda", or make them float32 or float64, in place."""
        if not isinstance(device, str | None):
            raise TypeError(f"{device!r} is not a device: for a precision, write .to(dtype=...)")
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"weights are float32 or float64, not {np.dtype(dtype)}")
        device = resolve_device(self.device if device is None else device)
        for _, tensor in self._find(Parameter | Buffer):
            learns, grad = tensor.requires_grad, tensor.grad
            values = to_device(tensor.array, device).astype(
                tensor.dtype if dtype is None else dtype
            )
            Tensor.__init__(tensor, values, learns)  # the same object, which optimisers may hold
            tensor.grad = grad
        return self

    def state_dict(self) -> dict[str, Array]:
        """Copies of all parameters and buffers, as NumPy arrays, by path."""
        return {path: tensor.numpy() for path, tensor in self._find(Parameter | Buffer)}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Take the values of a `state_dict`. If any name or shape differs, nothing changes."""
        own = dict(self._find(Parameter | Buffer))
        faults = [f"{path} {own[path].shape} is missing" for path in own if path not in state]
        for path, values in state.items():
            if path not in own:
                faults.append(f"{path} {np.shape(values)} has no place in the model")
            elif np.shape(values) != own[path].shape:
                faults.append(f"{path} is {np.shape(values)} but must be {own[path].shape}")
        if faults:
            raise ValueError(f"these weights are for another architecture: {'; '.join(faults)}")
        for path, values in {path: Tensor(state[path]) for path in own}.items():
            own[path].data = values

    def __repr__(self) -> str:
        parts, is_nested = [], False
        for name, value in self.members().items():
            if isinstance(value, Module):
                parts.append(f"{name}: {value!r}")
                is_nested = True
            elif isinstance(value, Parameter):
                parts.append(f"{name}={value.shape}")
            elif isinstance(value, int | float | str | tuple) and name != "training":
                parts.append(f"{name}={value!r}")
        inside = indent("\n".join(["", *parts, ""]), "  ") if is_nested else ", ".join(parts)
        return f"{type(self).__name__}({inside})"


class LayerCall(NamedTuple):
    """One layer's part in a forward pass."""

    name: str
    module: Module
    output: Tensor


def trace(model: Module, *inputs: Any) -> list[LayerCall]:
    """Run the model, and list each layer's output in the order that they were made.

    A module that only hands on the output of the last layer within it is not listed again.
    """
    log: list[tuple[Module, Tensor]] = []
    before = call_log.set(log)
    try:
        model(*inputs)
    finally:
        call_log.reset(before)
    names = {id(module): name for name, module in model.named_modules()}
    calls: list[LayerCall] = []
    for module, output in log:
        if not calls or output is not calls[-1].output:
            calls.append(LayerCall(names.get(id(module), "?"), module, output))
    return calls
