"""Time tinynin and PyTorch in turns, on the same networks with the same weights.

    python examples/benchmark.py                       every case
    python examples/benchmark.py cnnic2:100 nin:16:infer --compile

A case is MODEL:BATCH for a training step (forward, backward, Adam) or MODEL:BATCH:infer.
PyTorch runs in both of its layouts, and the quicker one counts; "CL" marks channels-last.
Memory is the peak beyond what the imports take. Without PyTorch, tinynin is timed alone.
"""

import argparse
import importlib.util
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

import tinynin as tn
from tinynin import backend, checks, nn, optim
from tinynin import functional as F

Work = Callable[[], object]


def lenet() -> nn.Module:
    return nn.Sequential(
        *[nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)],
        *[nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()],
        *[nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)],
    )


def mlp() -> nn.Module:
    hidden = [nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(256, 10))


def vgg() -> nn.Module:
    """3×3 convolutions with batch norm and max pooling."""
    layers: list[nn.Module] = []
    for before, width in [(3, 32), (32, 64), (64, 128)]:
        for c_in in (before, width):
            layers += [nn.Conv2d(c_in, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 10))


def odd() -> nn.Module:
    """Nothing square, and nothing a power of two."""
    return nn.Sequential(
        *[nn.Conv2d(3, 21, (3, 5), padding=(1, 2)), nn.ReLU(), nn.MaxPool2d(3, 2)],
        *[nn.Conv2d(21, 37, (5, 3), stride=(1, 2)), nn.ReLU(), nn.AvgPool2d((2, 3), 1)],
        *[nn.Conv2d(37, 50, 3), nn.ReLU(), nn.GlobalAvgPool(), nn.Linear(50, 10)],
    )


MODELS = {
    "cnnic2": (tn.models.cnnic2, (28, 28, 1)),
    "cnnic3": (tn.models.cnnic3, (28, 28, 1)),
    "nin": (tn.models.nin, (32, 32, 3)),
    "lenet": (lenet, (28, 28, 1)),
    "mlp": (mlp, (28, 28, 1)),
    "vgg": (vgg, (32, 32, 3)),
    "odd": (odd, (37, 53, 3)),
}
FULL = ["cnnic2:100", "cnnic3:100", "nin:128"]
SMALL = [f"{model}:{batch}" for model in ("cnnic2", "cnnic3", "nin") for batch in (1, 4, 16)]
CASES = [
    *(case + mode for cases in (FULL, SMALL) for mode in ("", ":infer") for case in cases),
    *["lenet:64", "mlp:128", "vgg:64", "odd:50"],
]


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    training: bool

    @staticmethod
    def parse(text: str) -> "Case":
        model, _, batch = text.removesuffix(":infer").partition(":")
        if model not in MODELS or not batch.isdecimal() or int(batch) < 1:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not MODEL:BATCH or MODEL:BATCH:infer, with one of {', '.join(MODELS)}"
            )
        return Case(model, int(batch), not text.endswith(":infer"))

    def __str__(self) -> str:
        return f"{self.model}:{self.batch}{'' if self.training else ':infer'}"

    def materials(self) -> tuple[nn.Module, np.ndarray, np.ndarray]:
        """The same model, images and labels on every call."""
        tn.manual_seed(0)
        build, shape = MODELS[self.model]
        rng = np.random.default_rng(0)
        images = rng.standard_normal((self.batch, *shape), np.float32)
        return build().eval(), images, rng.integers(10, size=self.batch)


# Each contestant returns its work, and the loss of the untrained model without dropout.
# The rate is tiny, so that the weights stay typical however many steps are timed.
RATE = 1e-6


def tinynin_work(case: Case, device: str) -> tuple[Work, float]:
    model, images, labels = case.materials()
    x, y = tn.Tensor(images).to(device), backend.to_device(labels, device)
    optimizer = optim.Adam(model.to(device).parameters(), lr=RATE)

    def train() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    infer = tn.no_grad()(lambda: model(x))
    loss = F.cross_entropy(infer(), y).item()
    model.train(case.training)
    return train if case.training else infer, loss


def torch_work(case: Case, device: str, channels_last: bool, compiled: bool) -> tuple[Work, float]:
    import torch
    from torch_twin import as_input, twin

    original, images, labels = case.materials()
    model = twin(original, images, channels_last).to(device)
    x, y = as_input(images, channels_last).to(device), torch.from_numpy(labels).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE, fused=True)
    with torch.no_grad():
        loss = torch.nn.functional.cross_entropy(model(x), y).item()
    model.train(case.training)
    if compiled:
        torch.compiler.reset()  # or a new batch size would be compiled as a dynamic one
        model.compile(mode="reduce-overhead" if device == "cuda" else None)

    def train() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return train if case.training else torch.inference_mode()(lambda: model(x)), loss


def seconds(work: Work, device: str, repeats: int = 1) -> float:
    backend.synchronize(device)
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    backend.synchronize(device)
    return (time.perf_counter() - start) / repeats


def take_turns(works: dict[str, Work], device: str, rounds: int) -> dict[str, list[float]]:
    """Seconds a call, in each round. Taking turns spreads the machine's moods over everyone."""
    for work in works.values():
        seconds(work, device, repeats=2)  # compile, allocate, fill the caches
    repeats = {name: math.ceil(0.08 / seconds(work, device)) for name, work in works.items()}
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            time.sleep(0.02)  # the last contestant's threads spin for a moment before they rest
            for _ in range(repeats[name] // 4):  # short work must win the caches back first
                work()
            times[name].append(seconds(work, device, repeats[name]))
    return times


def peak_megabytes(case: Case, device: str, channels_last: bool | None = None) -> str:
    """The memory that three calls take in a fresh process: ours, or PyTorch's in that layout."""
    if os.name != "posix":
        return "not measured"
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
        return f"{fresh.submit(peak_bytes, case, device, channels_last).result() / 1e6:.0f}"


def peak_bytes(case: Case, device: str, channels_last: bool | None) -> int:
    import resource

    def peak() -> int:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    if channels_last is None:
        imports = peak()
        seconds(tinynin_work(case, device)[0], device, repeats=3)
        if device == "cuda":
            return sys.modules["cupy"].get_default_memory_pool().total_bytes()
    else:
        import torch
        import torch._dynamo  # which its optimisers would load later

        imports = peak()
        seconds(torch_work(case, device, channels_last, compiled=False)[0], device, repeats=3)
        if device == "cuda":
            return torch.cuda.max_memory_reserved()
    return peak() - imports


def multiply_adds(case: Case) -> int:
    """What the layers cost by their definitions. Training costs up to three forward passes."""
    model, images, _ = case.materials()
    with model.evaluating():
        costs = [c.module.multiply_adds(c.output.shape) for c in nn.trace(model, images[:1])]
    first = next(filter(None, costs))  # the images need no gradient
    return case.batch * (3 * sum(costs) - first if case.training else sum(costs))


def matmul_rate(device: str) -> float:
    """Multiply-adds a second in a large float32 matrix product."""
    size = 2048 if device == "cpu" else 8192
    a = backend.to_device(np.ones((size, size), np.float32), device)
    return size**3 / min(seconds(lambda: backend.matmul(a, a), device) for _ in range(5))


def summary(times: list[float]) -> str:
    """The median in milliseconds, ± half the distance between the quartiles."""
    low, median, high = np.percentile(times, [25, 50, 75])
    return f"{1000 * median:.{1 if median > 0.01 else 2}f} ±{(high - low) / 2 / median:.0%}"


def measure(case: Case, options: argparse.Namespace, rate: float) -> dict[str, str]:
    """One row of the table."""
    device = options.device
    ours, loss = tinynin_work(case, device)
    rivals = {}
    if options.torch:
        for compiled in [False, True] if options.compile else [False]:
            for channels_last in (False, True):
                work, their_loss = torch_work(case, device, channels_last, compiled)
                if not math.isclose(loss, their_loss, rel_tol=1e-5 if device == "cpu" else 1e-3):
                    raise SystemExit(f"{case}: the losses differ: {loss} and {their_loss}")
                rivals[channels_last, compiled] = work
    times = take_turns({"ours": ours} | rivals, device, options.rounds)
    medians = {name: statistics.median(each) for name, each in times.items()}

    row = {"Case": str(case), "tinynin, ms": summary(times["ours"])}
    row["Of matmul rate"] = f"{multiply_adds(case) / medians['ours'] / rate:.0%}"
    row["tinynin, MB"] = peak_megabytes(case, device)
    for compiled in sorted({compiled for _, compiled in rivals}):
        best = min([(False, compiled), (True, compiled)], key=medians.__getitem__)
        name = "Compiled" if compiled else "Eager"
        row[f"{name}, ms"] = summary(times[best]) + (" CL" if best[0] else "")
        if not compiled:
            row["Eager, MB"] = peak_megabytes(case, device, channels_last=best[0])
        row[f"{name} ÷ ours"] = f"{medians[best] / medians['ours']:.2f}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", type=Case.parse, default=list(map(Case.parse, CASES)))
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--rounds", type=int, default=7, help="turns that each contestant gets")
    parser.add_argument("--compile", action="store_true", help="time torch.compile too")
    options = parser.parse_args()
    try:
        options.device = backend.resolve_device(options.device)
        checks.whole("--rounds", options.rounds)
    except (tn.DeviceError, ValueError) as error:
        parser.error(str(error))
    options.torch = importlib.util.find_spec("torch") is not None

    rate = matmul_rate(options.device)
    print(f"{backend.device_name(options.device)}, {tn.get_num_threads()} threads, ", end="")
    print(f"matrix products at {2 * rate / 1e9:.0f} GFLOP/s\n")
    for number, case in enumerate(options.cases):
        row = measure(case, options, rate)
        if number == 0:
            print("|", " | ".join(row), "|\n|" + " --- |" * len(row))
        print("|", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
