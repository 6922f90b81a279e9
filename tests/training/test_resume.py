import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from tiny_training import (
    COLOUR_DATASET,
    DATASET,
    NIN_RECIPE,
    RECIPE,
    assert_same_weights,
    save_dataset,
    untimed,
)

from tinynin import data
from tinynin.backend import to_numpy
from tinynin.training import load_model, read_metrics
from tinynin.training.checkpoint import read_checkpoint
from tinynin.training.loop import Loop


def saved_step(folder):
    return read_checkpoint(Path(folder, "checkpoint.npz")).progress.step


@pytest.mark.parametrize(
    "recipe, dataset, stops",
    [
        (RECIPE, DATASET, [2, 4]),
        (replace(RECIPE, preprocessing="zca", optimizer="adamw"), DATASET, [5, 6, 7]),
        (NIN_RECIPE, COLOUR_DATASET, [2]),
    ],
)
def test_stopping_changes_nothing(train, recipe, dataset, stops):
    unbroken, unbroken_metrics = train(recipe, dataset, "whole", seed=3)
    for stop in stops:
        _, metrics = train(recipe, dataset, "parts", seed=3, max_steps=stop, resume=stop > stops[0])
        assert metrics[-1]["step"] == saved_step("parts") == stop
    model, metrics = train(recipe, dataset, "parts", seed=3, resume=True)
    assert_same_weights(model, unbroken)
    assert untimed(read_metrics("parts")) == untimed(metrics) == untimed(unbroken_metrics)
    assert [row["seconds"] for row in metrics] == sorted(row["seconds"] for row in metrics)


def test_a_checkpoint_moves_between_devices(train, device):
    train(out="run", max_steps=2)
    train(out="run", max_steps=4, resume=True, device=device)
    moved, _ = train(out="run", max_steps=5, resume=True)
    for name, weights in train(max_steps=5)[0].state_dict().items():
        assert to_numpy(moved.state_dict()[name]) == pytest.approx(weights, abs=1e-3)


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_a_real_signal_then_resume(train, tmp_path, how):
    if how == "ctrl-c" and sys.platform == "win32":
        pytest.skip("Windows cannot send Ctrl-C to a single process")
    # The run is far too long to end by itself, so the signal always finds it under way.
    recipe = replace(RECIPE, epochs=10**6, warmup=0, data_path=save_dataset(tmp_path / "data.npz"))
    train(recipe, out="run", max_steps=1, checkpoint_every=1 if how == "kill" else None)
    command = "-m", "tinynin", "train", "tiny", "--out", "run", "--resume", "--device", "cpu"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([sys.executable, *command], errors="replace", **pipes) as process:
        try:
            assert any(line.startswith("epoch 1/") for line in process.stdout)
            with pytest.raises(OSError, match="another run is using run"):
                train(recipe, out="run", resume=True)
            process.kill() if how == "kill" else process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=120)
        finally:
            process.kill()

    step = saved_step("run")
    assert step >= 6
    if how == "ctrl-c":
        assert process.returncode == 130
        assert f"saved at step {step:,} of" in errors and '--out "run" --resume' in errors
        assert "Traceback" not in errors
    model, _ = train(recipe, out="run", resume=True, max_steps=step + 8)
    unbroken, metrics = train(recipe, max_steps=step + 8)
    assert_same_weights(model, unbroken)
    assert untimed(read_metrics("run")) == untimed(metrics)


@pytest.mark.parametrize(
    "presses, message, step",
    [([5], "saved at step 4", 4), ([5, 5.1], "saved at step 4", 4), ([5, 7], "at once", 0)],
)
def test_ctrl_c_in_the_middle_of_a_step(train, monkeypatch, presses, message, step):
    unbroken, _ = train()
    learn = Loop.learn

    def learn_and_press(loop, x, labels):
        loss = learn(loop, x, labels)
        for second in presses if loop.progress.step == 3 else []:
            patch.setattr("time.monotonic", lambda second=second: second)
            signal.raise_signal(signal.SIGINT)
        return loss

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match=message):
        patch.setattr(Loop, "learn", learn_and_press)
        train(out="run")
    assert saved_step("run") == step
    assert_same_weights(train(out="run", resume=True)[0], unbroken)


def test_a_finished_run_is_returned_and_its_metrics_restored(train, capsys):
    model, metrics = train(out="run")
    Path("run/metrics.csv").unlink()  # as after a kill between the two writes
    again, _ = train(out="run", resume=True, quiet=False)
    assert "No steps are left" in capsys.readouterr().out
    assert_same_weights(again, model)
    assert read_metrics("run") == metrics


@pytest.mark.parametrize(
    "options, message",
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"recipe": replace(RECIPE, lr=0.5, epochs=9)}, "lr was 0.01 and is now 0.5; epochs was 3"),
        ({"recipe": RECIPE.with_model_options(stride=4)}, "stride was 2 and is now 4"),
        ({"recipe": replace(RECIPE, augmentation=data.Augmentation())}, "flip was True"),
        ({"dataset": replace(DATASET, train=DATASET.train[::-1])}, "images or labels are not"),
        ({"dataset": COLOUR_DATASET}, r"image_shape was \(12, 12, 1\) and is now \(12, 12, 3\)"),
    ],
)
def test_changes_are_refused_by_name(train, options, message):
    train(out="run", max_steps=1)
    before = Path("run/checkpoint.npz").read_bytes()
    with pytest.raises(ValueError, match=message):
        train(out="run", resume=True, **options)
    assert Path("run/checkpoint.npz").read_bytes() == before


def test_weights_alone_cannot_resume(train):
    train(out="run", max_steps=1)
    load_model("run").save("run/checkpoint.npz")
    with pytest.raises(ValueError, match="weights only"):
        train(out="run", resume=True)
