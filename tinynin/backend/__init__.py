"""Everything that knows about hardware: devices, threads, random streams and array primitives."""

from tinynin.backend.devices import (
    Array,
    DeviceError,
    array_module,
    device_name,
    device_of,
    is_array,
    resolve_device,
    synchronize,
    to_device,
    to_numpy,
)
from tinynin.backend.primitives import (
    Gate,
    Stack,
    channel_sums,
    map_chunks,
    masked,
    matmul,
    per_channel,
    split_batch,
    sum_chunks,
)
from tinynin.backend.random import (
    manual_seed,
    next_generator,
    random_mask,
    random_state,
    set_random_state,
)
from tinynin.backend.threads import get_num_threads, parallel_map, set_num_threads

__all__ = [
    "Array",
    "DeviceError",
    "Gate",
    "Stack",
    "array_module",
    "channel_sums",
    "device_name",
    "device_of",
    "get_num_threads",
    "is_array",
    "manual_seed",
    "map_chunks",
    "masked",
    "matmul",
    "next_generator",
    "parallel_map",
    "per_channel",
    "random_mask",
    "random_state",
    "resolve_device",
    "set_num_threads",
    "set_random_state",
    "split_batch",
    "sum_chunks",
    "synchronize",
    "to_device",
    "to_numpy",
]
