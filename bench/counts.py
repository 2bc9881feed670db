"""What the CUDA kernels ask of a GPU, counted under the emulator, beside the least they could.

    python -m bench.counts --cases binary --lines 8

These are counts, never timings. docs/testing.md defines them. It needs the tests' packages.
"""

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.gpu.fit import fit
from bench.problems import REGRESSION, Problem, generate
from bench.tables import markdown
from emulator import Machine, emulated_cuda
from emulator.counting import CountedLaunch, idle_share

SECTOR = 32  # bytes
N_ROWS = 70_000  # enough for 32-bit codes, and for nodes of several chunks
CASES = {"binary": (28, 2), "multiclass": (16, 10), "regression": (16, REGRESSION)}
WALKED_TREES = 32
FEW_ROWS = 8192  # enough to repay packing the trees, too few to be ordered

# A kernel's stage is that of its source file, unless it is named here.
STAGES = {
    "encode.cu": "rank",
    "bootstrap.cu": "draw",
    "list_rows": "draw",
    "large_nodes.cu": "large",
    "small_nodes.cu": "small",
    "assemble.cu": "assemble",
    "leaves.cu": "leaves",
}
COLUMNS = {
    "Launches": "launches",
    "Syncs": "syncs",
    "Sectors read": "sectors_read",
    "Sectors written": "sectors_written",
    "Distinct read": "distinct_read",
    "Distinct written": "distinct_written",
    "Shared atomics": "shared_atomics",
    "Global atomics": "global_atomics",
    "Barriers": "barriers",
    "Shared requests": "shared_requests",
    "Warp operations": "warp_ops",
}
TOTALS = ("launches", "syncs")  # the other events are shown per unit
LEGEND = """\
Launches and syncs are totals, and the other counts are per unit. CuPy's sorts and sums are left
out. In brackets is the least that the job needs; every stage also needs a launch.

- A *visit* is a row in a node that is split. It must read the row's entry and each sector of the
  row that holds a drawn code, write the entry, and add to a histogram once per draw, or twice in
  regression. Tiny nodes need no histogram. Large ones need a launch per level.
- Ranking reads a value and writes a code. Drawing reads a target and writes an entry. Assembling
  reads a split and two values, and writes the split. Leaves read each entry and write each leaf.
- A *step* takes a row past one split. At best a warp's 32 steps share one sector, each row is read
  once, and its sums are written once."""

Lines = dict[str, Counter[str]]  # events by place in the source


class Stage(NamedTuple):
    name: str
    unit: str
    n_units: int
    least: dict[str, float]
    lines: Lines

    @property
    def total(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for events in self.lines.values():
            total.update(events)
        return total


@contextmanager
def counting_gpu() -> Iterator[Machine]:
    with emulated_cuda(check=False, counting=True, memory_bytes=1 << 34) as gpu:
        from gpuforest.engines.cuda.engine import CudaEngine

        CudaEngine()  # the first one launches a probe
        gpu.counted.clear()
        yield gpu


def count(
    gpu: Machine, work: Callable[[], Any], stage_of: Callable[[CountedLaunch], str]
) -> tuple[Any, dict[str, Lines]]:
    """Return the work's result, and its events by stage. A sync goes with the launch before it."""
    gpu.counted.clear()
    result = work()
    syncs = np.diff([*(launch.syncs_before for launch in gpu.counted), gpu.counts["syncs"]])
    stages: dict[str, Lines] = defaultdict(lambda: defaultdict(Counter))
    for launch, n_syncs in zip(gpu.counted, syncs, strict=True):
        lines = stages[stage_of(launch)]
        lines[launch.kernel].update(launches=1, syncs=n_syncs)
        for place, events in launch.lines.items():
            lines[place].update(events)
    return result, stages


def growth_stage(launch: CountedLaunch) -> str:
    # Each place ends in the kernel's own file.
    file = next(iter(launch.lines), "").split(" < ")[-1].split(":")[0]
    return STAGES.get(launch.kernel) or STAGES[file]


def gathered_sectors(n_columns: int, n_draws: int, code_bytes: int) -> float:
    """Return the expected number of a row's sectors that hold a drawn code."""
    per_sector = SECTOR // code_bytes
    widths = [min(per_sector, n_columns - first) for first in range(0, n_columns, per_sector)]
    ways = math.comb(n_columns, n_draws)
    return sum(1 - math.comb(n_columns - width, n_draws) / ways for width in widths)


def growth(gpu: Machine, name: str, problem: Problem) -> Iterator[Stage]:
    """Grow one tree. The tiny nodes' part is what goes away when they are left unsplit."""
    import cupy

    from gpuforest.engines.cuda.runtime.tuning import Tuning

    tuning, grow = Tuning(), partial(fit, problem.moved(cupy.asarray), "cuda", 1)
    forest, lines = count(gpu, grow, growth_stage)
    _, cut_short = count(gpu, partial(grow, min_samples_split=tuning.tiny_rows + 1), growth_stage)
    lines["tiny"], lines["small"] = lines["small"], cut_short["small"]
    for place, events in lines["small"].items():
        lines["tiny"][place].subtract(events)

    tree, n_draws = forest[0].tree_, forest[0].max_features_
    is_split = tree.children_left >= 0
    rows, n_entries = tree.n_node_samples[is_split], tree.n_node_samples[0]
    is_large, is_tiny = rows > tuning.small_rows, rows <= tuning.tiny_rows
    n_levels = tree.compute_node_depths()[is_split][is_large].max(initial=0)
    code = np.min_scalar_type(len(problem.X)).itemsize
    entry, target, leaf, planes = (16, 8, 24, 2) if problem.is_regression else (8, 4, 16, 1)
    visit = _moves(entry + SECTOR * gathered_sectors(tree.n_features, n_draws, code), entry)
    histogram = {**visit, "shared_atomics": n_draws * planes}
    for stage, unit, n_units, least in [
        ("rank", "cells", problem.X.size, _moves(problem.X.itemsize, code)),
        ("draw", "entries", n_entries, _moves(target, entry)),
        ("large", "visits", rows[is_large].sum(), {**histogram, "launches": n_levels}),
        ("small", "visits", rows[~is_large & ~is_tiny].sum(), histogram),
        ("tiny", "visits", rows[is_tiny].sum(), visit),
        ("assemble", "splits", len(rows), _moves(16 + 2 * 8, 16)),
        ("leaves", "entries", n_entries, _moves(entry, leaf * tree.n_leaves / n_entries)),
    ]:
        yield Stage(f"{name}, {stage}", unit, int(n_units), least, lines[stage])


def prediction(gpu: Machine, problem: Problem) -> Iterator[Stage]:
    """Walk float64 rows through the plain trees, and float32 rows through the packed ones."""
    import cupy

    forest = fit(problem, "cpu", WALKED_TREES)
    depths = [tree.tree_.compute_node_depths() - 1 for tree in forest]
    leaves = [tree.apply(problem.X_test) for tree in forest]
    steps = np.sum([depth[reached] for depth, reached in zip(depths, leaves, strict=True)], axis=0)
    forest.set_params(device="cuda")

    def walk(name: str, X: np.ndarray) -> Stage:
        _, lines = count(gpu, partial(forest.predict_proba, cupy.asarray(X)), lambda _: name)
        n_steps = int(steps[: len(X)].sum())
        least = _moves(1 + X.nbytes / n_steps, 8 * forest.n_classes_ * len(X) / n_steps)
        return Stage(f"predict, {name}", "steps", n_steps, least, lines[name])

    few = problem.X_test[:FEW_ROWS]
    yield walk("plain", few.astype(np.float64))
    walk("packing the trees, once", few)
    yield walk("packed", few)
    yield walk("packed, ordered", problem.X_test)


def _moves(bytes_read: float, bytes_written: float) -> dict[str, float]:
    return {"sectors_read": bytes_read / SECTOR, "sectors_written": bytes_written / SECTOR}


def _figure(value: float) -> str:
    return np.format_float_positional(value, 3 if value >= 1 else 2, fractional=False, trim="-")


def _cells(events: Counter[str], stage: Stage, least: dict[str, float]) -> Iterator[str]:
    for event in COLUMNS.values():
        found = _figure(events[event] / (1 if event in TOTALS else max(stage.n_units, 1)))
        yield f"{found} ({_figure(least[event])})" if event in least else found
    yield f"{idle_share(events):.0%}"


def table(stages: list[Stage]) -> str:
    rows = ([s.name, f"{s.n_units:,} {s.unit}", *_cells(s.total, s, s.least)] for s in stages)
    return markdown(["Stage", "Units", *COLUMNS, "Idle lanes"], rows)


def line_table(stage: Stage, n_lines: int) -> str:
    def cost(place: str) -> int:
        events = ("sectors_read", "sectors_written", "shared_requests", "warp_ops")
        return sum(stage.lines[place][event] for event in events)

    places = sorted(stage.lines, key=cost, reverse=True)[:n_lines]
    rows = (
        [place, *list(_cells(stage.lines[place], stage, {}))[len(TOTALS) :]] for place in places
    )
    return markdown([stage.name, *list(COLUMNS)[len(TOTALS) :], "Idle lanes"], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--cases", nargs="+", choices=[*CASES, "predict"], default=[*CASES, "predict"])
    add("--rows", type=int, default=N_ROWS)
    add("--lines", type=int, default=0, help="also show each stage's busiest source lines")
    options = parser.parse_args(arguments)
    stages: list[Stage] = []
    with counting_gpu() as gpu:
        from gpuforest.engines.cuda.runtime.tuning import Tuning

        n_ordered = math.ceil(Tuning().order_visits / (WALKED_TREES - 1))
        for name in options.cases:
            if name == "predict":
                problem = generate(options.rows, *CASES["binary"], n_test=n_ordered)
                stages += prediction(gpu, problem)
            else:
                stages += growth(gpu, name, generate(options.rows, *CASES[name], n_test=0))
    print(table(stages), LEGEND, sep="\n\n")
    for stage in stages if options.lines else []:
        print("", line_table(stage, options.lines), sep="\n")


if __name__ == "__main__":
    main()
