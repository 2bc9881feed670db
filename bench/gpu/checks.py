"""That the GPU is right: the tests, compute-sanitizer, the CPU's bits, and a huge table."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np

from bench.data import REGRESSION, Problem
from bench.harness import ROOT, Run
from bench.report import Lines, duration, header, shape

CHECKS = ("tests", "memcheck", "racecheck", "initcheck", "synccheck")
# Folders of tests that cannot be imported without an extra, which such a machine may lack.
NEEDS = {"cli": "python_calamine", "dask": "distributed", "export": "treelite"}
TREE_ARRAYS = "children_left feature threshold missing_go_to_left n_node_samples value"


def _left_out() -> list[str]:
    return [folder for folder, module in NEEDS.items() if not find_spec(module)]


def _command(run: Run, name: str) -> list[str]:
    if name == "tests":
        absent = [f"--ignore=tests/{folder}" for folder in _left_out()]
        options = ["-q", "-rfE", "--tb=short", "--durations=5", f"-n{min(12, os.cpu_count() or 1)}"]
        marker = "emulated" if run.rehearse else "gpu"
        pytest = [sys.executable, "-m", "pytest", "-m", marker]
        return [*pytest, *options, *absent, *shlex.split(run.pytest)]
    # CuPy raises on a failed API call, and its probing for driver features is no error.
    options = ["--error-exitcode", "9", "--print-limit", "20", "--report-api-errors", "no"]
    if name in ("racecheck", "synccheck"):  # these judge each kernel alone, so skip CuPy's own
        options += ["--kernel-name-exclude", "kns=cupy_", "--kernel-name-exclude", "kns=3cub"]
    tool = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    return [
        tool,
        "--tool",
        name,
        *options,
        sys.executable,
        "-m",
        "bench",
        "kernels",
        "--in-process",
    ]


def checks(run: Run) -> Lines:
    """Run the tests and the sanitizers side by side, since none of them is a timing."""

    def check(command: list[str]) -> list[object]:
        start = time.time()
        # Interrupted, pytest still prints the failures so far, and Python where it was.
        limit = [
            "timeout",
            "--signal=INT",
            "--kill-after=5",
            f"{max(run.deadline - start - 10, 1)}",
        ]
        done = subprocess.run(
            limit + command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        log = done.stdout.decode(errors="replace").strip()
        print("$", *command, "\n" + log[-(2**20) :], file=sys.stderr, flush=True)
        last, status = log.rpartition("\n")[2].strip("= "), done.returncode
        problem = "ran out of time" if status == 124 else status and f"exit status {status}"
        if "pytest" in command and " passed" not in last:
            problem = problem or "no test ran"
        return [f"{time.time() - start:.0f} s", f"FAILED: {problem}" if problem else "passed", last]

    yield header("Check | Time | Result | Last line")
    commands = dict(run.each(dict.fromkeys(CHECKS), lambda name, _: [(name, _command(run, name))]))
    with ThreadPoolExecutor(len(commands)) as pool:
        for name, cells in zip(commands, pool.map(check, commands.values()), strict=True):
            yield [name, *cells]
    for folder in _left_out() if "tests" in commands else []:
        yield [f"tests/{folder}", "", f"FAILED: did not run, for lack of {NEEDS[folder]}"]


def parity(run: Run) -> Lines:
    """Grow full-depth forests of a size that the tests cannot afford, on both engines."""

    def measure(name: str, n_classes: int) -> Lines:
        def readings(device: str) -> dict[str, object]:
            forest = problem.fit(device, n_trees, oob_score=True)
            trees = [tree.tree_ for tree in forest]
            return {
                **{a: [getattr(one, a).tobytes() for one in trees] for a in TREE_ARRAYS.split()},
                "apply": forest.apply(problem.X_test).tobytes(),
                "predictions": problem.predictor(forest)(problem.X_test).tobytes(),
                "oob_score_": repr(forest.oob_score_),
            }

        problem, n_trees = run.generate(200_000, 28, n_classes, 0.1), run.trees or 16
        problem.X[::7, 3] = np.nan
        gpu, cpu = readings(run.device), readings("cpu")
        different = ", ".join(name for name in cpu if gpu[name] != cpu[name])
        yield [
            name,
            shape(problem.X),
            n_trees,
            f"FAILED: {different}" if different else "same bits",
        ]

    yield header("Task | Data | Trees | GPU against CPU")
    yield from run.each({"binary": 2, "multiclass": 10, "regression": REGRESSION}, measure)


def huge(run: Run) -> Lines:
    """Learn a signal that lies in the last column, and predict the rows past cell 2**31."""
    rng = run.xp.random.default_rng(0)
    X = run.xp.empty((run.rows(2_200_000), 1000), dtype=np.float32)
    for start in range(0, len(X), 100_000):
        block = X[start : start + 100_000]
        block[...] = rng.random(block.shape, dtype=np.float32)
    y = (X[:, -1] > 0.5).astype(np.int32)
    problem = Problem(X, y, X, y, is_regression=False)
    work = partial(problem.fit, run.device, 2, max_depth=4, max_features=None)
    seconds, forest = run.time_on_device(work, most_runs=1)
    # The rows past cell 2**31 are 2.4% of all, so misreading them costs an error of 1.2%.
    error = problem.error(forest.predict(X))
    result = "FAILED" if error > 0.005 else "learnt"
    yield f"{X.size:,} cells: {result} in {duration(seconds)}, with {error:.4%} of the rows wrong."
