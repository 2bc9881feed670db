"""The benchmarks run from end to end at a tiny size, and their checks can fail."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import ensemble

from bench import profile, sanitize
from bench.gpu import report
from bench.gpu.engines import differences
from bench.gpu.fit import fit
from bench.gpu.processes import OUT_OF_TIME, execute
from bench.gpu.run import Run
from bench.problems import REGRESSION, generate

ROOT = Path(__file__).parents[1]


def bench(module: str, arguments: str, *paths: Path) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", f"bench.{module}", *arguments.split(), *paths]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_the_gpu_check_carries_on_past_a_failed_step(tmp_path):
    # There is no flights file in tmp_path, so that workload fails, and with it the step.
    done = bench(
        "gpu_check",
        "--device cpu --scale 0.001 --trees 20 --steps fit parity huge features break-even "
        "--workloads flights small --data",
        *(tmp_path, Path("--out"), tmp_path),
    )
    run = Run(tmp_path)
    failed = {step["name"]: bool(step["problem"]) for step in run.find("step")}
    later = dict.fromkeys(["parity", "huge", "features", "break-even"], False)
    assert failed == {"fit": True, **later}, done.stdout
    assert done.returncode == 1
    assert [record["workload"] for record in run.find("fit")] == ["small"]
    assert (tmp_path / "report.md").read_text() in done.stdout


def test_a_command_is_stopped_at_its_limit(tmp_path):
    sleep = [sys.executable, "-c", "import time; time.sleep(60)"]
    assert execute(sleep, tmp_path / "log", seconds=0.2) == OUT_OF_TIME


def test_the_faster_cuml_counts_and_only_at_equal_trees(tmp_path):
    run = Run(tmp_path)
    common = {"workload": "deep", "error": 0.2, "peak_bytes": 1, "data": 1.0}
    run.record("fit", library="cuML", memory="pool", trees=8, seconds=6.0, **common)
    run.record("fit", library="cuML", memory="no pool", trees=8, seconds=9.0, **common)
    run.record("fit", library="gpuforest", trees=8, seconds=2.0, **common)
    run.record("fit", library="gpuforest", trees=100, seconds=1.0, **common)
    assert "3.00x cuML's speed on the geometric mean (target 4x: MISSED)" in report.render(run)


def test_forests_of_different_seeds_are_told_apart():
    problem = generate(200, 5, 3, n_test=50)
    first, again, other = (fit(problem, "cpu", 2, random_state=seed) for seed in (0, 0, 1))
    assert differences(first, again, problem.X_test) == []
    assert {"splits", "predictions"} <= set(differences(first, other, problem.X_test))


@pytest.mark.parametrize("n_classes", [2, 10, REGRESSION])
def test_generated_data_can_be_learnt(n_classes):
    problem = generate(3000, 16, n_classes, n_test=1000)
    forest = problem.forest(ensemble, n_estimators=20).fit(problem.X, problem.y)
    guess = problem.y.mean() if problem.is_regression else np.bincount(problem.y).argmax()
    baseline = problem.error(np.full(1000, guess))
    assert problem.error(forest.predict(problem.X_test)) < 0.7 * baseline


def test_the_cpu_benchmark_prints_its_tables():
    done = bench(
        "cpu", "--workloads diamonds --peers scikit-learn --max-rows 300 --trees 2 --no-first-fit"
    )
    assert "the speed of scikit-learn (target" in done.stdout, done.stderr


def test_the_inputs_benchmark_prints_its_table():
    done = bench("inputs", "--shapes 50x5")
    assert "| Arrow, mixed |" in done.stdout, done.stderr


def test_the_interfaces_benchmark_prints_its_tables():
    done = bench("interfaces", "--parts fit methods --shapes small --scale 0.2 --only oob")
    assert "| oob_score |" in done.stdout, done.stderr
    assert "| plot.oob_curve |" in done.stdout, done.stderr


def test_the_accuracy_benchmark_prints_its_tables():
    done = bench("accuracy", "--sets diabetes credit_data --seeds 2 --trees 3 --depths 6")
    assert "| diabetes |" in done.stdout, done.stderr
    assert "| credit_data |" in done.stdout, done.stderr


def test_the_sanitizer_cases_reach_every_kernel(cuda):
    assert len(sanitize.kernel_names()) > 20
    assert sanitize.kernels_not_reached() == set()


def test_the_profile_has_a_column_per_tuning(cuda, capsys, tmp_path):
    np.savez(tmp_path / "flights.npz", columns=np.random.default_rng(0).integers(99, size=(4, 250)))
    profile.main(
        ["--workloads=flights", f"--data={tmp_path}", "--trees=1", "--variants=small_rows=64"]
    )
    printed = capsys.readouterr().out
    assert "| flights, fit: ms (launches) | defaults | small_rows=64 |" in printed
    assert "| flights, predict: ms (launches) | defaults | small_rows=64 |" in printed
    assert "FAILED" not in printed
    assert "CHANGED" not in printed
