"""The launches that draw rows for `Sampler`, and that tally them."""

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import THREADS, CStruct, Program, blocks_for, program
from gpuforest.engines.problem import Sampling
from gpuforest.engines.sampling import Sampler
from gpuforest.model.forest import Array

TALLY_ROWS = 64  # per thread


def bootstrap(sampling: Sampling, trees: range) -> Array:
    return Sampler(sampling, _draw, cp).counts(trees)


def draw_rows(sampling: Sampling, trees: range) -> Array:
    return Sampler(sampling, _draw, cp).rows(trees)


def _draw(sampling: Sampling, odds: np.ndarray | None, trees: range, lists: bool) -> Array:
    kernels, n_draws = bootstrap_program(), sampling.n_draws or 0
    found = cp.zeros((len(trees), n_draws if lists else sampling.n_rows), np.uint32)
    per_draw = _grid(sampling, trees, n_draws, lists)
    if odds is None:
        kernels.launch("draw_evenly" if sampling.replace else "draw_once", *per_draw, found)
        return found
    running = cp.empty(len(trees) * sampling.n_rows, np.uint64)
    kernels.launch("set_rows_aside", *_grid(sampling, trees, len(odds)), upload(odds), running)
    cp.cumsum(running, out=running)
    kernels.launch("draw_by_odds", *per_draw, running, upload(np.cumsum(odds)), found)
    return found


def tally_rows(sampling: Sampling, trees: range, counts: Array) -> tuple[np.ndarray, int]:
    """Return each tree's number of distinct rows, and the highest count of any row."""
    tally = cp.zeros(len(trees) + 1, np.uint32)
    grid = _grid(sampling, trees, blocks_for(sampling.n_rows, TALLY_ROWS))
    bootstrap_program().launch("tally_rows", *grid, counts, len(trees), tally)
    host = tally.get().astype(np.int64)
    return host[:-1], int(host[-1])


def bootstrap_program() -> Program:
    return program("common/bootstrap.cu")


def _grid(
    sampling: Sampling, trees: range, items_per_tree: int, lists: bool = False
) -> tuple[int, CStruct]:
    blocks_per_tree = blocks_for(items_per_tree, THREADS)
    return blocks_per_tree * len(trees), bootstrap_program().struct(
        "Draws",
        seed=sampling.seed,
        first_tree=trees.start,
        n_rows=sampling.n_rows,
        n_draws=sampling.n_draws or 0,
        in_halves=int(sampling.in_halves),
        blocks_per_tree=blocks_per_tree,
        lists=int(lists),
    )
