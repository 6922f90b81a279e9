"""Steps: computations that treat each image of a batch on its own.

A step is written like any op, `step(x) -> output, backward`, as if for the whole batch. Because
the images do not interact, it can run on a few at a time: on every core, and within the cache.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from tinynin.autograd import Backward, is_grad_enabled
from tinynin.backend import Array, Stack, parallel_map, split_batch

# Its backward returns the gradient of x, followed by those of any weights that the step uses.
Step: TypeAlias = Callable[[Array], tuple[Array, Backward]]


def chain(steps: Sequence[Step]) -> Step:
    """One step that does several in turn, so that a chunk goes through them all in cache."""

    def chained(x: Array) -> tuple[Array, Backward]:
        backwards = []
        for step in steps:
            x, step_backward = step(x)
            if is_grad_enabled():
                backwards.append(step_backward)

        def backward(grad: Array) -> list[Array]:
            d_weights: list[Array] = []
            while backwards:
                grad, *d_own = backwards.pop()(grad)
                d_weights = d_own + d_weights
            return [grad, *d_weights]

        return x, backward

    return chained


def in_chunks(step: Step, x: Array, chunks: list[slice] | None = None) -> tuple[Array, Backward]:
    """`step(x)`, computed on chunks of the batch."""
    batch, chunks = len(x), chunks or split_batch(x)
    out = Stack(batch)

    def forward_chunk(chunk: slice) -> Backward | None:
        out[chunk], chunk_backward = step(x[chunk])
        return chunk_backward if is_grad_enabled() else None

    pending = list(zip(chunks, parallel_map(forward_chunk, chunks)))

    def backward(grad: Array) -> list[Array]:
        d_x = Stack(batch)

        def backward_chunk(job: tuple[slice, Any]) -> list[Array]:
            chunk, chunk_backward = job
            d_x[chunk], *d_weights = chunk_backward(grad[chunk])
            return d_weights

        # Every chunk used the same weights, so their gradients add up.
        per_weight = zip(*parallel_map(backward_chunk, pending))
        d_weights = [reduce(operator.iadd, shares) for shares in per_weight]
        return [d_x.array, *d_weights]

    return out.array, backward
