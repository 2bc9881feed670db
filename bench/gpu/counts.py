"""What the CUDA kernels ask of a GPU, counted under the emulator, beside the least they could.

These are counts, never timings. docs/testing.md defines them. They need the tests' packages.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bench.data import REGRESSION, Problem, generate
from bench.gpu.kinds import KINDS, Kind
from bench.harness import Run
from bench.internals import split_sizes, tuning
from bench.report import Lines, header
from emulator import Machine, emulated_cuda, nvrtc
from emulator.counting import CountedLaunch, idle_share

SECTOR = 32  # bytes
N_ROWS = 70_000  # enough for 32-bit codes, and for nodes of several chunks
CASES = {
    "binary": Kind(shape=(N_ROWS, 28)),
    **{
        name: KINDS[name]._replace(shape=(N_ROWS, 28))
        for name in ["ExtraTrees", "categories", "balanced_subsample"]
    },
    "multiclass": Kind(10, shape=(N_ROWS, 16)),
    "regression": Kind(REGRESSION, shape=(N_ROWS, 16)),
    "4-outputs": KINDS["4-outputs"]._replace(shape=(N_ROWS, 16)),
}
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
    "classes.cuh": "leaves",
    "mean_leaves.cuh": "leaves",
    # The trees that test many categories for an effect are walked, and then left out.
    **dict.fromkeys(["find_leaves.cu", "packed_trees.cu", "votes.cu"], "trial"),
}
HOT = "find_ranges search_chunks partition_chunks grow_subtrees"
HOT += " find_leaves find_packed_leaves add_values add_shares"
TOTALS = ["launches", "syncs"]
PER_UNIT = ["sectors_read", "sectors_written", "distinct_read", "distinct_written"]
PER_UNIT += ["shared_atomics", "global_atomics", "barriers"]
PER_UNIT += ["global_requests", "shared_requests", "warp_ops"]

Places = dict[str, Counter[str]]  # events by place in the source


class Stage(NamedTuple):
    name: str
    unit: str
    n_units: int
    least: dict[str, float]
    lines: Places

    def cells(self, events: Counter[str], least: dict[str, float]) -> Iterator[str]:
        for event in TOTALS + PER_UNIT:
            found = _figure(events[event] / (1 if event in TOTALS else max(self.n_units, 1)))
            yield f"{found} ({_figure(least[event])})" if event in least else found
        yield f"{idle_share(events):.0%}"


@contextmanager
def counting_gpu() -> Iterator[Machine]:
    with emulated_cuda(check=False, counting=True, memory_bytes=1 << 34) as gpu:
        generate(10, 1, 2, 0, 0).fit("cuda", 1)  # the first fit launches a probe
        gpu.counted.clear()
        yield gpu


def count(
    gpu: Machine, work: Callable[[], Any], stage_of: Callable[[CountedLaunch], str]
) -> tuple[Any, dict[str, Places]]:
    """Return the work's result, and its events by stage. A sync goes with the launch before it."""
    gpu.counted.clear()
    result = work()
    syncs = np.diff([*(launch.syncs_before for launch in gpu.counted), gpu.counts["syncs"]])
    stages: dict[str, Places] = defaultdict(lambda: defaultdict(Counter))
    for launch, n_syncs in zip(gpu.counted, syncs, strict=True):
        if stage_of(launch) == "trial":
            for stage in stages.keys() - {"rank"}:
                del stages[stage]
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


def load(run: Run, kind: Kind) -> Problem:
    problem = run.generate(*kind.shape, kind.n_classes, n_test=0)
    X, y = kind.alter(problem.X, problem.y)
    return problem._replace(X=X, y=y)


def growth(gpu: Machine, name: str, problem: Problem, settings: dict[str, Any]) -> Iterator[Stage]:
    """Grow one tree. The tiny nodes' part is what goes away when they are left unsplit."""
    import cupy

    tiers, grow = tuning(), partial(problem.moved(cupy.asarray).fit, "cuda", 1, **settings)
    forest, lines = count(gpu, grow, growth_stage)
    _, cut_short = count(gpu, partial(grow, min_samples_split=tiers.tiny_rows + 1), growth_stage)
    lines["tiny"], lines["small"] = lines["small"], cut_short["small"]
    for place, events in lines["small"].items():
        lines["tiny"][place].subtract(events)

    (rows, depths), n_columns = split_sizes(forest), problem.X.shape[1]
    n_draws, n_entries = n_columns if problem.is_regression else math.isqrt(n_columns), rows[0]
    is_large, is_tiny = rows > tiers.small_rows, rows <= tiers.tiny_rows
    n_levels = len(set(depths[is_large]))
    code = np.min_scalar_type(len(problem.X)).itemsize
    entry, target, leaf = (16, 8, 24) if problem.is_regression else (8, 4, 16)
    planes = problem.is_regression + forest.n_outputs_
    visit = _moves(entry + SECTOR * gathered_sectors(n_columns, n_draws, code), entry)
    histogram = {**visit, "shared_atomics": n_draws * planes}
    for stage, unit, n_units, least in [
        ("rank", "cells", problem.X.size, _moves(problem.X.itemsize, code)),
        ("draw", "entries", n_entries, _moves(target, entry)),
        ("large", "visits", rows[is_large].sum(), {**histogram, "launches": n_levels}),
        ("small", "visits", rows[~is_large & ~is_tiny].sum(), histogram),
        ("tiny", "visits", rows[is_tiny].sum(), visit),
        ("assemble", "splits", len(rows), _moves(16 + 2 * 8, 16)),
        ("leaves", "entries", n_entries, _moves(entry, leaf * (len(rows) + 1) / n_entries)),
    ]:
        yield Stage(f"{name}, {stage}", unit, int(n_units), least, lines[stage])
    nodes: Places = defaultdict(Counter)
    for place, events in chain(*(lines[tier].items() for tier in ["large", "small", "tiny"])):
        nodes[place].update(events)
    yield Stage(f"{name}, all {len(rows):,} splits", "visits", int(rows.sum()), {}, nodes)


def prediction(gpu: Machine, problem: Problem) -> Iterator[Stage]:
    """Walk float64 rows through the plain trees, and float32 rows through the packed ones."""
    import cupy

    forest = problem.fit("cpu", WALKED_TREES)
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


def counts(run: Run) -> Lines:
    def measure(name: str, kind: Kind) -> Iterator[Any]:
        if name == "predict":
            n_ordered = math.ceil(tuning().order_visits / (WALKED_TREES - 1))
            found = prediction(gpu, generate(run.rows(N_ROWS), kind.shape[1], 2, 0, n_ordered))
        else:
            found = growth(gpu, name, load(run, kind), kind.settings or {})
        for stage in found:
            stages.append(stage)
            total: Counter[str] = Counter()
            for events in stage.lines.values():
                total.update(events)
            yield [stage.name, f"{stage.n_units:,} {stage.unit}", *stage.cells(total, stage.least)]

    def traffic(line: tuple[str, Counter[str]]) -> int:
        return sum(line[1][event] for event in [*PER_UNIT[:2], "shared_requests", "warp_ops"])

    stages: list[Stage] = []
    yield "Launches and syncs are totals, the rest is per unit. In brackets is the least needed."
    yield header("Stage | Units", *TOTALS, *PER_UNIT, "idle_lanes")
    with counting_gpu() as gpu:
        yield from run.each({**CASES, "predict": CASES["binary"]}, measure)
    for stage in stages if run.lines else []:
        yield header(stage.name, *TOTALS, *PER_UNIT, "idle_lanes")
        for place, events in sorted(stage.lines.items(), key=traffic, reverse=True)[: run.lines]:
            yield [place, *stage.cells(events, {})]


def registers(run: Run) -> Lines:
    """Compile what a fit launches for sm_90. Two levels of a few trees choose any fit's sizes."""

    def measure(name: str, kind: Kind) -> Lines:
        with counting_gpu() as gpu:
            problem = load(run, kind)
            forest = problem.fit("cuda", 3, max_depth=2, **kind.settings or {})
            forest.predict(problem.X[:1].astype(np.float64))  # repays no faster form
            forest.predict(problem.X[:256])
        last = {launch.kernel: launch for launch in gpu.counted}
        for launch in (last[kernel] for kernel in HOT.split() if kernel in last):
            used = nvrtc.compile_for(launch.module.code, launch.module.options, 90)[launch.kernel]
            shared = used.static_shared + launch.dynamic_shared
            limits = nvrtc.resident_blocks(launch.threads, used.registers, shared)
            blocks = min(limits.values())
            occupancy = blocks * math.ceil(launch.threads / 32) / nvrtc.MOST_WARPS
            bounds = ", ".join(bound for bound, limit in limits.items() if limit == blocks)
            figures = launch.threads, used.registers, used.spilled, used.stack, shared, blocks
            yield [name, launch.kernel, *figures, f"{occupancy:.0%}", bounds]

    yield header(
        "Case | Kernel | Threads | Registers | Spilled bytes | Stack bytes | Shared bytes",
        "Blocks | Occupancy | Bound by",
    )
    yield from run.each(CASES, measure)
