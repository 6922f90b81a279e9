"""`Sequential`: layers, one after another."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from tinynin.nn.layers import AvgPool2d, Conv2d, MaxPool2d, ReLU
from tinynin.nn.module import Module, call_log
from tinynin.tensor import Tensor, as_tensor


class Sequential(Module):
    """Feeds each layer's output to the next. It can be indexed and sliced like a list."""

    def __init__(self, *layers: Module) -> None:
        for layer in layers:
            if not isinstance(layer, Module):
                raise TypeError(
                    f"Sequential takes modules, as in Sequential(ReLU(), *more), not {layer!r:.60}"
                )
        self.layers = list(layers)

    def forward(self, x: Any) -> Tensor:
        waiting: deque[Any] = deque(self.layers)
        while waiting:
            layer = waiting.popleft()
            if type(layer) is Conv2d and call_log.get() is None:
                # A convolution takes along the ReLU and pooling that follow it. The result is the
                # same, but the large maps between them never leave the cache.
                steps = []
                while waiting and type(waiting[0]) in (ReLU, MaxPool2d, AvgPool2d):
                    steps.append(waiting.popleft().step)
                x = layer(x, then=steps)
            else:
                x = layer(x)
        return as_tensor(x)

    def members(self) -> dict[str, Any]:
        others = {name: value for name, value in vars(self).items() if name != "layers"}
        return {str(place): layer for place, layer in enumerate(self.layers)} | others

    def __getitem__(self, key: int | slice) -> Any:
        return Sequential(*self.layers[key]) if isinstance(key, slice) else self.layers[key]

    def __iter__(self) -> Iterator[Module]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)
