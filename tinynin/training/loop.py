"""The training loop: from a batch of images to a weight update, over and over."""

import math
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from tinynin import functional as F
from tinynin.backend import Array, random_state, set_random_state, to_device, to_numpy
from tinynin.data import Dataset
from tinynin.training import diagnosis
from tinynin.training.folder import CHECKPOINT
from tinynin.training.metrics import Row
from tinynin.training.prediction import preprocess, run_in_batches
from tinynin.training.run import Run

SHUFFLING, AUGMENTING = 1, 2  # two independent random streams from one seed


class Loop:
    """Trains `run` on `dataset`, which is copied to the model's device once and stays there."""

    def __init__(self, run: Run, dataset: Dataset) -> None:
        self.run, self.model, self.progress = run, run.model, run.progress
        self.recipe, self.seed = run.model.description.recipe, run.model.description.seed
        self.train, self.test = (s.to(self.model.device) for s in (dataset.train, dataset.test))
        self.steps_per_epoch = math.ceil(len(self.train) / self.recipe.batch_size)
        self.total_steps = self.recipe.epochs * self.steps_per_epoch
        self.schedule = self.recipe.build_schedule(self.steps_per_epoch)
        self.recent_losses: deque[float] = deque(maxlen=diagnosis.PATIENCE)
        self.advice_given: set[str] = set()

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """Float images and their labels, without end.

        A batch depends on the seed and the step alone, so a resumed run sees the very same ones.
        `count` moves the step on between one batch and the next.
        """
        size = self.recipe.batch_size
        while True:
            epoch, done = divmod(self.progress.step, self.steps_per_epoch)
            shuffler = np.random.default_rng([SHUFFLING, self.seed, epoch])
            order = to_device(shuffler.permutation(len(self.train)), self.model.device)
            for start in range(done * size, len(order), size):
                batch = self.train[order[start : start + size]]
                x = self.model.preprocessing(batch.images)  # uint8 -> float32
                rng = np.random.default_rng([AUGMENTING, self.seed, self.progress.step])
                yield self.recipe.augmentation(x, rng), batch.labels

    def learn(self, x: Array, labels: Array) -> float:
        """One step of gradient descent. Returns the batch's loss."""
        optimizer, before_dropout = self.run.optimizer, random_state()

        logits = self.model(x)
        loss = F.cross_entropy(logits, labels, label_smoothing=self.recipe.label_smoothing)
        optimizer.zero_grad()
        loss.backward()

        value = loss.item()
        if not math.isfinite(value):  # look now: after the update, NaN would be in every layer
            set_random_state(before_dropout)
            self.diverged(diagnosis.first_fault(self.model, x) or "the loss")

        optimizer.scale_lr(self.schedule(self.progress.step))
        optimizer.step()
        return value

    def run_until(self, last_step: int) -> Generator[tuple[float, Row | None], None, None]:
        """Train, yielding after each step its loss and, if it was scored, a row of metrics."""
        progress, batches = self.progress, self.batches()
        started = time.perf_counter() - progress.seconds
        with _deferred_ctrl_c() as interrupted:
            while progress.step < last_step:
                x, labels = next(batches)
                loss = self.learn(x, labels)
                self.count(loss, len(x))

                epoch_ended = progress.step % self.steps_per_epoch == 0
                error = self.score() if epoch_ended or progress.step == last_step else None
                progress.seconds = time.perf_counter() - started
                row = None if error is None else self.record(error)

                every, stopping = progress.checkpoint_every, interrupted.is_set()
                if row or stopping or (every and progress.step % every == 0):
                    self.save()
                if row:
                    self.run.write_metrics()
                yield loss, row
                if stopping and progress.step < last_step:
                    raise KeyboardInterrupt(self.how_to_go_on())

    def count(self, loss: float, images: int) -> None:
        """Add one step to the run's progress."""
        progress = self.progress
        if progress.step % self.steps_per_epoch == 0:
            progress.epoch_loss, progress.epoch_images = 0.0, 0
        progress.step += 1
        progress.epoch_loss += loss * images
        progress.epoch_images += images
        self.recent_losses.append(loss)
        self.advise(diagnosis.stuck_loss(self.recent_losses, len(self.model.class_names)))

    def score(self) -> float:
        """The fraction of the test (or validation) images that the model gets wrong."""
        logits = run_in_batches(self.model, self.test.images, self.model, self.recipe.batch_size)
        self.advise(diagnosis.dead_class_maps(logits, self.model.class_names))
        return float(np.mean(logits.argmax(axis=1) != to_numpy(self.test.labels)))

    def record(self, error: float) -> Row:
        """Add a row of metrics. It replaces one from an earlier stop within the same epoch."""
        progress = self.progress
        row = {
            "epoch": math.ceil(progress.step / self.steps_per_epoch),
            "step": progress.step,
            "train_loss": progress.epoch_loss / progress.epoch_images,
            "validation_error" if self.recipe.validation else "test_error": error,
            "seconds": round(progress.seconds, 2),
        }
        progress.metrics = [*(old for old in progress.metrics if old["epoch"] < row["epoch"]), row]
        return row

    def save(self) -> None:
        """Write a checkpoint, unless that would put a broken model in place of a good one."""
        with self.model.evaluating():
            x = preprocess(self.model, self.train.images[:2])
            if fault := diagnosis.first_fault(self.model, x):
                self.diverged(fault)
        self.run.save()

    def diverged(self, fault: str) -> NoReturn:
        raise diagnosis.DivergenceError(
            f"training diverged after {self.progress.step:,} steps: NaN or infinity first appears "
            f"in {fault}. The last good checkpoint is kept in {self.run.folder / CHECKPOINT}. "
            f"Start a new run with a learning rate well below {self.recipe.lr:g}, such as "
            f"--lr {self.recipe.lr / 10:g}"
        )

    def advise(self, advice: str | None) -> None:
        """Warn, but only once a run with the same words."""
        if advice and advice not in self.advice_given:
            self.advice_given.add(advice)
            message = f"at step {self.progress.step:,}, {advice}"
            warnings.warn(message, diagnosis.TrainingWarning, stacklevel=2)

    def how_to_go_on(self) -> str:
        return (
            f"Stopped and saved at step {self.progress.step:,} of {self.total_steps:,}. To go on, "
            f'repeat the command with: --out "{self.run.folder}" --resume'
        )


@contextmanager
def _deferred_ctrl_c() -> Iterator[threading.Event]:
    """Note the first Ctrl-C instead of raising it, so that no update is left half done."""
    pressed, first_press = threading.Event(), math.inf

    def note(*_: object) -> None:
        nonlocal first_press
        # A launcher may pass on a signal that we got anyway, so an instant repeat is no new press.
        if time.monotonic() > first_press + 1:
            raise KeyboardInterrupt("Stopped at once. --resume goes on from the last checkpoint")
        first_press = min(first_press, time.monotonic())
        pressed.set()

    if threading.current_thread() is not threading.main_thread():
        yield pressed  # signals reach the main thread only
        return
    previous = signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, previous)
