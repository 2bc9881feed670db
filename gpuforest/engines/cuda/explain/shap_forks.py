"""Launch the kernels that read a plan of forks. Their threads keep stacks in global memory."""

from collections.abc import Callable

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.explain.shap import Planner, ShapKernel, rules_struct, send_rows
from gpuforest.engines.cuda.runtime.arrays import type_name, upload
from gpuforest.engines.cuda.runtime.launch import CStruct, Program, device_limits, program
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.cuda.runtime.watchdog import FLOAT64, GATHER
from gpuforest.engines.shap_terms import SWEEP_POINTS, Game, gauss_rules, order_chances
from gpuforest.model.forest import Array

STACK_BYTES = 2**28  # of all threads, unless one needs more

_RESIDENT_THREADS = 1024  # per multiprocessor
_N_VECTORS = _N_MARKS = 3  # as in shap_sweep.cu


def forks_program(dtype: np.dtype) -> Program:
    return program("explain/shap_sweep.cu", "explain/shap_background.cu", VALUE=type_name(dtype))


def add_forks(
    planner: Planner,
    X: Array,
    game: Game,
    sums: Array,
    progress: Callable[[float], object],
    tuning: Tuning,
) -> None:
    prepare = _sweeping if game.background is None else _mixing
    kernel = prepare(forks_program(X.dtype), game, planner.depth, min(planner.depth, X.shape[1]))
    send_rows(planner, kernel, X, sums, progress, tuning)


def _sweeping(kernels: Program, game: Game, depth: int, most_columns: int) -> ShapKernel:
    points = gauss_rules(most_columns, SWEEP_POINTS)
    rules, n_slots = rules_struct(kernels, points), 2 * depth + 2
    # At a point, a fork divides once and moves eight numbers, and a pair adds one of each kind.
    # A fork stands for two steps or more, which leaves as much to spare.
    per_point = 32 * FLOAT64 + 2 * GATHER
    cycles = int(points.n_points[-1]) * (per_point + game.pairs * most_columns * GATHER / 2)

    def launch(tasks: slice, n_rows: int, job: tuple[CStruct, ...]) -> None:
        n_bytes = n_slots * (8 * _N_VECTORS * SWEEP_POINTS + 4 * _N_MARKS)
        n_threads = _count_threads((tasks.stop - tasks.start) * n_rows, n_bytes)
        room = kernels.struct(
            "SweepRoom",
            vectors=cp.empty((n_slots, _N_VECTORS, SWEEP_POINTS, n_threads)),
            marks=cp.empty((n_slots, _N_MARKS, n_threads), np.int32),
            n_threads=n_threads,
        )
        kernels.launch_each("sweep_forks", n_threads, *job, tasks.start, tasks.stop, rules, room)

    return ShapKernel(kernels, True, game.unit, lambda n_rows: cycles, launch)


def _mixing(kernels: Program, game: Game, depth: int, most_columns: int) -> ShapKernel:
    assert game.background is not None
    n_others, chances = len(game.background), upload(order_chances(most_columns))
    background = kernels.struct(
        "Background",
        cells=cp.ascontiguousarray(game.background),
        n_rows=n_others,
        chances=chances,
        n_chances=len(chances),
    )

    def launch(tasks: slice, n_rows: int, job: tuple[CStruct, ...]) -> None:
        n_pairs = (tasks.stop - tasks.start) * n_rows * n_others
        n_threads = _count_threads(n_pairs, most_columns * kernels.size_of("Parting"))
        stacks = kernels.empty("Parting", most_columns * n_threads)
        room = kernels.struct("Partings", stacks=stacks, n_threads=n_threads)
        kernels.launch_each("mix_rows", n_threads, *job, tasks.start, tasks.stop, background, room)

    # As if each pair came to every fork, which most are far from doing.
    cycles = n_others * GATHER
    return ShapKernel(kernels, True, game.unit, lambda n_rows: cycles, launch, n_partners=n_others)


def _count_threads(n_items: int, stack_bytes: int) -> int:
    resident = _RESIDENT_THREADS * device_limits().multiprocessors
    return max(min(n_items, resident, STACK_BYTES // stack_bytes), 1)
