"""Plain array operations, done the quick way. Each docstring says what it is equal to."""

import math
import threading
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from tinynin.backend.devices import Array, array_module, device_of
from tinynin.backend.threads import parallel_map, sharing_cores

CHUNK = 2**20  # elements: a few arrays of this size fit in the processor's cache
BIG_ARRAY = 2**17  # elements: a pass over fewer is over before a second thread wakes
BIG_PRODUCT = 2**23  # multiply-adds: likewise

# Memory that is new to a process is slow on first touch. Linux's malloc keeps freed blocks for
# reuse up to the largest size that it has seen freed, so show it a large one.
np.empty(31 * 2**20, np.uint8)


def split_batch(x: Array, row_size: float | None = None, least: float = 1) -> list[slice]:
    """Cut the first axis of `x` into chunks that fit the cache, but have `least` rows or more.

    `row_size` is how many elements the work on one row takes, if that is not the row's own size.
    The cuts depend on shapes alone, so sums round the same way on any number of threads.
    A GPU does best with everything at once, and gets one chunk.
    """
    rows = len(x)
    size = x.size if row_size is None else rows * row_size
    # Chunks come in pairs, to keep a pair of cores level.
    count = 2 * min(math.ceil(size / CHUNK / 2), int(rows / max(least, 1) / 2))
    if size < BIG_ARRAY or count == 0 or device_of(x) == "cuda":
        return [slice(0, rows)]
    return [slice(*ends) for ends in pairwise(rows * cut // count for cut in range(count + 1))]


class Stack:
    """`concatenate(chunks)`, where threads hand in the chunks while they are still in cache."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.array: Array = None
        self.lock = threading.Lock()

    def __setitem__(self, place: slice, chunk: Array) -> None:
        if chunk is None or len(chunk) == self.rows:
            self.array = chunk
            return
        with self.lock:
            if self.array is None:  # the first chunk to arrive tells the shape
                self.array = np.empty((self.rows, *chunk.shape[1:]), chunk.dtype)
        self.array[place] = chunk


def map_chunks(function: Callable[..., Array], *arrays: Array) -> Array:
    """`function(*arrays)`, for a function that treats each row on its own."""
    if arrays[0].size < BIG_ARRAY:
        return function(*arrays)
    result = Stack(len(arrays[0]))

    def fill(chunk: slice) -> None:
        result[chunk] = function(*(array[chunk] for array in arrays))

    parallel_map(fill, split_batch(arrays[0]))
    return result.array


def sum_chunks(function: Callable[..., Array], *arrays: Array) -> Array:
    """`function(*arrays)`, for a function that adds up over the rows."""
    chunks = split_batch(arrays[0])
    return sum(parallel_map(lambda chunk: function(*(array[chunk] for array in arrays)), chunks))


def matmul(a: Array, b: Array) -> Array:
    """`a @ b`. If `a` is a matrix, a big product is shared among our threads."""
    if sharing_cores.get() or device_of(a) == "cuda":
        return a @ b
    if a.ndim != 2 or b.ndim < 2 or len(a) * b.size < BIG_PRODUCT:
        return parallel_map(lambda _: a @ b, [None])[0]  # which keeps BLAS's threads asleep

    out = np.empty((*b.shape[:-2], len(a), b.shape[-1]), np.result_type(a, b))
    row_size = CHUNK / 768  # thinner slabs would spend their time on reading the other matrix
    if len(a) >= b.shape[-1]:
        slabs = [(a[rows], b, out[..., rows, :]) for rows in split_batch(a, row_size)]
    else:
        slabs = [(a, b[..., columns], out[..., columns]) for columns in split_batch(b.T, row_size)]
    parallel_map(lambda slab: np.matmul(*slab), slabs)
    return out


def channel_sums(x: Array) -> Array:
    """`x.sum` over every axis but the last. As `ones @ x` it is several times quicker."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return matmul(array_module(x).ones(len(rows), x.dtype), rows)


def per_channel(values: Array, x: Array) -> Array:
    """`values` (C,), repeated along a row of the images `x`, so that NumPy's loops run longer."""
    return values[None].repeat(x.shape[2], axis=0) if x.ndim == 4 else values


def masked(values: Array, mask: Array) -> Array:
    """`where(mask, values, 0)`. Multiplying the bits is as exact, and several times quicker."""
    return (values.view(f"u{values.itemsize}") * mask).view(values.dtype)


class Gate:
    """`Gate(is_open)(values)` is `masked(values, is_open)`. The mask waits as single bits."""

    def __init__(self, is_open: Array) -> None:
        self.shape = is_open.shape
        self.bits = array_module(is_open).packbits(is_open.ravel())

    def __call__(self, values: Array) -> Array:
        is_open = array_module(values).unpackbits(self.bits)[: values.size]
        return masked(values, is_open.reshape(self.shape))
