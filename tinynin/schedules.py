"""Learning-rate schedules. Each is a pure function from the step to a factor on the rate.

It holds no state, so a resumed run needs only its step: `optimizer.scale_lr(schedule(step))`.
"""

import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

from tinynin import checks

Schedule: TypeAlias = Callable[[int], float]


def constant() -> Schedule:
    """Always 1."""
    return lambda step: 1.0


def step_decay(milestones: Iterable[int], gamma: float = 0.1) -> Schedule:
    """Multiply by `gamma` at each of the steps in `milestones`."""
    checks.between("gamma", gamma, 0)
    if not isinstance(milestones, Iterable):
        raise TypeError(f"milestones lists steps, as in [500, 700], not {milestones!r}")
    steps = [checks.whole("each milestone", milestone, least=0) for milestone in milestones]
    return lambda step: gamma ** sum(step >= milestone for milestone in steps)


def exponential(gamma: float, every: int = 1) -> Schedule:
    """Multiply by `gamma` once in `every` steps."""
    checks.between("gamma", gamma, 0)
    checks.whole("every", every)
    return lambda step: gamma ** (step // every)


def warmup_linear(warmup: int, total: int) -> Schedule:
    """Rise to 1 over `warmup` steps, then fall in a straight line to 0 at step `total`."""
    return _warmup_then(lambda progress: 1 - progress, warmup, total)


def warmup_cosine(warmup: int, total: int) -> Schedule:
    """Rise to 1 over `warmup` steps, then fall along half a cosine to 0 at step `total`."""
    return _warmup_then(lambda progress: (1 + math.cos(math.pi * progress)) / 2, warmup, total)


def _warmup_then(decay: Callable[[float], float], warmup: int, total: int) -> Schedule:
    checks.whole("total", total, least=checks.whole("warmup", warmup, least=0))

    def schedule(step: int) -> float:
        if step < warmup:
            return (step + 1) / warmup
        return decay((step - warmup) / (total - warmup)) if step < total else 0.0

    return schedule
