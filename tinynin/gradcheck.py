"""Check a backward pass against the definition of the derivative."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinynin.autograd import backpropagate, is_grad_enabled, no_grad
from tinynin.backend import Array, is_array, random_state, set_random_state, to_device, to_numpy
from tinynin.tensor import Tensor

STEPS = (1e-6, 1e-7, 1e-8)  # the smaller ones are for getting clear of a kink
NUDGES = (1e-3, 1e-2, 3e-2)  # how far to move the inputs, if they sit right on one


class GradcheckError(AssertionError):
    """A backward pass disagrees with finite differences."""


def gradcheck(
    function: Callable[..., Tensor],
    *inputs: Any,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    probes: int = 64,
) -> bool:
    """Return True if the gradients of a function or module are right, or raise `GradcheckError`.

    Every tensor or array of floats among `inputs` is checked, and every parameter of a module,
    in float64 and on copies. Other inputs, such as labels, are passed as they are. Dropout gets
    the same mask in every call.

    An input of up to `probes` elements is checked element by element. A larger one is checked in
    that many groups, and a group that fails is split until the element at fault is found.
    `atol` excuses rounding noise only, so a wrong gradient fails however small its scale.
    """
    if not is_grad_enabled():
        raise RuntimeError("gradcheck needs a graph: call it outside no_grad() and evaluating()")
    variables: dict[str, Tensor] = {}
    arguments = list(inputs)
    for place, value in enumerate(inputs):
        value = value.array if isinstance(value, Tensor) else value
        if is_array(value) and value.dtype.kind == "f":
            arguments[place] = Tensor(value.astype(np.float64), requires_grad=True)
            variables[f"input {place}"] = arguments[place]
    if hasattr(function, "named_parameters"):
        module: Any = copy.deepcopy(function)
        function = module.to(dtype=np.float64)
        parameters = module.named_parameters()
        variables |= {f"parameter {name}": p for name, p in parameters if p.requires_grad}
    if not variables:
        raise ValueError("there is nothing to check: pass a tensor or an array of floats")

    state, rng = random_state(), np.random.default_rng(0)

    def run() -> Tensor:
        set_random_state(state)
        return function(*arguments)

    try:
        for nudge in (*NUDGES, None):
            checker = Checker(run, rng, rtol, atol, max(probes, 2))
            fault = checker.first_fault(variables)
            if fault is None:
                return True
            name, probe = fault
            if not probe.is_kink or nudge is None:
                break
            # At a kink there is no derivative to compare with, so try a point close by.
            for x in variables.values():
                x.data = x.numpy() + nudge * rng.standard_normal(x.shape)
    finally:
        set_random_state(state)
    element = tuple(int(i) for i in np.unravel_index(probe.elements[0], variables[name].shape))
    raise GradcheckError(
        f"wrong gradient for {name}, worst at element {element}: backward gave "
        f"{probe.analytic:.8g}, but finite differences give {probe.numeric:.8g}"
    )


class Probe(NamedTuple):
    """The slope of the loss as some elements move together, found both ways."""

    elements: Array
    analytic: float
    numeric: float
    agrees: bool
    is_kink: bool

    @property
    def error(self) -> float:
        return np.nan_to_num(abs(self.analytic - self.numeric), nan=np.inf)


class Checker:
    """Compares slopes of the loss Σ upstream · output, at the present values of the inputs."""

    def __init__(
        self, run: Callable[[], Tensor], rng: Any, rtol: float, atol: float, probes: int
    ) -> None:
        self.run, self.rng, self.rtol, self.atol, self.probes = run, rng, rtol, atol, probes
        output = run()
        if not isinstance(output, Tensor):
            raise TypeError(f"the function must return a Tensor, not {type(output).__name__}")
        self.output = output.numpy()
        if not np.isfinite(self.output).all():
            raise ValueError("the output holds NaN or infinity: check where the function is finite")
        if not np.allclose(run().numpy(), self.output, rtol=1e-12, atol=0):
            raise ValueError(
                "two calls gave different outputs: draw random numbers outside the function, or "
                "with F.dropout or backend.next_generator, which the check can rewind"
            )
        # With all ones upstream, errors could cancel: any softmax would seem to have slope 0.
        self.upstream = rng.standard_normal(output.shape)
        start = to_device(self.upstream, output.device)
        self.grads = backpropagate(output.node, start) if output.node else {}

    def first_fault(self, variables: dict[str, Tensor]) -> tuple[str, Probe] | None:
        """The first variable with a wrong gradient, and its worst element."""
        for name, x in variables.items():
            if x.size and (fault := self.search(x, np.arange(x.size))):
                return name, fault
        return None

    def search(self, x: Tensor, elements: Array) -> Probe | None:
        """The worst of these elements of x, if any is wrong."""
        groups = np.array_split(elements, min(self.probes, len(elements)))
        failed = [probe for group in groups if not (probe := self.probe(x, group)).agrees]
        for probe in sorted(failed, key=lambda probe: probe.error, reverse=True):
            if fault := probe if len(probe.elements) == 1 else self.search(x, probe.elements):
                return fault
        return None

    def probe(self, x: Tensor, elements: Array) -> Probe:
        """Move these elements a little each way, by random amounts so that errors cannot cancel."""
        direction = np.zeros(x.size)
        direction[elements] = self.rng.uniform(0.5, 1, len(elements))
        direction /= np.linalg.norm(direction)
        grad = to_numpy(self.grads[x.node]).ravel() if x.node in self.grads else np.zeros(x.size)
        analytic = float((grad[elements] * direction[elements]).sum())

        size = max(1, np.abs(x.numpy().ravel()[elements]).min())  # 1e12 + 1e-6 would round away
        for step in size * np.array(STEPS):
            ahead, behind = self.slope(x, direction, step), self.slope(x, direction, -step)
            numeric = (ahead + behind) / 2  # the central difference
            error = abs(analytic - numeric)
            rounding = 4e-15 * np.sqrt(((self.output * self.upstream) ** 2).sum()) / step
            tolerance = self.rtol * abs(numeric) + rounding
            agrees = bool(error <= tolerance + self.atol < np.inf)
            if agrees and error > tolerance and numeric:
                # Tiny, but is it noise? Then a longer step will not give the same slope again.
                again = sum(self.slope(x, direction, h * step) for h in (37, -37)) / 2
                agrees = abs(again - numeric) > 0.01 * error
            is_kink = bool(abs(ahead - behind) > tolerance + 1e-4 * error)
            if agrees or not is_kink:
                break
        return Probe(elements, analytic, numeric, agrees, is_kink)

    def slope(self, x: Tensor, direction: Array, step: float) -> float:
        """The change in the loss for each unit that x moves, over one step."""
        home = x.numpy()
        x.data = home + step * direction.reshape(x.shape)
        with no_grad():
            moved = self.run().numpy()
        x.data = home
        return float(((moved - self.output) * self.upstream).sum() / step)
