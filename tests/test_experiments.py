"""The papers' experiments: the rule that judges them, and each script at toy scale."""

import csv
import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from tiny_training import DATASET, RECIPE

from tinynin.data import Split
from tinynin.training import read_metrics

FOLDER = Path(__file__).parents[1] / "examples" / "experiments"
SCRIPTS = sorted(path.stem for path in FOLDER.glob("*[0-9]_*.py"))


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """Colour noise that stands in for CIFAR-10, and a folder where experiments share their runs."""
    folder, rng = tmp_path_factory.mktemp("experiments"), np.random.default_rng(0)
    images, labels = rng.integers(256, size=(20, 16, 16, 3), dtype=np.uint8), np.arange(20) % 10
    np.savez(folder / "noise.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    return folder


def run(load, script, workplace, out, seeds=("0",)):
    design = load(script).design
    flags = ["--scale", "toy", "--device", "cpu", "--out", str(out), "--seeds", *seeds]
    if all(arm.recipe.dataset == "cifar10" for arm in design("small").arms.values()):
        flags += ["--data", str(workplace / "noise.npz")]
    load("runner").main(design, flags)
    with (out / "toy" / f"{script}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("margins", "verdict"),
    [
        ([1.0, 1.1, 0.9], "holds"),
        ([-1.0, -1.1, -0.9], "fails"),
        ([0.7, 1.7, 2.7], "within noise"),  # 2.94 standard errors
        ([0.8, 1.8, 2.8], "holds"),  # 3.12
        ([0.0, 0.0, 0.0], "within noise"),
        ([5.0, 5.0], "too few seeds"),
    ],
)
def test_a_verdict_needs_three_standard_errors(load, margins, verdict):
    assert load("experiment").Less(10, 10 + np.array(margins)).verdict == verdict


def test_a_claim_is_as_good_as_its_weakest_part(load):
    overall = load("experiment").overall
    assert overall(["holds", "within noise"]) == "within noise"
    assert overall(["holds", "fails", "within noise"]) == "fails"


@pytest.mark.parametrize(("error", "verdict"), [(50, "not tested at this scale"), (15, "fails")])
def test_a_claim_is_judged_only_by_networks_that_work(load, error, verdict):
    errors = error + np.array([0, 0.1, 0.3])
    results = {("mlpconv", "test error"): errors + 2, ("linear", "test error"): errors}
    report = load("report").judged(load("nin4_mlpconv").design("small"), results)
    assert report.endswith(f"**{verdict}**.")


@pytest.mark.parametrize(("training", "verdict"), [(12, "not tested at this scale"), (2, "fails")])
def test_a_remedy_for_overfitting_is_judged_only_where_there_is_some(load, training, verdict):
    errors = 15 + np.array([0, 0.1, 0.3])
    results = {("no dropout", "test error"): errors, ("dropout", "test error"): errors + 2}
    results["no dropout", "training error"] = np.full(3, training)
    report = load("report").judged(load("nin1_dropout").design("small"), results)
    assert report.endswith(f"**{verdict}**.")


@pytest.mark.parametrize(
    ("mean", "deviation", "text"),
    [(0.0075, 0, "0.0075"), (2e-17, 0.01, "0.000 ± 0.010"), (12.345, np.nan, "12.35")],
)
def test_small_numbers_keep_their_digits_and_rounding_errors_do_not(load, mean, deviation, text):
    assert load("report").plus_minus(mean, deviation) == text


def test_the_rate_is_chosen_on_validation_images(load, tmp_path):
    arm = load("experiment").Arm(RECIPE, rates=(1e-4, 1, 1e22))
    assert load("runner").best_rate("tiny", arm, DATASET, tmp_path, "cpu") == 1
    assert all("validation_error" in each.read_text() for each in tmp_path.glob("*/metrics.csv"))


def test_there_is_a_script_for_each_claim():
    claims = [f"cnnic{n}" for n in range(1, 6)] + [f"nin{n}" for n in range(1, 7)]
    assert [script.partition("_")[0] for script in SCRIPTS] == claims


@pytest.mark.parametrize("script", SCRIPTS)
def test_each_script_measures_every_arm(load, script, workplace, monkeypatch):
    monkeypatch.setattr("tinynin.training.run.write_curves", lambda *_: None)  # slow to draw
    monkeypatch.setattr(load("setups"), "RATES", (1,))
    rows = run(load, script, workplace, workplace)
    assert {row["arm"] for row in rows} == set(load(script).design("small").arms)
    assert (workplace / "toy" / f"{script}.png").read_bytes().startswith(b"\x89PNG")
    report = (workplace / "toy" / f"{script}.md").read_text(encoding="utf-8")
    assert "learning rate" in report and "not tested at this scale" in report


@pytest.mark.parametrize("script", SCRIPTS)
def test_full_scale_arms_are_all_different_and_can_be_built(load, script):
    arms = load(script).design("full").arms.values()
    assert len({(load("runner").fingerprint(arm), arm.slowdown) for arm in arms}) == len(arms)
    for arm in arms:
        shape = (32, 32, 3) if arm.recipe.dataset == "cifar10" else (28, 28, 1)
        network = arm.recipe.build_network(shape, 10).eval()
        assert network(np.zeros((1, *shape), np.float32)).shape == (1, 10)


def test_a_second_call_trains_only_what_is_missing(load, workplace, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(load("setups"), "RATES", (1,))
    first = run(load, "cnnic2_ensemble", workplace, tmp_path)
    shutil.rmtree(min((tmp_path / "toy" / "runs").iterdir()))
    capsys.readouterr()
    assert run(load, "cnnic2_ensemble", workplace, tmp_path, seeds=("0", "0")) == first
    assert capsys.readouterr().out.count("No steps are left") == 1


def test_a_run_of_another_length_has_its_own_report(load, tmp_path, monkeypatch):
    monkeypatch.setattr(load("setups"), "RATES", (1,))
    flags = ["--scale", "toy", "--epochs", "3", "--seeds", "0", "--device", "cpu"]
    load("runner").main(load("cnnic2_ensemble").design, [*flags, "--out", str(tmp_path)])
    folder = tmp_path / "toy-3-epochs"
    assert "Toy scale, 3 epochs" in (folder / "cnnic2_ensemble.md").read_text(encoding="utf-8")
    assert [len(read_metrics(run)) for run in (folder / "runs").iterdir()] == [3, 3]


def test_shifts_go_in_all_eight_directions(load):
    images = np.zeros((8, 5, 5, 1), np.uint8)
    images[:, 2, 2] = 1
    moved = load("nin5_shifts").shifted(Split(images, np.zeros(8, int)), 1).images
    assert moved.sum(axis=0)[1:4, 1:4, 0].tolist() == [[1, 1, 1], [1, 0, 1], [1, 1, 1]]


def test_the_digit_is_where_its_cells_are_said_to_be(load, monkeypatch):
    script = load("nin6_class_maps")
    monkeypatch.setattr(script, "SCRAPS", 0)
    canvases = script.cluttered(Split(np.ones((5, 28, 28, 1), np.uint8), np.zeros(5, int)))
    assert np.array_equal(canvases.images[..., 0], script.cells_on_digit(5, script.CANVAS))
