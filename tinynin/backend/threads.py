"""`parallel_map`, which holds all of tinynin's threading.

NumPy releases the interpreter lock while it works, so plain threads put every core on copies and
elementwise passes as well as on matrix products. BLAS has threads of its own, which would fight
ours for the cores: it is held to one while ours run, and then put back as it was.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

# True within one of several jobs: the cores are taken, so splitting further would gain nothing.
sharing_cores = ContextVar("sharing_cores", default=False)
_chosen_threads: int | None = None


def parallel_map(function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """`[function(job) for job in jobs]`, on several threads, of which the caller is one."""
    with _one_blas_thread:
        if len(jobs) <= 1:
            return [function(job) for job in jobs]

        results: dict[int, Result] = {}
        waiting = deque((place, function, job) for place, job in enumerate(jobs))
        threads = get_num_threads()
        # Each thread gets a copy of the caller's context, which holds `no_grad` and `np.errstate`.
        workers = [
            _pool(threads - 1).submit(copy_context().run, _work, waiting, results)
            for _ in range(min(threads, len(jobs)) - 1)
        ]
        try:
            copy_context().run(_work, waiting, results)
        finally:
            for worker in workers:
                if not worker.cancel():  # never wait for a worker that is busy elsewhere
                    worker.result()
        # Popped, since a cancelled worker lingers in the pool's queue and must hold no arrays.
        return [results.pop(place) for place in range(len(jobs))]


def _work(waiting: deque[Any], results: dict[int, Any]) -> None:
    """Take jobs until there are none left."""
    sharing_cores.set(True)
    while True:
        try:
            place, function, job = waiting.popleft()
        except IndexError:
            return
        try:
            results[place] = function(job)
        except BaseException:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too
            raise


def get_num_threads() -> int:
    """How many threads an op may use. Results do not depend on it.

    By default it is as many as BLAS would use, which follows `OMP_NUM_THREADS` and the process's
    CPU affinity, but no more than a container's CPU limit.
    """
    return _chosen_threads or min(_one_blas_thread.usual_threads(), _cpu_limit())


def set_num_threads(count: int | None) -> None:
    """Use `count` threads from now on; `None` brings back the default."""
    global _chosen_threads
    if count is not None and (not isinstance(count, Integral) or count < 1):
        raise ValueError(f"the number of threads must be a whole number from 1 up, not {count!r}")
    _chosen_threads = count and int(count)


class _OneBlasThread:
    """Holds BLAS to one thread from the first caller's entry to the last caller's exit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.found: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            self.callers += 1
            if self.callers == 1:
                self.found = [blas.num_threads for blas in _blas_libraries()]
                for blas in _blas_libraries():
                    _set_threads(blas, 1)

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                for blas, threads in zip(_blas_libraries(), self.found):
                    _set_threads(blas, threads)

    def usual_threads(self) -> int:
        with self:
            return max(self.found or [_cpu_limit()])  # Apple's BLAS does not say


_one_blas_thread = _OneBlasThread()


def _set_threads(blas: Any, count: int) -> None:
    blas.set_num_threads(count)
    # Newer threadpoolctl now ignores every other thread until this one lets go of OpenBLAS.
    if hasattr(blas, "clear_controlling_thread"):
        blas.clear_controlling_thread()


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="tinynin")


@cache
def _cpu_limit(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The cores' worth of time that a Linux container may use, which BLAS overlooks."""
    try:
        quota, period = quota_file.read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no container, or its quota is "max"
        return os.cpu_count() or 1
