"""The benchmarks that need no GPU to describe the kernels: bench.counts and bench.registers."""

from itertools import combinations

import numpy as np
import pytest

from bench import counts, registers
from bench.problems import generate


@pytest.mark.emulated
def test_no_stage_of_a_fit_does_less_than_the_least():
    with counts.counting_gpu() as gpu:
        stages = list(counts.growth(gpu, "binary", generate(2500, 6, 2, n_test=0)))
    for stage in stages:
        assert stage.n_units > 0
        for event, least in stage.least.items():
            found = stage.total[event] / (1 if event in counts.TOTALS else stage.n_units)
            assert found >= least, (stage.name, event)
    assert counts.table(stages).count("| binary, ") == 7


def test_the_expected_sectors_are_the_mean_over_all_draws():
    sectors = [len({column // 8 for column in drawn}) for drawn in combinations(range(19), 3)]
    assert counts.gathered_sectors(19, 3, code_bytes=4) == pytest.approx(np.mean(sectors))


def test_resources_are_read_from_the_compiler():
    source = """extern "C" __global__ void reverse(int* x) {
        __shared__ int cells[100];
        cells[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = cells[99 - threadIdx.x];
    }"""
    used = registers.compile_for(source, (), 90)["reverse"]
    assert (used.spilled, used.stack, used.static_shared) == (0, 0, 400)
    assert 4 <= used.registers <= 32


@pytest.mark.parametrize(
    ("threads", "n_registers", "shared", "blocks"),
    [(1024, 32, 0, 2), (1024, 33, 0, 1), (32, 16, 0, 32), (64, 96, 0, 10), (128, 32, 57_345, 3)],
)
def test_resident_blocks_on_sm_90(threads, n_registers, shared, blocks):
    assert min(registers.resident_blocks(threads, n_registers, shared).values()) == blocks
