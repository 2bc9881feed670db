"""Fit and predict beside scikit-learn, scikit-learn-intelex, YDF, fastforest and ranger.

All get the same tables, settings and cores, each in a fresh process, after a warm-up. The times
include validation, binning and copies. `taskset` chooses the cores.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from statistics import geometric_mean
from typing import Any

import joblib

from bench import report
from bench.cpu.libraries import OURS, Result, measure
from bench.cpu.workloads import PEERS, WORKLOADS, CpuWorkload
from bench.data import Problem
from bench.harness import Run
from bench.report import ABSENT, Lines, against, at_least, duration, header, shape, size, times

FASTEST = "the fastest peer"
# The least speed-up on the geometric mean, and on the worst workload.
TARGETS = {
    ("fit", FASTEST): (10, 3),
    ("fit", "scikit-learn"): (8, None),
    ("predict", FASTEST): (6, 2),
}
THREAD_TARGETS = {2: 1.8, 16: 11}  # the least speed-up of a fit over one thread
FIRST_FIT = """
import time
start = time.perf_counter()
import numpy
from gpuforest import RandomForestClassifier
print(time.perf_counter() - start)
X = numpy.random.default_rng(0).normal(size=(2000, 10))
RandomForestClassifier(device="cpu").fit(X, X[:, 0] > X[:, 1])
print(time.perf_counter() - start)
"""


def _settings(run: Run, n_trees: int, **more: Any) -> dict[str, Any]:
    return {"n_estimators": run.trees or n_trees, "n_jobs": len(os.sched_getaffinity(0)), **more}


def peers(run: Run) -> Lines:
    speed_ups, run.peers = defaultdict(list), run.peers or PEERS

    def compare(name: str, workload: CpuWorkload) -> Lines:
        problem = run.cut(workload.load())
        settings = _settings(run, workload.n_trees, **workload.settings or {})
        ours = measure(run, OURS, problem, settings)
        others = {p: measure(run, p, problem, settings) for p in run.peers if p in workload.peers}
        row = [workload.title, shape(problem.X), settings["n_estimators"]]
        for step in ("fit", "predict"):
            ratios = {peer: getattr(others[peer], step) / getattr(ours, step) for peer in others}
            row.append(duration(getattr(ours, step)))
            row += [times(ratios[peer]) if peer in ratios else ABSENT for peer in run.peers]
            if ratios:
                for peer, ratio in {FASTEST: min(ratios.values()), **ratios}.items():
                    speed_ups[step, peer].append((ratio, name))
        for field, show in (("error", "{:#.4g}".format), ("peak_bytes", size)):
            theirs = (show(getattr(result, field)) for result in others.values())
            row += [show(getattr(ours, field)), ", ".join(theirs)]
        yield row

    yield "Under a peer stands its time divided by gpuforest's, or a dash if it cannot do the job."
    columns = "Workload | Training data | Trees | Fit", *run.peers, "Predict", *run.peers
    yield header(*columns, "Error | Peers' errors | Memory | Peers' memory")
    yield from run.each(WORKLOADS, compare)
    yield header("Step | Against | Workloads | Geometric mean | Worst | Worst workload")
    for key, found in speed_ups.items():
        mean, (worst, name) = geometric_mean(ratio for ratio, _ in found), min(found)
        yield [*key, len(found), *map(at_least, (mean, worst), TARGETS.get(key, (0, 0))), name]


def full(run: Run) -> Lines:
    def compare(name: str, workload: CpuWorkload) -> Lines:
        job = run.cut(workload.load()), _settings(run, 100)
        ours, peer = (measure(run, one, *job, one_row=True) for one in (OURS, "scikit-learn"))
        ratio = at_least(peer.peak_bytes / (ours.peak_bytes or 1), 3)
        yield [name, "peak memory of the fit", size(ours.peak_bytes), size(peer.peak_bytes), ratio]
        yield [name, "predict one row", *against(ours.one_row, peer.one_row, 100)]
        yield [name, "fit", *against(ours.fit, peer.fit)]

    yield header("Workload | Measure | gpuforest | scikit-learn | Ratio")
    yield from run.each({name: WORKLOADS[name] for name in ("diamonds", "binary")}, compare)


def rows(run: Run) -> Lines:
    problems = [run.generate(n_rows, 28, 2, 0.05, 50_000) for n_rows in (100_000, 1_000_000)]
    jobs = [(problem, _settings(run, 20)) for problem in problems]
    yield header("Full depth", *(shape(problem.X) for problem in problems), "Ratio")
    for label, n_fits in (("fit, best of five", 5), ("first fit, into untouched memory", 1)):
        few, many = _in_turns(run, jobs, n_fits)
        yield [label, duration(few.fit), duration(many.fit), report.at_most(many.fit / few.fit, 15)]
    growth = report.at_most(many.peak_bytes / (few.peak_bytes or 1), 11)
    yield ["peak memory", size(few.peak_bytes), size(many.peak_bytes), growth]


def threads(run: Run) -> Lines:
    def compare(name: str, workload: CpuWorkload) -> Lines:
        problem = run.cut(workload.load())
        one, *more = _in_turns(
            run, [(problem, _settings(run, 100, n_jobs=n)) for n in [1, *counts]]
        )
        for n, many in zip(counts, more, strict=True):
            fits = against(many.fit, one.fit, THREAD_TARGETS[n])
            yield [name, n, *fits, times(one.predict / many.predict)]

    n_cores = min(len(os.sched_getaffinity(0)), joblib.cpu_count(only_physical_cores=True))
    counts = [n for n in THREAD_TARGETS if n <= max(n_cores, 2)]
    if untimed := [f"{n} threads" for n in THREAD_TARGETS if n not in counts]:
        yield f"Not timed, with only {n_cores} physical cores: {', '.join(untimed)}."
    yield header("Workload | Threads | Fit | On one thread | Speed-up | Speed-up of predict")
    yield from run.each({name: WORKLOADS[name] for name in ("diamonds", "binary", "wide")}, compare)


def start(run: Run) -> Lines:
    yield header("First fit | Time | Of which imports")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        for label, most in (("after installing", 5), ("in a later process", 3)):
            printed = subprocess.check_output([sys.executable, "-c", FIRST_FIT])
            imports, whole = map(float, printed.split())
            yield [label, report.within(whole, most), duration(imports)]


def _in_turns(run: Run, jobs: list[tuple[Problem, dict]], n_fits: int = 0) -> list[Result]:
    """Return each job's best figures of three. They take turns, as a shared core's speed drifts."""
    rounds = [[measure(run, OURS, *job, n_fits=n_fits) for job in jobs] for _ in range(3)]
    return [Result(*map(min, *results)) for results in zip(*rounds, strict=True)]
