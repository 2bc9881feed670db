"""SHAP values on the device: plan tasks in groups of bounded size, then send the rows through."""

from collections.abc import Callable, Iterator

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.predict.derived import trees_struct
from gpuforest.engines.cuda.runtime.arrays import rows_struct, type_name, upload
from gpuforest.engines.cuda.runtime.launch import CStruct, Program, blocks_for, program
from gpuforest.engines.cuda.runtime.streaming import stream_rows
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.cuda.runtime.watchdog import FLOAT64, most_items, uneven_launches
from gpuforest.engines.shap_terms import Terms, gauss_rules
from gpuforest.model.forest import Array, Forest

TASK_TERMS = 256
PLAN_STEPS = 2**23  # of 64 bytes, planned at a time
BLOCK_ROWS = 256  # a multiple of 32, up to 256
LAUNCH_STEPS = 2**35  # rows x steps
LAUNCH_CELLS = 2**19  # of X and of one output's sums, so that both stay in the L2 cache
MOST_COPIES = 256
STAGED_POINTS = 16  # POINTS in shap.cu

_PLANNERS = 32  # threads per block: there are few, so they spread over the multiprocessors


def plan_program() -> Program:
    return program("explain/shap_plan.cuh")


def shap_program(dtype: np.dtype, depth: int = 1) -> Program:
    words = 1 << ((depth - 1) // 64).bit_length()
    return program("explain/shap.cu", VALUE=type_name(dtype), PATH_WORDS=words)


def add_shap(
    forest: Forest,
    terms: Terms,
    X: Array,
    sums: Array,
    progress: Callable[[float], object],
    tuning: Tuning,
) -> None:
    """Add the terms' SHAP values to `sums`, float64 (width, n_columns, n_rows).

    `progress` is told of each share of the work that is done.
    """
    planner = _Planner(forest, terms)
    kernels = shap_program(X.dtype, planner.depth)
    points = gauss_rules(min(planner.depth, X.shape[1]))._asdict()
    rules = kernels.struct("Rules", **{name: upload(array) for name, array in points.items()})
    # No one credit exceeds 128 per tree, and no sum 2.
    unit = 2.0 ** (56 - len(terms.trees).bit_length())
    n_points = int(points["n_points"][-1])
    for group in planner.groups():
        plan = planner.plan(group)
        job = (planner.trees, planner.tasks(group), plan, rules)
        most_rows = min(LAUNCH_CELLS // X.shape[1], LAUNCH_STEPS // (len(plan.fields["steps"]) + 1))
        n_steps = planner.n_steps[group] + 1
        most_rows = most_items(most_rows, n_steps.max() * _step_cycles(BLOCK_ROWS, n_points))
        most_rows = max(most_rows // BLOCK_ROWS, 1) * BLOCK_ROWS
        share = (group.stop - group.start) / len(planner.output)
        for rows, chunk in stream_rows(X, most_rows, tuning):
            cycles = n_steps * len(chunk) * _step_cycles(len(chunk), n_points)
            sums[:, :, rows] += _explain(kernels, job, cycles, chunk, len(sums), unit)
            # Waiting keeps the progress true, and Ctrl-C prompt.
            cp.cuda.get_current_stream().synchronize()
            progress(share * len(chunk) / len(X))
        del plan, job  # so that the next plan can take their memory


def _step_cycles(n_rows: int, n_points: int) -> float:
    """Return the cost of one row's step, with its share of idle lanes and of staging the step."""
    passes, lanes = blocks_for(n_points, STAGED_POINTS), 32 * blocks_for(n_rows, 32)
    staging = 32 * 16 * blocks_for(n_rows, BLOCK_ROWS)
    return FLOAT64 * (lanes * (4 * n_points + 8 * passes) + passes * staging) / n_rows


def _explain(
    kernels: Program,
    job: tuple[CStruct, ...],
    cycles: np.ndarray,
    X: Array,
    width: int,
    unit: float,
) -> Array:
    """Return one plan's part of the values: float64 (width, n_columns, n_rows).

    `cycles` is each task's cost. The tasks add integers, so their launches cannot change a bit.
    """
    n_rows, n_columns = X.shape
    n_copies = min(max(LAUNCH_CELLS // (width * X.size), 1), MOST_COPIES)
    cells = cp.zeros((n_copies, width, n_columns, n_rows), np.uint64)
    sums = kernels.struct("Sums", cells=cells, unit=unit, n_copies=n_copies, width=width)
    threads = min(32 * blocks_for(n_rows, 32), BLOCK_ROWS)
    rows = rows_struct(kernels, cp.asfortranarray(X))
    for tasks in uneven_launches(cycles):
        blocks = (tasks.stop - tasks.start) * blocks_for(n_rows, threads)
        kernels.launch("add_shap", blocks, *job, rows, sums, tasks.start, threads=threads)
    return cells.view(np.int64).sum(axis=0) / unit


class _Planner:
    """Cuts terms into tasks, and knows how much room each task's plan takes."""

    def __init__(self, forest: Forest, terms: Terms) -> None:
        self.kernels = plan_program()
        self.trees = trees_struct(self.kernels, forest, terms.trees)
        self.terms = self.kernels.struct(
            "Terms",
            tree=terms.tree,
            leaf=terms.leaf,
            value=terms.value,
            covers=terms.covers,
            n_leaves=len(terms.covers) // 2,
        )
        self.term_start, self.output = map(upload, terms.tasks(TASK_TERMS))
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

    def plan(self, group: slice) -> CStruct:
        n_steps, n_frames = self.n_steps[group], self.n_frames[group]
        plan = self.kernels.struct(
            "Plan",
            steps=self.kernels.empty("Step", int(n_steps.sum())),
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
