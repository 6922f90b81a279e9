"""Random numbers whose whole state is two integers: the seed, and how many draws were made.

Draw number n gets a generator of its own, seeded with (seed, n). So a checkpoint can store the
state and a gradient check can rewind it, on either device.
"""

import math
import operator
import os
import threading

import numpy as np

from tinynin.backend.devices import Array, array_module
from tinynin.backend.primitives import split_batch
from tinynin.backend.threads import parallel_map

_state = (int.from_bytes(os.urandom(4)), 0)
_lock = threading.Lock()


def manual_seed(seed: int) -> None:
    """Make initial weights and dropout masks repeatable."""
    if operator.index(seed) < 0:
        raise ValueError(f"a seed is a whole number from 0 up, not {seed}")
    set_random_state((seed, 0))


def random_state() -> tuple[int, int]:
    """The seed and the number of draws so far."""
    return _state


def set_random_state(state: tuple[int, int]) -> None:
    """Go back to a state that `random_state` gave."""
    global _state
    seed, draws = state
    _state = (int(seed), int(draws))


def next_generator() -> np.random.Generator:
    """The generator for one draw."""
    return np.random.default_rng(_next_draw())


def random_mask(like: Array, probability: float) -> Array:
    """Booleans with the shape and device of `like`, each true with the given probability."""
    seed, draw = _next_draw()
    xp = array_module(like)
    if xp is not np:
        generator = xp.random.default_rng(int(np.random.default_rng((seed, draw)).integers(2**63)))
        return generator.random(like.shape, dtype=xp.float32) < probability

    # Making floats is slow. Sixteen raw bits an element give the probability to within 1e-5.
    mask = np.empty(like.size, bool)

    def fill(chunk: slice) -> None:
        count = chunk.stop - chunk.start
        bits = np.random.SFC64((seed, draw, chunk.start)).random_raw(math.ceil(count / 4))
        mask[chunk] = bits.view(np.uint16)[:count] < round(probability * 2**16)

    parallel_map(fill, split_batch(mask))
    return mask.reshape(like.shape)


def _next_draw() -> tuple[int, int]:
    with _lock:
        seed, draws = _state
        set_random_state((seed, draws + 1))
    return seed, draws
