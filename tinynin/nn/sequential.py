"""`Sequential`: layers, one after another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tinynin.nn import fusion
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
        runs: list[list[Module]] = []
        for layer in self.layers:
            # `trace` wants to see every layer's output, so then each runs alone.
            if runs and fusion.joins(runs[-1], layer) and call_log.get() is None:
                runs[-1].append(layer)
            else:
                runs.append([layer])
        for run in runs:
            x = run[0](x) if len(run) == 1 else fusion.run_together(run, x)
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
