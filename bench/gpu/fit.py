"""The fit on the GPU against cuML's and XGBoost's, and the first fit of all."""

import os
import shutil
import tempfile
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from bench.data import REGRESSION
from bench.gpu.peers import CASES, FIT_COLUMNS, Fit, Trial
from bench.gpu.workloads import GpuWorkload
from bench.harness import Run, attempt, in_fresh_process, peak_memory
from bench.report import Lines, at_least, at_most, duration, header, times, within

ON_AVERAGE, ON_EACH = 20, 5


def against_cuml(run: Run) -> Lines:
    return _against(run, "cuml_fits", {"pool": 230, "no pool": 190})


def against_xgboost(run: Run) -> Lines:
    return _against(run, "xgboost_fits", {"one_output_per_tree": 320, "multi_output_tree": 100})


def _against(run: Run, peer: str, seconds_by_setting: dict[str, float]) -> Lines:
    """Time the peer under each setting, and then our forest with as many trees. Its best counts."""
    peers: list[Fit] = []
    pairs: dict[str, list[tuple[Fit, Fit]]] = defaultdict(list)

    def time_peer(setting: str) -> Lines:
        limited = run.within(seconds_by_setting[setting])
        earlier = {one.workload: one.n_trees for one in peers}
        for one in in_fresh_process(f"bench.gpu.peers:{peer}", limited, setting, earlier):
            if isinstance(one, Fit):
                peers.append(one)
                one = [one.workload, one.library, setting, one.n_trees, *one.cells()]
            yield one

    def measure(name: str, workload: GpuWorkload) -> Lines:
        rivals = sorted(one for one in peers if one.workload == name)
        if not rivals:
            raise LookupError("The peer gave no time.")
        problem, n_trees = workload.load(run), rivals[0].n_trees
        fit = partial(problem.fit, run.device, max_depth=workload.max_depth)
        with peak_memory(on_device=not run.rehearse) as peak:
            warm = fit(n_trees)
        warm.predict(problem.X_test)
        del warm
        ours = Trial(run, name, problem).time(
            "gpuforest", n_trees, fit, lambda forest: forest.predict(problem.X_test)
        )
        first = [workload.title, workload.max_depth or "full", n_trees]
        yield [*first, ours.library, *ours._replace(peak_bytes=peak()).cells()]
        for library, theirs in sorted({one.library: one for one in reversed(rivals)}.items()):
            if abs(ours.checksum - theirs.checksum) > 1e-9 * abs(ours.checksum):
                raise AssertionError("The peer's process made other data.")
            pairs[library].append((ours, theirs))
            yield [*first, library, *theirs.cells(), times(theirs.seconds / ours.seconds)]

    yield header("Workload | Library | Setting | Trees", FIT_COLUMNS)
    for setting in seconds_by_setting:
        yield from attempt(setting, partial(time_peer, setting))
    yield header("Data | Depth | Trees | Library", FIT_COLUMNS, "Speed-up")
    yield from run.each(CASES, measure)
    for library, measured in pairs.items():
        yield _verdict(library, measured)


def _verdict(library: str, pairs: list[tuple[Fit, Fit]]) -> str:
    fits = [theirs.seconds / ours.seconds for ours, theirs in pairs]
    errors = [ours.error / theirs.error for ours, theirs in pairs]
    whole = [
        theirs.with_prediction / ours.with_prediction
        for ours, theirs in pairs
        if theirs.with_prediction and ours.with_prediction
    ]
    text = (
        f"Against {library}, on {len(pairs)} of {len(CASES)} workloads: the fit is "
        f"{at_least(geometric_mean(fits), ON_AVERAGE)} on the geometric mean, and at least "
        f"{at_least(min(fits), ON_EACH)}. The error is {at_most(geometric_mean(errors), 1)} times "
        f"its own, and at most {max(errors):.3f}."
    )
    if whole:
        mean, least = times(geometric_mean(whole)), times(min(whole))
        text += f" With the first prediction, the speed-ups are {mean} and {least}."
    return text


def first_fit(run: Run) -> Lines:
    """Time a fit with an empty cache, and then keep what it compiled for the later steps."""
    import gpuforest  # noqa: F401 (not timed)

    usual = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    yield header("Task | First fit | The next")
    with tempfile.TemporaryDirectory() as empty:
        os.environ.update(CUPY_CACHE_DIR=empty, CUDA_CACHE_DISABLE="1")
        for task, n_classes in (("classifier", 2), ("regressor, after it", REGRESSION)):
            work = partial(run.generate(20_000, 20, n_classes).fit, run.device, run.trees or 10)
            first, again = (run.time_on_device(work, most_runs=1)[0] for _ in range(2))
            yield [task, within(first, 15), duration(again)]
        with suppress(OSError):
            shutil.copytree(empty, usual, dirs_exist_ok=True)
