"""Plain array operations, done the quick way. Each docstring says what it is equal to."""

import math
import threading
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from tinynin.backend.devices import Array, array_module, device_of
from tinynin.backend.threads import parallel_map, sharing_cores

CHUNK = 2**18  # elements: a megabyte of float32, which stays in a core's own cache
BIG_PRODUCT = 2**23  # multiply-adds: a smaller product is over before a second thread wakes


def split_batch(x: Array, share: float | None = None) -> list[slice]:
    """Cut the first axis of `x` into chunks of about `share` rows, or of `CHUNK` elements.

    The cuts depend on shapes alone, so sums round the same way on any number of threads.
    A GPU does best with everything at once, and gets one chunk.
    """
    rows = len(x)
    count = math.ceil(x.size / CHUNK if share is None else rows / share)
    if count <= 1 or device_of(x) == "cuda":
        return [slice(0, rows)]
    count = min(count + count % 2, rows)  # an even count keeps a pair of cores level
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
    if arrays[0].size <= CHUNK:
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
    """`a @ b`. A big product of two matrices is shared among our threads."""
    if a.ndim != 2 or b.ndim != 2 or a.size * b.shape[1] < BIG_PRODUCT or device_of(a) == "cuda":
        return parallel_map(lambda _: a @ b, [None])[0]
    if sharing_cores.get():
        return a @ b
    out = np.empty((len(a), b.shape[1]), np.result_type(a, b))
    share = min(max(out.shape) / 2, 768)  # thinner slabs would spend their time on the other matrix
    if len(a) >= b.shape[1]:
        slabs = [(a[rows], b, out[rows]) for rows in split_batch(out, share)]
    else:
        slabs = [(a, b[:, columns], out[:, columns]) for columns in split_batch(out.T, share)]
    parallel_map(lambda slab: np.matmul(*slab), slabs)
    return out


def channel_sums(x: Array) -> Array:
    """`x.sum` over every axis but the last. As `ones @ x` it is several times quicker."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return matmul(array_module(x).ones(len(rows), x.dtype), rows)


def per_channel(values: Array, x: Array) -> Array:
    """`values` (C,), repeated along a row of the images `x`, so that NumPy's loops run longer."""
    return values[None].repeat(x.shape[2], axis=0) if x.ndim == 4 else values


class Gate:
    """`Gate(is_open)(values)` is `values * is_open`. Meanwhile the mask is kept as single bits."""

    def __init__(self, is_open: Array) -> None:
        self.shape = is_open.shape
        self.bits = array_module(is_open).packbits(is_open.ravel())

    def __call__(self, values: Array) -> Array:
        is_open = array_module(values).unpackbits(self.bits)[: values.size]
        return values * is_open.reshape(self.shape)
