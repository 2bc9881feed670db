"""SHAP values on the device: plan tasks in groups of bounded size, then send the rows through."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.predict.derived import trees_struct
from gpuforest.engines.cuda.predict.streamed import take_walks
from gpuforest.engines.cuda.runtime.arrays import rows_struct, type_name, upload
from gpuforest.engines.cuda.runtime.launch import CStruct, Program, blocks_for, program
from gpuforest.engines.cuda.runtime.streaming import stream_rows
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.cuda.runtime.watchdog import FLOAT64, most_items, uneven_launches
from gpuforest.engines.shap_terms import TOUR_POINTS, Rules, Terms, credit_unit, gauss_rules
from gpuforest.model.forest import Array, Forest, is_on_host

PLAN_STEPS = 2**23  # of 64 bytes, planned at a time
BLOCK_ROWS = 256  # a multiple of 32, up to 256
LAUNCH_STEPS = 2**35  # rows x steps
LAUNCH_CELLS = 2**19  # of X and of one output's sums, so that both stay in the L2 cache
MOST_COPIES = 256

_PLANNERS = 32  # threads per block: there are few, so they spread over the multiprocessors


def plan_program() -> Program:
    return program("explain/shap_plan.cuh")


def shap_program(dtype: np.dtype, depth: int = 1) -> Program:
    words = 1 << ((depth - 1) // 64).bit_length()
    return program("explain/shap.cu", VALUE=type_name(dtype), PATH_WORDS=words)


class ShapKernel(NamedTuple):
    """How to send rows through a plan."""

    kernels: Program
    as_forks: bool
    unit: float
    step_cycles: Callable[[int], float]  # the cost of one row's step, by the number of rows
    # Takes the tasks, the number of rows, and the structs Trees, Tasks, Plan, Rows and Sums.
    launch: Callable[[slice, int, tuple[CStruct, ...]], None]
    row_multiple: int = 1
    n_partners: int = 1  # with which each row takes the steps


def add_shap(
    forest: Forest,
    terms: Terms,
    X: Array,
    sums: Array,
    progress: Callable[[float], object],
    tuning: Tuning,
) -> None:
    """Add the terms' SHAP values to `sums`, int64 (width, n_columns, n_rows).

    `progress` is told of each share of the work that is done.
    """
    planner = Planner(forest, terms, tuning)
    kernels = shap_program(X.dtype, planner.depth)
    points = gauss_rules(min(planner.depth, X.shape[1]))
    rules, n_points = rules_struct(kernels, points), int(points.n_points[-1])

    def step_cycles(n_rows: int) -> float:
        """A row has its share of idle lanes, and of staging the step."""
        passes, lanes = blocks_for(n_points, TOUR_POINTS), 32 * blocks_for(n_rows, 32)
        staging = 32 * 16 * blocks_for(n_rows, BLOCK_ROWS)
        return FLOAT64 * (lanes * (4 * n_points + 8 * passes) + passes * staging) / n_rows

    def launch(tasks: slice, n_rows: int, job: tuple[CStruct, ...]) -> None:
        threads = min(32 * blocks_for(n_rows, 32), BLOCK_ROWS)
        blocks = (tasks.stop - tasks.start) * blocks_for(n_rows, threads)
        kernels.launch("add_shap", blocks, *job, rules, tasks.start, threads=threads)

    kernel = ShapKernel(
        kernels, False, credit_unit(len(terms.trees)), step_cycles, launch, BLOCK_ROWS
    )
    send_rows(planner, kernel, X, sums, progress, tuning)


def rules_struct(kernels: Program, rules: Rules) -> CStruct:
    return kernels.struct("Rules", **{name: upload(one) for name, one in rules._asdict().items()})


def send_rows(
    planner: "Planner",
    kernel: ShapKernel,
    X: Array,
    sums: Array,
    progress: Callable[[float], object],
    tuning: Tuning,
) -> None:
    """Plan each group of tasks, and add its values to `sums`."""
    multiple = kernel.row_multiple
    for group in planner.groups():
        job = (planner.trees, planner.tasks(group), planner.plan(group, kernel.as_forks))
        n_steps = planner.n_steps[group] + 1
        row_steps = int(n_steps.sum()) * kernel.n_partners
        most_rows = min(LAUNCH_CELLS // X.shape[1], LAUNCH_STEPS // row_steps)
        most_rows = most_items(most_rows, n_steps.max() * kernel.step_cycles(BLOCK_ROWS))
        share = (group.stop - group.start) / len(planner.output)
        for rows, chunk in stream_rows(X, max(most_rows // multiple, 1) * multiple, tuning):
            cycles = n_steps * len(chunk) * kernel.step_cycles(len(chunk))
            sums[:, :, rows] += _explain(kernel, job, cycles, chunk, *sums.shape[:2])
            # Waiting keeps the progress true, and Ctrl-C prompt.
            cp.cuda.get_current_stream().synchronize()
            progress(share * len(chunk) / len(X))
        del job  # so that the next plan can take its memory


def _explain(
    kernel: ShapKernel,
    job: tuple[CStruct, ...],
    cycles: np.ndarray,
    X: Array,
    width: int,
    n_cells: int,
) -> Array:
    """Return one plan's part of the values: int64 (width, n_cells, n_rows).

    `cycles` is each task's cost. The tasks add integers, so their launches cannot change a bit.
    """
    n_copies = min(max(LAUNCH_CELLS // (width * n_cells * len(X)), 1), MOST_COPIES)
    cells = cp.zeros((n_copies, width, n_cells, len(X)), np.uint64)
    sums = kernel.kernels.struct(
        "Sums", cells=cells, unit=kernel.unit, n_copies=n_copies, width=width, n_cells=n_cells
    )
    rows = rows_struct(kernel.kernels, cp.asfortranarray(X))
    for tasks in uneven_launches(cycles):
        kernel.launch(tasks, len(X), (*job, rows, sums))
    return cells.view(np.int64).sum(axis=0)


class Planner:
    """Cuts terms into tasks, and knows how much room each task's plan takes."""

    def __init__(self, forest: Forest, terms: Terms, tuning: Tuning) -> None:
        self.kernels, trees = plan_program(), terms.trees
        if is_on_host(forest.splits):
            forest, trees = take_walks(forest, trees, tuning), range(len(trees))
        self.trees = trees_struct(self.kernels, forest, trees)
        self.terms = self.kernels.struct(
            "Terms",
            tree=terms.tree,
            leaf=terms.leaf,
            value=terms.value,
            covers=terms.covers,
            n_leaves=len(terms.covers) // 2,
        )
        self.term_start, self.output = map(upload, terms.tasks())
        sizes = cp.empty((2, len(self.output)), np.int64)
        self._launch("measure_tasks", slice(0, len(self.output)), sizes[0], sizes[1])
        self.n_steps, self.n_frames = sizes.get()
        self.depth = int(self.n_frames.max(initial=1))

    def groups(self) -> Iterator[slice]:
        """Yield runs of tasks with about PLAN_STEPS steps in each."""
        starts = np.unique(_starts(self.n_steps) // PLAN_STEPS, return_index=True)[1].tolist()
        return map(slice, starts, [*starts[1:], len(self.n_steps)])

    def tasks(self, group: slice) -> CStruct:
        output = self.output[group]
        term_start = self.term_start[group.start :]
        return self.kernels.struct(
            "Tasks", term_start=term_start, output=output, n_tasks=len(output)
        )

    def plan(self, group: slice, as_forks: bool) -> CStruct:
        """Return the tasks' steps, or their forks, which are no more."""
        n_steps, n_frames = self.n_steps[group], self.n_frames[group]
        room = self.kernels.empty("Fork" if as_forks else "Step", int(n_steps.sum()) + 1)
        plan = self.kernels.struct(
            "Plan",
            steps=None if as_forks else room,
            forks=room if as_forks else None,
            step_start=upload(_starts(n_steps)),
            n_steps=cp.empty(len(n_steps), np.int32),
            n_columns=cp.empty(len(n_steps), np.int32),
        )
        frames = self.kernels.empty("Frame", int(n_frames.sum()))
        self._launch("plan_tasks", group, frames, upload(_starts(n_frames)), plan)
        return plan

    def _launch(self, name: str, group: slice, *arguments: object) -> None:
        blocks = blocks_for(group.stop - group.start, _PLANNERS)
        given = (self.trees, self.terms, self.tasks(group), *arguments)
        self.kernels.launch(name, blocks, *given, threads=_PLANNERS)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes
