"""Sums between rows and the leaves that they reach, on the device."""

from collections.abc import Iterator

from gpuforest.engines.cuda.predict.visits import visited_struct
from gpuforest.engines.cuda.runtime.launch import CStruct, Program, program
from gpuforest.engines.cuda.runtime.watchdog import GATHER, even_launches
from gpuforest.engines.interface import Visits, Votes
from gpuforest.model.forest import Array


def leaf_sums_program() -> Program:
    return program("predict/leaf_sums.cu")


def add_to_leaves(visits: Visits, amounts: Array, sums: Array) -> None:
    width = amounts.shape[1]
    for rows, n_rows, visited in _launches(visits, width):
        arguments = (visited, amounts[rows], width, sums)
        leaf_sums_program().launch_each("add_to_leaves", n_rows * len(visits.leaves), *arguments)


def add_visited(visits: Visits, table: Array, votes: Votes) -> None:
    width = table.shape[1]
    for rows, n_rows, visited in _launches(visits, width):
        arguments = (visited, table, width, *votes.take(rows))
        leaf_sums_program().launch_each("add_visited", n_rows * width, *arguments)


def add_pairs(visits: Visits, table: Array, slopes: Array, sums: Array) -> None:
    width = table.shape[1]
    for rows, n_rows, visited in _launches(visits, width):
        arguments = (visited, table, width, slopes[rows], sums[rows])
        leaf_sums_program().launch_each("add_pairs", n_rows, *arguments)


def _launches(visits: Visits, width: int) -> Iterator[tuple[slice, int, CStruct]]:
    n_trees, n_rows = visits.leaves.shape
    for rows in even_launches(n_rows, GATHER * width * n_trees):
        yield rows, rows.stop - rows.start, visited_struct(leaf_sums_program(), visits, rows)
