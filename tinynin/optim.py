"""Optimisers: from gradients to new weights. The values match PyTorch's."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from tinynin import checks
from tinynin.backend import Array, array_module, parallel_map, split_batch, to_device, to_numpy
from tinynin.tensor import Tensor

Group: TypeAlias = dict[str, Any]  # "params", and the settings that apply to them


class Optimizer:
    """Keeps the parameter groups and each parameter's memory. A subclass writes `update`.

    `params` lists parameters, or groups of them with settings of their own, such as
    `[{"params": body}, {"params": head, "lr": 0.001}]`.
    """

    memories: tuple[str, ...] = ()  # the arrays that `update` keeps for each parameter

    def __init__(self, params: Iterable[Any], **defaults: Any) -> None:
        if hasattr(params, "parameters"):
            raise TypeError("an optimiser takes model.parameters(), not the model itself")
        given: list[Any] = [params] if isinstance(params, Tensor) else list(params)
        groups = given if given and isinstance(given[0], dict) else [{"params": given}]
        self.param_groups = [_checked(group, defaults) for group in groups]
        self._parameters: list[Tensor] = [p for group in self.param_groups for p in group["params"]]
        if not self._parameters:
            raise ValueError("there are no parameters to optimise: pass model.parameters()")
        if len(set(self._parameters)) < len(self._parameters):
            raise ValueError("a parameter is in two groups: it would be updated twice")
        self._steps = dict.fromkeys(self._parameters, 0)
        self._memory = {
            p: [np.zeros(p.shape, p.dtype) for _ in self.memories] for p in self._parameters
        }

    def update(self, group: Group, step: int, w: Array, grad: Array, *memory: Array) -> Array:
        """What to subtract from the weights `w` at step 1, 2, ... The memory changes in place."""
        raise NotImplementedError

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        jobs, updated = [], {}
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                self._steps[p] += 1
                # The memory follows its parameter, should the model have moved.
                memory = [
                    to_device(m, p.device).astype(p.dtype, copy=False) for m in self._memory[p]
                ]
                self._memory[p], updated[p] = memory, array_module(p.array).empty(p.shape, p.dtype)
                flat = [array.reshape(-1) for array in (updated[p], p.array, p.grad, *memory)]
                for chunk in split_batch(flat[0], row_size=8):
                    jobs.append((group, self._steps[p], *(array[chunk] for array in flat)))

        def update_chunk(job: tuple[Any, ...]) -> None:
            group, step, new, w, *rest = job
            array_module(w).subtract(w, self.update(group, step, w, *rest), out=new)

        parallel_map(update_chunk, jobs)
        for p, new in updated.items():
            p.array = new  # a new array, since a graph may still need the old weights

    def zero_grad(self) -> None:
        """Forget the gradients, which would otherwise add up from step to step."""
        for p in self._parameters:
            p.grad = None

    def scale_lr(self, factor: float) -> None:
        """Set each group's rate to `factor` times the rate that it started with."""
        for group in self.param_groups:
            group["lr"] = group["initial_lr"] * checks.between("the rate's factor", factor, 0)

    def state_dict(self) -> dict[str, Array]:
        """Copies of the rates, step counts and memories, as NumPy arrays."""
        state = {
            "lr": np.array([group["lr"] for group in self.param_groups]),
            "steps": np.array(list(self._steps.values())),
        }
        for place, p in enumerate(self._parameters):
            for name, array in zip(self.memories, self._memory[p]):
                state[f"{place}.{name}"] = to_numpy(array).copy()
        return state

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Go on from a `state_dict` of the same kind of optimiser over the same parameters."""
        own, given = ({(k, np.shape(v)) for k, v in s.items()} for s in (self.state_dict(), state))
        if own != given:
            raise ValueError(
                f"this state is for another optimiser or model: it lacks {sorted(own - given)} "
                f"and has {sorted(given - own)} instead"
            )
        for group, lr in zip(self.param_groups, state["lr"]):
            group["lr"] = float(lr)
        for place, p in enumerate(self._parameters):
            self._steps[p] = int(state["steps"][place])
            self._memory[p] = [state[f"{place}.{name}"].copy() for name in self.memories]


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum, Nesterov's look-ahead and an L2 penalty."""

    memories = ("velocity",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above 0, such as 0.9")
        super().__init__(
            params, lr=lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov
        )

    def update(self, group: Group, step: int, w: Array, grad: Array, *memory: Array) -> Array:
        (velocity,), momentum = memory, group["momentum"]
        if group["weight_decay"]:
            grad = grad + group["weight_decay"] * w
        if momentum:
            velocity *= momentum
            velocity += grad
            grad = grad + momentum * velocity if group["nesterov"] else velocity
        return group["lr"] * grad


class Adam(Optimizer):
    """Steps by the gradient's running mean over its running root mean square.

    `weight_decay` is an L2 penalty, added to the gradient.
    """

    memories = ("total", "total_square")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def update(self, group: Group, step: int, w: Array, grad: Array, *memory: Array) -> Array:
        if group["weight_decay"]:
            grad = grad + group["weight_decay"] * w
        return self.adaptive_step(group, step, grad, *memory)

    def adaptive_step(
        self, group: Group, step: int, grad: Array, total: Array, total_square: Array
    ) -> Array:
        beta1, beta2 = group["betas"]
        total *= beta1
        total += grad
        total_square *= beta2
        total_square += grad * grad
        # To make these sums into means, divide by the sum of the weights, 1 + β + β² + ...
        weight1, weight2 = ((1 - beta**step) / (1 - beta) for beta in (beta1, beta2))
        # The step is lr · mean / (√(mean square) + eps), arranged for few passes over the arrays.
        change = array_module(grad).sqrt(total_square)
        change += group["eps"] * math.sqrt(weight2)
        array_module(grad).divide(total, change, out=change)
        change *= group["lr"] * math.sqrt(weight2) / weight1
        return change


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, not through the gradient."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def update(self, group: Group, step: int, w: Array, grad: Array, *memory: Array) -> Array:
        shrinkage = group["lr"] * group["weight_decay"] * w
        return shrinkage + self.adaptive_step(group, step, grad, *memory)


def _checked(given: Group, defaults: Group) -> Group:
    """A parameter group with its defaults filled in, and each parameter listed once."""
    for name in given:
        checks.one_of("setting", name, ["params", *defaults])
    if "params" not in given:
        raise ValueError(f'a parameter group needs "params", but has only {list(given)}')
    group = defaults | given
    params = [group["params"]] if isinstance(group["params"], Tensor) else list(group["params"])
    if not all(isinstance(p, Tensor) and not (p.node and p.node.parents) for p in params):
        raise TypeError(
            "an optimiser updates leaf tensors, such as model.parameters(), not arrays or the "
            "results of ops. Scale or move the values first, and then make a Parameter of them"
        )
    for name in group.keys() & {"lr", "momentum", "weight_decay", "eps"}:
        group[name] = checks.between(name, group[name], 0)
    if "betas" in group:
        if np.shape(group["betas"]) != (2,):
            raise ValueError(f"betas is a pair, such as (0.9, 0.999), not {group['betas']!r}")
        group["betas"] = tuple(checks.between("each beta", b, 0, 1 - 1e-9) for b in group["betas"])
    return group | {"params": list(dict.fromkeys(params)), "initial_lr": group["lr"]}
